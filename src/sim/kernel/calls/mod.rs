//! The system calls, apart from those on paths and disks, which are in `files`. Each is a method of
//! the process, shaped like Linux's, and most have its name.

mod attempts;
mod blocking;
mod control;
mod credentials;
mod descriptors;
mod futex;
mod interfaces;
mod names;
mod poll;
mod process;
mod signals;
mod sockets;
mod time;
mod timers;
mod transfer;

pub use self::attempts::{Extras, as_number};
pub use self::credentials::{Credentials, Ids, SAME};
pub use self::interfaces::{Interface, sockaddr_for};
pub use self::names::port_of;
pub use self::process::{Limits, STACK_LIMIT};
pub use self::timers::{Notice, Timers};
