//! The system calls, apart from those on paths and disks, which are in `files`. Each is a method of
//! the process, shaped like Linux's, and most have its name.

mod attempts;
mod blocking;
mod control;
mod descriptors;
mod interfaces;
mod names;
mod poll;
mod process;
mod sockets;
mod time;
mod transfer;

pub use self::attempts::{Extras, as_number};
pub use self::interfaces::sockaddr_for;
pub use self::names::port_of;
