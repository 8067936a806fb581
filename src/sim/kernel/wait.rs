//! How a system call waits. In a fiber it blocks only that fiber, and elsewhere the simulated
//! thread.

use core::cell::Cell;
use core::ffi::c_int;
use std::rc::Rc;

use super::sleepers::{FiberWait, Sleeper, Sleepers, Ticket, Wait, Woken};
use super::{Caller, Process, Thread};
use crate::hook::call::Call as HookedCall;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::{Observer, Signal, Watcher};

impl Process {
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

    /// Blocks the caller until its ticket is used or the deadline comes. `leave_ticket` puts the
    /// ticket wherever the news will come from.
    pub fn sleep(
        &self,
        wait: Wait,
        deadline: u64,
        leave_ticket: impl FnOnce(Ticket),
    ) -> Result<Woken> {
        let check = || if let Wait::Lock = wait { Ok(()) } else { self.check_alive() };
        let thread = self.thread().ok_or(Errno::IO)?;
        if let Err(error) = check() {
            // A library that retries for ever must not keep the thread.
            self.poll_once();
            return Err(error);
        }
        if deadline <= self.host.monotonic() {
            self.poll_once();
            return Ok(Woken::AtDeadline);
        }
        if let Some(fiber) = self.caller().fiber() {
            let waiting = FiberWait::new(wait);
            // SAFETY: `block` voids the ticket before it returns, and so does freeing the process.
            let ticket = unsafe { self.sleepers.add(Sleeper::Fiber(&raw const waiting)) };
            leave_ticket(ticket);
            let blocked = waiting.block(fiber, (&self.sleepers, ticket), deadline);
            blocked.or_else(|error| check().and(Err(error)))?;
        } else {
            // SAFETY: it is no fiber's wait.
            let ticket = unsafe { self.sleepers.add(Sleeper::Thread(thread.this.clone())) };
            leave_ticket(ticket);
            self.charge();
            while self.sleepers.is_valid(ticket) && self.host.monotonic() < deadline {
                thread.block(deadline);
            }
            self.sleepers.void(ticket);
            self.stop_if_dead();
        }
        check()?;
        Ok(if deadline <= self.host.monotonic() { Woken::AtDeadline } else { Woken::Early })
    }

    pub fn sleep_on(&self, wait: Wait, signal: &Signal, deadline: u64) -> Result<Woken> {
        self.sleep(wait, deadline, |ticket| signal.watch(self.watcher(ticket)))
    }

    /// Has the ticket used when the file behind the descriptor changes, or that is closed.
    pub fn watch(&self, fd: c_int, ticket: Ticket) {
        if let Ok(file) = self.descriptors.get(fd) {
            file.signal().inspect(|signal| signal.watch(self.watcher(ticket)));
        }
    }

    pub fn sleep_until(&self, wait: Wait, deadline: u64) -> Result<()> {
        while self.sleep(wait, deadline, |_| {})? == Woken::Early {}
        Ok(())
    }

    /// Lets time pass, as the disk does. Only the death of the process ends that early.
    pub fn delay(&self, duration: u64) {
        if duration > 0 {
            let _ = self.sleep_until(Wait::Firm("a call on the disk"), self.deadline(duration));
        }
    }

    /// Counts a call that does not wait. After many of those the caller is probably in a loop that
    /// waits for another host, so time passes and other threads run. Its own fibers do not.
    #[inline]
    pub fn spend(&self) {
        if let Some(thread) = self.thread().filter(|_| self.charge()) {
            thread.give_way();
            self.stop_if_dead();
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
            self.stop_if_dead();
        }
    }

    /// Starts a libc call that might wait.
    #[inline]
    pub fn admit(&self) -> Result<()> {
        self.spend();
        self.caller().call().inspect(|call| HookedCall::new(call.caller).be_fair());
        self.check_alive()
    }

    /// Runs `body` on a new thread, and blocks only the caller meanwhile.
    pub fn run_on_new_thread(&self, wait: Wait, body: &dyn Fn()) -> Result<()> {
        let (is_done, ticket) = (Cell::new(false), Cell::new(None::<Ticket>));
        let run: &dyn Fn() = &|| {
            body();
            is_done.set(true);
            ticket.take().inspect(|&ticket| self.sleepers.changed(ticket.into()));
        };
        // SAFETY: only the lifetime of what the pointer points to changes.
        let run: *const (dyn Fn() + 'static) = unsafe { core::mem::transmute(&raw const *run) };
        // SAFETY: this frame stays until the thread is done, or both are stopped for good.
        Thread::spawn(self, move |_| unsafe { (*run)() })?;
        while !is_done.get() {
            if self.sleep(wait, FOREVER, |it| ticket.set(Some(it))).is_err() {
                // The process is dead, and the thread may still be using the caller's memory.
                self.thread().ok_or(Errno::IO)?.stop();
            }
        }
        Ok(())
    }
}
