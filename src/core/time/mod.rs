//! Timers, and the events that are built on them.

pub(crate) mod heap;
mod ticker;
mod timeout;
mod timer;

pub(crate) use timer::{Timer, Timers, TimersVtable};
