//! How a system call waits. In a fiber it blocks only that fiber, and elsewhere the simulated
//! thread.

use core::cell::Cell;
use core::ffi::c_int;
use std::rc::Rc;

use super::sleepers::{Ends, FiberWait, Sleeper, Sleepers, Ticket, Wait, Woken};
use super::{Caller, Process, RESTART, Thread, Until};
use crate::hook::call::Call as HookedCall;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::{Observer, Signal, Watcher};

impl Process {
    #[inline]
    pub fn caller(&self) -> Caller {
        Caller::on(self.thread().as_deref())
    }

    /// What uses the ticket when it is told.
    pub(super) fn watcher(&self, ticket: Ticket) -> Watcher {
        Watcher(Rc::<Sleepers>::downgrade(&self.sleepers), ticket.into())
    }

    /// The deadline that is `duration` from now on this host's clock.
    pub fn deadline(&self, duration: u64) -> u64 {
        self.host.monotonic().saturating_add(duration)
    }

    pub fn time_until(&self, deadline: u64) -> u64 {
        deadline.saturating_sub(self.host.monotonic())
    }

    /// Blocks the caller until its ticket is used or the deadline comes, or for no reason.
    /// `leave_ticket` puts the ticket wherever the news will come from.
    pub fn sleep(
        &self,
        wait: Wait,
        deadline: u64,
        leave_ticket: impl FnOnce(Ticket),
    ) -> Result<Woken> {
        let thread = self.thread().ok_or(Errno::IO)?;
        if deadline <= self.host.monotonic() {
            self.poll_once();
            return Ok(Woken::AtDeadline);
        }
        let (caller, signals) = (self.caller(), &thread.pthread.signals);
        let is_exposed =
            wait.ends().is_some() && caller.stands_for_thread() && signals.wait.get().is_none();
        if is_exposed && self.is_interrupted(wait, deadline)? {
            return Ok(Woken::Early);
        }
        let begin = |ticket| {
            is_exposed.then(|| signals.wait.set(Some(ticket)));
            leave_ticket(ticket);
        };
        let blocked = if let Some(fiber) = caller.fiber() {
            let waiting = FiberWait::new(wait, is_exposed.then_some(&signals.wait));
            // SAFETY: `block` voids the ticket before it returns, and so does freeing the process.
            let ticket = unsafe { self.sleepers.add(Sleeper::Fiber(&raw const waiting)) };
            begin(ticket);
            waiting.block(fiber, (&self.sleepers, ticket), deadline)
        } else {
            // SAFETY: it is no fiber's wait.
            let ticket = unsafe { self.sleepers.add(Sleeper::Thread(thread.this.clone())) };
            begin(ticket);
            self.charge();
            thread.pthread.bare_wait.set(Some(wait));
            while self.sleepers.is_valid(ticket) && self.host.monotonic() < deadline {
                thread.block(deadline);
            }
            thread.pthread.bare_wait.set(None);
            self.sleepers.void(ticket);
            Ok(())
        };
        is_exposed.then(|| signals.wait.set(None));
        blocked?;
        Ok(if deadline <= self.host.monotonic() { Woken::AtDeadline } else { Woken::Early })
    }

    /// Fails if a signal or `pthread_cancel` ends the wait. True if handlers have run instead.
    #[inline]
    fn is_interrupted(&self, wait: Wait, deadline: u64) -> Result<bool> {
        let (pthread, ends) = (self.pthread(), wait.ends());
        let is_cancellable =
            ends != Some(Ends::Never) || pthread.cancellation.is_asynchronous.get();
        if is_cancellable {
            self.test_cancel()?;
        }
        match wait {
            _ if !self.has_signal() => Ok(false),
            _ if ends != Some(Ends::BySignal) => Ok((self.take_signals(), true).1),
            Wait::Descriptor(..) | Wait::Restarted(_) | Wait::Line { .. }
                if deadline == FOREVER =>
            {
                Err(RESTART)
            }
            _ => Err(Errno::INTR),
        }
    }

    /// `sleep`, until a time that may be on the calendar.
    pub fn sleep_to(
        &self,
        wait: Wait,
        until: Until,
        leave_ticket: impl FnOnce(Ticket),
    ) -> Result<Woken> {
        self.sleep(wait, self.host.deadline_of(until), |ticket| {
            if let Until::Calendar(_) = until {
                self.host.clock_changed.watch(self.watcher(ticket));
            }
            leave_ticket(ticket);
        })?;
        let has_come = self.host.reading_for(until) >= until.time();
        Ok(if has_come { Woken::AtDeadline } else { Woken::Early })
    }

    pub fn sleep_on(&self, wait: Wait, signal: &Signal, deadline: u64) -> Result<Woken> {
        self.sleep(wait, deadline, |ticket| signal.watch(self.watcher(ticket)))
    }

    /// Has the ticket used when the file behind the descriptor changes.
    pub fn watch(&self, fd: c_int, ticket: Ticket) {
        if let Ok(file) = self.descriptors.get(fd) {
            file.signal().inspect(|signal| signal.watch(self.watcher(ticket)));
        }
    }

    pub fn sleep_until(&self, wait: Wait, until: Until) -> Result<()> {
        while self.sleep_to(wait, until, |_| {})? == Woken::Early {}
        Ok(())
    }

    /// Lets time pass, as the disk does. Nothing ends that early.
    pub fn delay(&self, duration: u64) {
        if duration > 0 {
            self.delay_until(self.deadline(duration));
        }
    }

    fn delay_until(&self, deadline: u64) {
        match self.thread().filter(|_| self.caller().is_alone()) {
            // Going through its scheduler would cost more than all the rest of the call.
            Some(thread) => {
                while self.host.monotonic() < deadline {
                    thread.block(deadline);
                }
            }
            None => {
                _ = self.sleep_until(Wait::Deaf("a call on the disk"), Until::Monotonic(deadline))
            }
        }
    }

    /// Counts a call that does not wait. After many of those the caller is probably in a loop that
    /// waits for another host, so time passes and other threads run. Its own fibers do not.
    #[inline]
    pub fn spend(&self) {
        if let Some(thread) = self.thread().filter(|_| self.charge()) {
            thread.give_way();
        }
    }

    /// `spend`, for a call by which the process's threads can tell which of them came first. Real
    /// threads are switched at any moment, so any other may run here.
    #[inline]
    pub fn compete(&self) -> bool {
        let has_rivals = self.threads.borrow().len() > 1 && !self.host.world.settings.is_in_order;
        let is_polling = self.charge();
        self.thread().filter(|_| has_rivals || is_polling).inspect(|thread| thread.give_way());
        is_polling
    }

    /// For a call on a lock or the like. In a loop of those, the caller's other fibers run too.
    #[inline]
    pub fn synchronise(&self) {
        if self.compete() {
            self.caller().be_fair();
        }
    }

    /// `spend`, for a call that found nothing yet. Now and then other fibers run too.
    pub fn poll_once(&self) {
        self.spend();
        self.caller().be_fair();
    }

    /// Lets any other fiber or thread run first.
    pub fn yield_now(&self) {
        if !self.caller().yield_fiber() {
            self.spend();
            self.thread().inspect(|thread| thread.give_way());
        }
    }

    /// Starts a libc call that might wait, and so is a cancellation point.
    #[inline]
    pub fn admit(&self) -> Result<()> {
        self.compete();
        self.caller().call().inspect(|call| HookedCall::new(call.caller).be_fair());
        self.test_cancel()
    }

    /// Runs `body` on a new thread, as the same pthread, and blocks only the caller meanwhile.
    pub fn run_on_new_thread(&self, call: &'static str, body: &dyn Fn()) -> Result<()> {
        let (is_done, ticket) = (Cell::new(false), Cell::new(None::<Ticket>));
        let run: &dyn Fn() = &|| {
            body();
            is_done.set(true);
            ticket.take().inspect(|&ticket| self.sleepers.changed(ticket.into()));
        };
        // SAFETY: only the lifetime of what the pointer points to changes.
        let run: *const (dyn Fn() + 'static) = unsafe { core::mem::transmute(&raw const *run) };
        let own = self.thread().ok_or(Errno::IO)?;
        // SAFETY: this frame stays until the thread is done, or both are stopped for good.
        Thread::spawn(self, own.pthread.clone(), own.carrier.clone(), move |_| unsafe {
            (*run)()
        })?;
        while !is_done.get() {
            self.sleep(Wait::Deaf(call), FOREVER, |it| ticket.set(Some(it)))?;
        }
        Ok(())
    }
}
