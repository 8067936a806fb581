//! The loop. Each turn of it has three parts:
//!
//! 1. *Dispatch* is one pass of the core: drain the inbox, fire the timers that are due, and step
//!    what is ready.
//! 2. *Prepare* starts the ops that the pass submitted, and finds out what work is left.
//! 3. *Wait* asks the driver for completions, and sleeps there if nothing is ready.

use super::{Sched, exits};
use crate::ptr::Ptr;
use crate::sched::driver::Driver;
use crate::sched::fiber::{Search, next_stride};
use crate::sched::report::{dump, overflow};
use crate::sched::seam;
use crate::sched::sys::{Errno, Result, monotonic};
use crate::sched::timer::XCO_FOREVER;

/// Polling costs as much as dozens of steps. So while there is other work, the kernel is asked only
/// this often.
const POLL_INTERVAL: u64 = 50_000;

/// The one answer to "is there work left?".
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// Another pass would find something to do.
    Ready,
    /// Time, the kernel or another thread may yet make something ready.
    Awaited { is_held: bool },
    /// Nothing can happen any more. Any fibers that remain are deadlocked.
    None,
}

/// The state of one call of `run`.
pub(crate) struct Loop {
    sched: Ptr<Sched>,
    deadline: u64,
    /// The latest reading of the clock.
    now: u64,
    polled_at: u64,
    /// The number of steps from one reading to the next.
    stride: isize,
}

impl Loop {
    /// Takes in what has happened since the scheduler last ran.
    pub(crate) fn begin(sched: Ptr<Sched>, deadline: u64) -> Result<Self> {
        let mut this = Self { sched, deadline, now: 0, polled_at: 0, stride: 1 };
        sched.observer.note_thread();
        sched.serve_ops();
        sched.poll()?;
        this.read_clock();
        this.tidy();
        Ok(this)
    }

    fn run(mut self) -> Result<()> {
        loop {
            let is_last = self.is_at_deadline();
            self.dispatch()?;
            match self.prepare() {
                Work::None => {
                    self.sched.executor.tidy_until(self.deadline);
                    return self.sched.end();
                }
                _ if is_last => {
                    self.sched.reactor.driver.flush();
                    return Err(Errno::TIMEDOUT);
                }
                work => self.wait(work)?,
            }
        }
    }

    fn is_at_deadline(&self) -> bool {
        self.deadline != XCO_FOREVER && self.now >= self.deadline
    }

    pub(crate) fn dispatch(&mut self) -> Result<()> {
        let (sched, executor) = (self.sched, self.sched.executor());
        if self.is_at_deadline() {
            // Keeps the fibers from going on to a second pass by themselves.
            executor.order.budget.set(0);
        }
        // What has arrived wins over a deadline.
        if sched.reactor.is_busy() && executor.timers.bound() <= self.now {
            sched.poll()?;
        }
        field!(sched, observer).pass(self.now, !self.is_at_deadline());
        executor.reap();
        if sched.reactor.is_inherited() { Err(Errno::CHILD) } else { Ok(()) }
    }

    pub(crate) fn prepare(&mut self) -> Work {
        self.sched.serve_ops();
        let (executor, work) = (self.sched.executor(), self.sched.work_left());
        let Some(worker) = executor.worker.get() else { return work };

        // In `xco_sched_main`, the other threads may have work for this one, or work of its own.
        if work == Work::Ready {
            worker.keep_busy(executor.order.budget.get() <= 0);
            return work;
        }
        match (worker.search(), work) {
            (Search::Found, _) => Work::Ready,
            (_, Work::None) if worker.awaits_others() => Work::Awaited { is_held: false },
            (_, Work::None) => Work::None,
            _ => {
                worker.stop_resting();
                work
            }
        }
    }

    pub(crate) fn wait(&mut self, work: Work) -> Result<()> {
        match work {
            Work::Ready if self.sched.executor.order.budget.get() <= 0 => self.look_around(),
            Work::Awaited { is_held } => field!(self.sched, observer).idle(|| self.idle(is_held)),
            Work::Ready | Work::None => Ok(()),
        }
    }

    fn read_clock(&mut self) {
        self.now = self.sched.executor.now();
        self.sched.executor.order.budget.set(self.stride);
    }

    fn keeps_real_time(&self) -> bool {
        self.sched.executor().keeps_real_time()
    }

    /// Gives a little memory back, if that is due. Returns when it next is, if the loop should wake
    /// up for that, or for a report. Neither is work: they keep no run going, and move no simulated
    /// clock.
    fn tidy(&self) -> u64 {
        let (executor, is_real) = (&self.sched.executor, self.keeps_real_time());
        executor.tidy(if is_real { self.now } else { monotonic() });
        let due = executor.tidying_due().min(self.sched.observer.reports_due());
        if is_real { due } else { XCO_FOREVER }
    }

    /// Gives timers and descriptors their turn while there is other work.
    fn look_around(&mut self) -> Result<()> {
        let (executor, reactor) = (self.sched.executor(), self.sched.reactor());
        self.tidy();
        let before = core::mem::replace(&mut self.now, executor.now());
        self.stride = next_stride(self.stride, self.now - before);
        executor.order.budget.set(self.stride);

        let is_overdue = executor.has_virtual_clock || self.now - self.polled_at >= POLL_INTERVAL;
        if reactor.is_busy() && (is_overdue || reactor.driver.has_unsubmitted()) {
            self.polled_at = self.now;
            reactor.wait(Some(0))?;
            reactor.deliver();
        }
        Ok(())
    }

    /// Waits until there may be something to do.
    fn idle(&mut self, is_held: bool) -> Result<()> {
        let (sched, executor) = (self.sched, self.sched.executor());
        let until = executor.timers.bound().min(self.deadline).min(self.tidy());
        let has_end = until != XCO_FOREVER || !executor.timers.is_empty();
        if !executor.has_virtual_clock {
            let timeout = (until != XCO_FOREVER).then(|| until.saturating_sub(executor.now()));
            sched.sleep(timeout, is_held)?;
        } else if is_held || sched.reactor.driver.has_jobs() || !has_end {
            let due = executor.tidying_due_for_a_crowd();
            sched.sleep(due.map(|due| due.saturating_sub(monotonic())), is_held)?;
        } else if !sched.poll()? && sched.work_left() != Work::Ready {
            executor.timers.source.now.set(until);
        }
        self.read_clock();
        self.polled_at = self.now;
        Ok(())
    }
}

impl Ptr<Sched> {
    fn work_left(self) -> Work {
        let executor = self.executor();
        // A thread posts before it releases, so look at the holds before the inbox.
        let is_held = executor.inbox.is_held();
        let has_timers = !executor.timers.is_empty();
        if field!(executor, runtime).has_waiters()
            || executor.runtime.op_head.get().is_some()
            || (has_timers && executor.timers.may_be_due())
        {
            Work::Ready
        } else if is_held
            || has_timers
            || self.reactor.is_busy()
            || self.ops.is_handler_busy()
            || executor.fibers.waiting_externally.get() > 0
        {
            Work::Awaited { is_held }
        } else {
            Work::None
        }
    }

    /// Completes all I/O that is ready now. True if there was any.
    fn poll(self) -> Result<bool> {
        if self.reactor.is_busy() {
            self.reactor.collect_all()?;
        }
        Ok(self.reactor().deliver())
    }

    pub(super) fn sleep(self, timeout: Option<u64>, is_held: bool) -> Result<()> {
        let sleep = || field!(self, executor.inbox).sleep(timeout, is_held);
        let result = field!(self, channels.mailbox).open_during(sleep);
        self.reactor().deliver();
        result
    }

    fn end(self) -> Result<()> {
        if self.executor.fibers.live.is_empty() {
            return Ok(());
        }
        if !self.is_quiet.get() {
            dump::report_deadlock(&self.executor);
        }
        self.observer.save_trace();
        Err(Errno::DEADLK)
    }

    /// Runs `body` as the scheduler, if that can be run here and now.
    pub(crate) fn run_with<R>(self, body: impl FnOnce() -> Result<R>) -> Result<R> {
        if self.reactor.is_inherited() {
            return Err(Errno::CHILD);
        }
        if self.executor.is_running() {
            return Err(Errno::BUSY);
        }
        overflow::watch_this_thread()?;
        self.claim();
        exits::watch_this_thread()?;
        seam::run_scheduler(self, || self.enter(body))
    }

    pub(crate) fn run(self, deadline: u64) -> Result<()> {
        self.run_with(|| Loop::begin(self, deadline).and_then(Loop::run))
    }
}
