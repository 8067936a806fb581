//! The system calls, apart from those on paths and disks, which are in `files`. Each is a method of
//! the process, shaped like Linux's, and most have its name.

mod attempts;
mod blocking;
mod descriptors;
mod names;
mod poll;
mod process;
mod sockets;
mod time;
mod transfer;

pub use self::attempts::as_number;
pub use self::names::port_of;
