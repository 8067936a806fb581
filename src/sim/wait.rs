//! How a libc call waits. In a fiber it blocks only that fiber, and elsewhere the simulated thread.

use core::cell::RefCell;
use core::ffi::c_int;
use core::fmt;
use std::rc::Rc;

use super::clock::FOREVER;
use super::seam::{Caller, FiberWait};
use super::signal::Watcher;
use super::thread::Thread;
use super::{Errno, Process, Result, Signal};
use crate::hook::call::Call;

/// What a call is waiting for. It is shown in the dump, and says what may end the wait.
#[derive(Clone, Copy)]
pub(super) enum Wait {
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
pub(super) enum Woken {
    /// By its ticket.
    Early,
    AtDeadline,
}

/// The right to wake one wait. It is void once that is over, so it may be left anywhere.
#[derive(Clone, Copy)]
pub struct Ticket {
    process: &'static Process,
    slot: u32,
    serial: u32,
}

enum Sleeper {
    Fiber(*const FiberWait),
    Thread(Rc<Thread>),
}

impl Sleeper {
    fn wake(self) {
        match self {
            // SAFETY: a wait voids its ticket before its frame goes, and so does freeing its fiber.
            Self::Fiber(wait) => unsafe { &*wait }.finish(),
            Self::Thread(thread) => thread.wake(),
        }
    }
}

/// The waits of one process that are in progress.
#[derive(Default)]
pub(super) struct Sleepers {
    /// Each has the serial of its present or next ticket.
    slots: RefCell<Vec<(u32, Option<Sleeper>)>>,
    free: RefCell<Vec<u32>>,
}

impl Sleepers {
    fn add(&self, process: &'static Process, sleeper: Sleeper) -> Ticket {
        let mut slots = self.slots.borrow_mut();
        let slot = self.free.borrow_mut().pop().unwrap_or_else(|| {
            slots.push((0, None));
            slots.len() as u32 - 1
        });
        let (serial, place) = &mut slots[slot as usize];
        *place = Some(sleeper);
        Ticket { process, slot, serial: *serial }
    }

    fn take(&self, slot: u32, wanted: u32) -> Option<Sleeper> {
        let mut slots = self.slots.borrow_mut();
        let (serial, place) = slots.get_mut(slot as usize).filter(|(it, _)| *it == wanted)?;
        let sleeper = place.take()?;
        *serial = serial.wrapping_add(1);
        self.free.borrow_mut().push(slot);
        Some(sleeper)
    }

    pub fn wake_all(&self) {
        let serials: Vec<u32> = self.slots.borrow().iter().map(|(serial, _)| *serial).collect();
        let sleepers = (0..).zip(serials).filter_map(|(slot, serial)| self.take(slot, serial));
        sleepers.for_each(Sleeper::wake);
    }

    pub fn clear(&self) {
        drop((self.slots.take(), self.free.take()));
    }
}

impl Ticket {
    pub fn is_valid(self) -> bool {
        let slots = self.process.sleepers.slots.borrow();
        slots.get(self.slot as usize).is_some_and(|(serial, _)| *serial == self.serial)
    }

    pub fn wake(self) {
        if let Some(sleeper) = self.process.sleepers.take(self.slot, self.serial) {
            sleeper.wake();
        }
    }

    pub fn void(self) {
        self.process.sleepers.take(self.slot, self.serial);
    }
}

impl Process {
    pub(super) fn caller(&self) -> Caller {
        Caller::on(self.thread())
    }

    /// The deadline that is `duration` from now on this host's clock.
    pub(super) fn deadline(&self, duration: u64) -> u64 {
        self.host.monotonic().saturating_add(duration)
    }

    pub(super) fn time_until(&self, deadline: u64) -> u64 {
        deadline.saturating_sub(self.host.monotonic())
    }

    /// Blocks the caller until its ticket is used or the deadline comes. `leave_ticket` puts the
    /// ticket wherever the news will come from.
    pub(super) fn sleep(
        &'static self,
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
            let ticket = self.sleepers.add(self, Sleeper::Fiber(&raw const waiting));
            leave_ticket(ticket);
            waiting.block(fiber, ticket, deadline).or_else(|error| check().and(Err(error)))?;
        } else {
            let ticket = self.sleepers.add(self, Sleeper::Thread(thread.handle()));
            leave_ticket(ticket);
            thread.spend();
            while ticket.is_valid() && self.host.monotonic() < deadline {
                thread.block(deadline);
            }
            ticket.void();
            self.stop_if_dead();
        }
        check()?;
        Ok(if deadline <= self.host.monotonic() { Woken::AtDeadline } else { Woken::Early })
    }

    pub(super) fn sleep_on(
        &'static self,
        wait: Wait,
        signal: &Signal,
        deadline: u64,
    ) -> Result<Woken> {
        self.sleep(wait, deadline, |ticket| signal.watch(Watcher::Sleeper(ticket)))
    }

    /// Has the ticket used when the file behind the descriptor changes, or that is closed.
    pub(super) fn watch(&self, fd: c_int, ticket: Ticket) {
        if let Ok(file) = self.descriptors.get(fd) {
            file.signal().inspect(|signal| signal.watch(Watcher::Sleeper(ticket)));
        }
    }

    pub(super) fn sleep_until(&'static self, wait: Wait, deadline: u64) -> Result<()> {
        while self.sleep(wait, deadline, |_| {})? == Woken::Early {}
        Ok(())
    }

    /// Lets time pass, as the disk does. Only the death of the process ends that early.
    pub fn delay(&'static self, duration: u64) {
        if duration > 0 {
            let _ = self.sleep_until(Wait::Firm("a call on the disk"), self.deadline(duration));
        }
    }

    /// Waits until `condition` holds, and looks again after each `signal.notify()`.
    pub fn wait_until(
        &'static self,
        signal: &Signal,
        mut condition: impl FnMut() -> bool,
    ) -> Result<()> {
        while !condition() {
            self.sleep_on(Wait::Call("a lock on a file"), signal, FOREVER)?;
        }
        Ok(())
    }

    /// Counts a call that does not wait. After many of those the caller is probably in a loop that
    /// waits for another host, so time passes and other threads run. Its own fibers do not.
    #[inline]
    pub(super) fn spend(&'static self) {
        if let Some(thread) = self.thread().filter(|thread| thread.spend()) {
            thread.give_way();
            self.stop_if_dead();
        }
    }

    /// `spend`, for a call that found nothing yet. Now and then other fibers run too.
    pub(super) fn poll_once(&'static self) {
        self.spend();
        self.caller().be_fair();
    }

    /// Lets any other fiber or thread run first.
    pub(super) fn yield_now(&'static self) {
        if !self.caller().yield_fiber() {
            self.spend();
            self.thread().inspect(|thread| thread.give_way());
            self.stop_if_dead();
        }
    }

    /// Starts a libc call that might wait.
    #[inline]
    pub(super) fn admit(&'static self) -> Result<()> {
        self.spend();
        self.caller().call().inspect(|call| Call::new(call.caller).be_fair());
        self.check_alive()
    }

    /// If the descriptor is a stream socket that is not a listener, a number that no other has.
    pub(super) fn connection(&self, fd: c_int) -> Option<u64> {
        let file = self.descriptors.get(fd).ok()?;
        file.socket().filter(|it| it.options().kind == libc::SOCK_STREAM && !it.is_listening())?;
        Some((fd as u64) << 32 | u64::from(self.descriptors.serial(fd).ok()?))
    }

    /// Whether the calling fiber is to see the connection as reset, after a cancel or a deadline.
    pub(super) fn is_marked(&self, fd: c_int) -> bool {
        self.caller().call().is_some_and(|call| call.is_marked(|| self.connection(fd)))
    }

    /// Runs `body` on a new thread, and blocks only the caller meanwhile.
    pub(super) fn run_on_new_thread(&'static self, wait: Wait, body: &dyn Fn()) -> Result<()> {
        let (is_done, done) = (core::cell::Cell::new(false), Signal::default());
        let run: &dyn Fn() = &|| {
            body();
            is_done.set(true);
            done.notify();
        };
        // SAFETY: this frame stays until the thread is done, or both are stopped for good.
        let run: &'static dyn Fn() = unsafe { core::mem::transmute(run) };
        Thread::spawn(self, run)?;
        while !is_done.get() {
            if self.sleep_on(wait, &done, FOREVER).is_err() {
                // The process is dead, and the thread may still be using the caller's memory.
                self.thread().ok_or(Errno::IO)?.stop();
            }
        }
        Ok(())
    }
}
