//! Running
//!
//! A scheduler runs for as long as there is a fiber, a ready or posted waiter, an armed timer, an
//! unresolved op or a hold. What is ready runs in the order in which it became ready, unless there
//! is a seed. Fibers that keep yielding starve neither timers, nor descriptors, nor the inbox.

use core::ffi::c_int;

use super::os::{Errno, Result, ToC};
use super::report::{dump, overflow};
use super::{Sched, XCO_FOREVER};
use crate::ptr::Ptr;

/// Reading the clock costs as much as several steps, and polling as much as dozens. So while steps
/// are quick, the clock is read only after this many, and the kernel asked only this often.
const LONGEST_STRIDE: isize = 64;
const POLL_INTERVAL: u64 = 50_000;

/// One call of `run`.
struct Loop {
    sched: Ptr<Sched>,
    deadline: u64,
    /// The latest reading of the clock.
    now: u64,
    polled_at: u64,
    /// The number of steps from one reading to the next.
    stride: isize,
}

impl Loop {
    fn run(&mut self) -> Result<()> {
        let sched = self.sched;
        let runtime = field!(sched, runtime);
        sched.serve_ops();
        sched.poll()?;
        self.read_clock();
        loop {
            let is_last = self.deadline != XCO_FOREVER && self.now >= self.deadline;
            if is_last {
                sched.picker.credit.set(0);
            }
            // What has arrived wins over a deadline.
            if sched.io.is_busy() && sched.timers.bound.get() <= self.now {
                sched.poll()?;
            }
            runtime.pass(self.now, &sched.picker);
            sched.reap();
            if sched.is_inherited() {
                return Err(Errno(libc::ECHILD));
            }
            sched.serve_ops();

            // A thread posts before it releases, so look at the holds before the inbox.
            let held = sched.remote.is_held();
            let busy = sched.has_work();
            if !busy && !held && !sched.expects_something() {
                return sched.end();
            }
            if is_last {
                sched.io.flush();
                return Err(Errno::TIMEDOUT);
            }
            if !busy {
                self.idle(held)?;
            } else if sched.picker.credit.get() <= 0 {
                self.look_around()?;
            }
        }
    }

    fn read_clock(&mut self) {
        self.now = self.sched.now();
        self.sched.picker.credit.set(self.stride);
    }

    /// Gives timers and descriptors their turn while there is other work.
    fn look_around(&mut self) -> Result<()> {
        let (sched, before) = (self.sched, self.now);
        self.now = sched.now();
        let quick = self.now - before < POLL_INTERVAL / 2;
        self.stride = if quick { LONGEST_STRIDE.min(self.stride * 2) } else { 1 };
        sched.picker.credit.set(self.stride);

        let overdue = sched.is_virtual() || self.now - self.polled_at >= POLL_INTERVAL;
        if sched.io.is_busy() && (overdue || sched.io.has_unsubmitted()) {
            self.polled_at = self.now;
            sched.io.wait(Some(0))?;
            sched.deliver_io();
        }
        Ok(())
    }

    /// Waits until there may be something to do.
    fn idle(&mut self, held: bool) -> Result<()> {
        let sched = self.sched;
        let until = sched.timers.bound.get().min(self.deadline);
        let has_end = until != XCO_FOREVER || sched.has_timers();
        if !sched.is_virtual() {
            sched.stacks.tidy();
            let timeout = (until != XCO_FOREVER).then(|| until.saturating_sub(sched.now()));
            sched.sleep(timeout, held)?;
        } else if held || sched.pool.is_busy() || !has_end {
            sched.sleep(None, held)?;
        } else if !sched.poll()? && !sched.has_work() {
            sched.timers.source.now.set(until);
        }
        self.read_clock();
        self.polled_at = self.now;
        Ok(())
    }
}

impl Sched {
    fn has_timers(&self) -> bool {
        !self.timers.is_empty()
    }

    /// Whether time, the kernel or another thread may yet make something ready.
    fn expects_something(&self) -> bool {
        self.has_timers()
            || self.fibers.errands.get() > 0
            || self.io.is_busy()
            || self.host.is_busy()
    }
}

impl Ptr<Sched> {
    fn has_work(self) -> bool {
        field!(self, runtime).has_waiters()
            || self.runtime.op_head.get().is_some()
            || (self.has_timers() && self.timers.bound.get() <= self.timers.source.now.get())
    }

    /// Completes all I/O that is ready now. True if there was any.
    fn poll(self) -> Result<bool> {
        if self.io.is_busy() {
            self.io.collect_all()?;
        }
        Ok(self.deliver_io())
    }

    fn end(self) -> Result<()> {
        if self.fibers.live.is_empty() {
            return Ok(());
        }
        if !self.quiet {
            dump::report_deadlock(self);
        }
        Err(Errno(libc::EDEADLK))
    }

    fn run(self, deadline: u64) -> Result<()> {
        if self.is_inherited() {
            return Err(Errno(libc::ECHILD));
        }
        if self.is_running.get() {
            return Err(Errno(libc::EBUSY));
        }
        overflow::watch_this_thread()?;
        let mut run = Loop { sched: self, deadline, now: 0, polled_at: 0, stride: 1 };
        let result = self.enter(|| run.run());
        self.stacks.rest();
        result
    }
}

/// Runs until there is nothing left to do, and returns 0. It can be called again.
///
/// If fibers remain but nothing could ever wake them, it writes a dump to stderr and returns
/// `-EDEADLK`. The fibers are intact: cancel them and run again. Called from inside itself it
/// returns `-EBUSY`, and in a forked child `-ECHILD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_run(sched: Ptr<Sched>) -> c_int {
    sched.run(XCO_FOREVER).to_c()
}

/// `xco_sched_run`, but returns `-ETIMEDOUT` if there is still work at `deadline`. With a deadline
/// in the past it runs one pass, which suits a program that has a loop of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_run_until(sched: Ptr<Sched>, deadline: u64) -> c_int {
    sched.run(deadline).to_c()
}
