//! How a system call waits. In a fiber it blocks only that fiber, and elsewhere the simulated
//! thread.

use core::cell::RefCell;
use core::ffi::c_int;
use core::fmt;
use std::rc::{Rc, Weak};

use super::fibers::FiberWait;
use super::{Caller, Process, Thread};
use crate::hook::call::Call as HookedCall;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::{Observer, Signal, Watcher};

/// What a call is waiting for. It is shown in the dump, and says what may end the wait.
#[derive(Clone, Copy)]
pub enum Wait {
    /// A call of this name on a descriptor.
    Descriptor(&'static str, c_int),
    /// Another call that a cancel or a pushed deadline ends.
    Call(&'static str),
    /// One that they do not end.
    Firm(&'static str),
    /// Not even the death of the process ends this.
    Lock,
}

impl Wait {
    pub fn is_cancellable(self) -> bool {
        matches!(self, Self::Descriptor(..) | Self::Call(_))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Descriptor(call, fd) => write!(out, "in {call} on fd {fd}"),
            Self::Call(call) | Self::Firm(call) => write!(out, "in {call}"),
            Self::Lock => out.write_str("waiting for a lock"),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Woken {
    /// By its ticket.
    Early,
    AtDeadline,
}

/// The right to wake one wait of a process. It is void once that is over, so it may be left
/// anywhere.
#[derive(Clone, Copy)]
pub struct Ticket {
    slot: u32,
    serial: u32,
}

impl From<u64> for Ticket {
    fn from(token: u64) -> Self {
        Self { slot: (token >> 32) as u32, serial: token as u32 }
    }
}

enum Sleeper {
    Fiber(*const FiberWait),
    Thread(Weak<Thread>),
}

impl Sleeper {
    fn wake(self) {
        match self {
            // SAFETY: the contract of `Sleepers::add`.
            Self::Fiber(wait) => unsafe { &*wait }.finish(),
            Self::Thread(thread) => _ = thread.upgrade().inspect(|thread| thread.wake()),
        }
    }
}

/// The waits of one process that are in progress.
#[derive(Default)]
pub struct Sleepers {
    /// Each has the serial of its present or next ticket.
    slots: RefCell<Vec<(u32, Option<Sleeper>)>>,
    free: RefCell<Vec<u32>>,
}

impl Sleepers {
    /// # Safety
    /// A fiber's wait stays in place until its ticket is void.
    unsafe fn add(&self, sleeper: Sleeper) -> Ticket {
        let mut slots = self.slots.borrow_mut();
        let slot = self.free.borrow_mut().pop().unwrap_or_else(|| {
            slots.push((0, None));
            slots.len() as u32 - 1
        });
        let (serial, place) = &mut slots[slot as usize];
        *place = Some(sleeper);
        Ticket { slot, serial: *serial }
    }

    fn take(&self, Ticket { slot, serial: wanted }: Ticket) -> Option<Sleeper> {
        let mut slots = self.slots.borrow_mut();
        let (serial, place) = slots.get_mut(slot as usize).filter(|(it, _)| *it == wanted)?;
        let sleeper = place.take()?;
        *serial = serial.wrapping_add(1);
        self.free.borrow_mut().push(slot);
        Some(sleeper)
    }

    pub fn wake_all(&self) {
        let serials: Vec<u32> = self.slots.borrow().iter().map(|(serial, _)| *serial).collect();
        let sleepers =
            (0..).zip(serials).filter_map(|(slot, serial)| self.take(Ticket { slot, serial }));
        sleepers.for_each(Sleeper::wake);
    }

    /// Voids every ticket.
    pub fn clear(&self) {
        drop((self.slots.take(), self.free.take()));
    }

    pub fn void(&self, ticket: Ticket) {
        self.take(ticket);
    }

    fn is_valid(&self, Ticket { slot, serial }: Ticket) -> bool {
        self.slots.borrow().get(slot as usize).is_some_and(|&(current, _)| current == serial)
    }
}

impl Observer for Sleepers {
    fn changed(&self, ticket: u64) {
        self.take(ticket.into()).into_iter().for_each(Sleeper::wake);
    }

    fn is_interested(&self, ticket: u64) -> bool {
        self.is_valid(ticket.into())
    }
}

impl Process {
    pub fn caller(&self) -> Caller {
        Caller::on(self.thread())
    }

    /// What uses the ticket when it is told.
    pub(super) fn watcher(&self, Ticket { slot, serial }: Ticket) -> Watcher {
        let sleepers = Rc::downgrade(&self.sleepers);
        Watcher(sleepers, u64::from(slot) << 32 | u64::from(serial))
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

    /// Waits until `condition` holds, and looks again after each `signal.notify()`.
    pub fn wait_until(&self, signal: &Signal, mut condition: impl FnMut() -> bool) -> Result<()> {
        while !condition() {
            self.sleep_on(Wait::Call("a lock on a file"), signal, FOREVER)?;
        }
        Ok(())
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
        let (is_done, done) = (core::cell::Cell::new(false), Signal::default());
        let run: &dyn Fn() = &|| {
            body();
            is_done.set(true);
            done.notify();
        };
        // SAFETY: only the lifetime of what the pointer points to changes.
        let run: *const (dyn Fn() + 'static) = unsafe { core::mem::transmute(&raw const *run) };
        // SAFETY: this frame stays until the thread is done, or both are stopped for good.
        Thread::spawn(self, move |_| unsafe { (*run)() })?;
        while !is_done.get() {
            if self.sleep_on(wait, &done, FOREVER).is_err() {
                // The process is dead, and the thread may still be using the caller's memory.
                self.thread().ok_or(Errno::IO)?.stop();
            }
        }
        Ok(())
    }
}
