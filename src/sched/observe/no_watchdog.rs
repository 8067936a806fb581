//! The watchdog of a system on which one thread cannot look at another without disturbing it.

use crate::ptr::Ptr;
use crate::sched::fiber::Fiber;
use crate::sched::sys::{Errno, Result};

/// There is none.
pub(super) enum Watchdog {}

impl Watchdog {
    pub(super) fn start(_limit: u64) -> Result<Self> {
        Err(Errno::NOSYS)
    }

    pub(super) fn limit(&self) -> u64 {
        match *self {}
    }

    pub(super) fn follow(&self, _thread: u64) {}

    pub(super) fn begin(&self, _fiber: Option<Ptr<Fiber>>) {}

    pub(super) fn rest(&self) {}
}
