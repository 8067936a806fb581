//! Running inside another event loop, which does the sleeping.

use core::ffi::c_int;

use super::Sched;
use super::run::{Loop, Work};
use crate::ptr::Ptr;
use crate::sched::driver::Driver;
use crate::sched::sys::{Errno, Result};
use crate::sched::timer::XCO_FOREVER;

/// A step is this many passes at most, so that fibers which keep yielding do not starve the other
/// loop, and a short chain of hand-overs still needs no turn of it.
const MOST_PASSES: usize = 16;

pub(crate) struct Step {
    pub(crate) has_work: bool,
    /// When the next step is due, unless the descriptor becomes readable first.
    pub(crate) wake_at: u64,
}

impl Ptr<Sched> {
    pub(crate) fn fd(self) -> Result<c_int> {
        if self.executor.has_virtual_clock {
            return Err(Errno::INVAL);
        }
        if self.reactor.is_inherited() { Err(Errno::CHILD) } else { self.reactor.driver.fd() }
    }

    pub(crate) fn step(self) -> Result<Step> {
        self.run_with(|| {
            let (executor, inbox) = (self.executor(), field!(self, executor.inbox));
            inbox.end_sleep();
            // Even with no request outstanding, the descriptor stays readable until it is asked.
            self.reactor.collect_all()?;
            self.reactor().deliver();

            // With a deadline in the past, each dispatch is a single pass.
            let (mut turn, mut work) = (Loop::begin(self, 0)?, Work::Ready);
            for _ in 0..MOST_PASSES {
                turn.dispatch()?;
                work = turn.prepare();
                if work != Work::Ready {
                    break;
                }
            }
            self.reactor.driver.flush();

            let is_idle = work != Work::Ready
                && !self.reactor.has_finished()
                && inbox.begin_sleep(work == Work::Awaited { is_held: true });
            let has_work = !is_idle || work != Work::None || !executor.fibers.live.is_empty();
            if !has_work {
                // The program need not make another step.
                executor.stacks.dismiss_crowd();
            }
            let tidying = executor.tidying_due_for_a_crowd().filter(|_| executor.keeps_real_time());
            let due = executor.timers.earliest().min(tidying.unwrap_or(XCO_FOREVER));
            Ok(Step { has_work, wake_at: if is_idle { due } else { executor.now() } })
        })
    }
}
