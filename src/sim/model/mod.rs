//! The models: a network, disks, and the clock, chance and journal that they share.
//!
//! Nothing here waits, runs the program, or knows of processes and descriptors. Where a call would
//! block it gives `EAGAIN`, and a [`Signal`] says when to try again.

#![forbid(unsafe_code)]

pub mod clock;
pub mod disk;
mod events;
mod file;
mod journal;
mod machine;
pub mod net;
mod random;
mod run;
mod signal;
pub mod words;

pub use self::events::{Alarm, Event, Events};
pub use self::file::{Access, File};
pub use self::journal::{Fault, Journal, Recent, Words};
pub use self::machine::{Machine, Sending};
pub use self::random::{Random, scramble};
pub use self::run::{Marker, Run, Tracer};
pub use self::signal::{Observer, Signal, Subscriber, Watcher};
use crate::sched::sys::{Errno, Result};

pub fn fail_if(condition: bool, errno: i32) -> Result<()> {
    if condition { Err(Errno(errno)) } else { Ok(()) }
}
