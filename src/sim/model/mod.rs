//! The models: a network, disks, and the clock, chance, digest and faults that they share.
//!
//! Nothing here waits, runs the program, or knows of processes and descriptors. Where a call would
//! block it gives `EAGAIN`, and a [`Signal`] says when to try again.

#![forbid(unsafe_code)]

pub mod clock;
mod digest;
pub mod disk;
mod events;
mod faults;
mod file;
mod machine;
pub mod net;
mod notes;
mod random;
mod run;
mod signal;
pub mod words;

pub use self::digest::{Digest, hash_of};
pub use self::events::{Alarm, Event, Events};
pub use self::faults::{FIRST_BY_CHANCE, Fault, Faults, TIMINGS, number_for};
pub use self::file::{Access, File};
pub use self::machine::{Machine, Sending};
pub use self::notes::{Note, Recent, Subject};
pub use self::random::{Chance, Random, scramble};
pub use self::run::{Marker, Run, Tracer};
pub use self::signal::{Observer, Signal, Subscriber, Watcher};
use crate::sched::sys::{Errno, Result};

pub fn fail_if(condition: bool, errno: i32) -> Result<()> {
    if condition { Err(Errno(errno)) } else { Ok(()) }
}
