//! Timers, and the events that are built on them.

mod heap;
mod ticker;
mod timeout;
mod timer;

#[cfg(feature = "sched")]
pub(crate) use heap::PairingHeap;
pub(crate) use timer::{Timer, Timers, TimersVtable};
