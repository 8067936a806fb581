//! The waits that are in progress, and the tickets that end them.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::fmt;
use std::rc::{Rc, Weak};

use super::{Purpose, Thread, with_process};
use crate::event::Latch;
use crate::hook::call::Call as HookedCall;
use crate::hook::handlers::OnSignal;
use crate::ptr::Ptr;
use crate::sched::fiber::{External, Fiber};
use crate::sched::sys::Result;
use crate::sim::model::Observer;

/// What else ends the wait of a fiber that stands for its thread. If a signal does not, its handler
/// runs and the wait goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ends {
    Never,
    /// `pthread_cancel`.
    ByCancel,
    /// That, or a signal that has a handler.
    BySignal,
}

/// What a call is waiting for. It is shown in the dump, and says what may end the wait.
#[derive(Clone, Copy)]
pub enum Wait {
    /// A call of this name on a descriptor.
    Descriptor(&'static str, c_int),
    /// Another call that a fiber's cancel, a pushed deadline or a signal ends.
    Call(&'static str),
    /// The same, for one that `SA_RESTART` makes again.
    Restarted(&'static str),
    /// One that neither a cancel nor a pushed deadline ends.
    Firm(&'static str, Ends),
    /// One during which not even a handler runs.
    Deaf(&'static str),
    /// One that has this place in the line at an address.
    Line { call: &'static str, address: usize, purpose: Purpose, place: u32 },
}

impl Wait {
    /// Whether a fiber's cancel or a pushed deadline ends it.
    pub fn is_cancellable(self) -> bool {
        use Purpose::Futex;
        matches!(
            self,
            Self::Descriptor(..)
                | Self::Call(_)
                | Self::Restarted(_)
                | Self::Line { purpose: Futex(_), .. }
        )
    }

    pub(super) fn ends(self) -> Option<Ends> {
        match self {
            Self::Descriptor(..) | Self::Call(_) | Self::Restarted(_) => Some(Ends::BySignal),
            Self::Firm(_, ends) => Some(ends),
            Self::Deaf(_) => None,
            Self::Line { purpose, .. } => Some(purpose.ends()),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Descriptor(call, fd) => write!(out, "in {call} on fd {fd}"),
            Self::Call(call) | Self::Restarted(call) | Self::Firm(call, _) | Self::Deaf(call) => {
                write!(out, "in {call}")
            }
            Self::Line { call, address, .. } => write!(out, "in {call} on {:#x}", address & !1),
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

impl From<Ticket> for u64 {
    fn from(Ticket { slot, serial }: Ticket) -> Self {
        Self::from(slot) << 32 | Self::from(serial)
    }
}

pub enum Sleeper {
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
    pub unsafe fn add(&self, sleeper: Sleeper) -> Ticket {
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

    /// Voids every ticket.
    pub fn clear(&self) {
        drop((self.slots.take(), self.free.take()));
    }

    pub fn void(&self, ticket: Ticket) {
        self.take(ticket);
    }

    pub fn is_valid(&self, Ticket { slot, serial }: Ticket) -> bool {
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

/// A fiber's wait in a libc call. It lies in that call's frame.
pub struct FiberWait {
    done: Latch,
    wait: Wait,
    /// Where its pthread keeps the ticket, if a signal would end this wait.
    exposure: *const Cell<Option<Ticket>>,
    /// It is let go when the wait ends, since the frame may never be resumed.
    ticket: Cell<Option<(Weak<Sleepers>, Ticket)>>,
}

impl FiberWait {
    pub fn new(wait: Wait, exposure: Option<&Cell<Option<Ticket>>>) -> Self {
        let exposure = exposure.map_or(core::ptr::null(), core::ptr::from_ref);
        Self { done: Latch::new(), wait, exposure, ticket: Cell::new(None) }
    }

    pub fn finish(&self) {
        self.void_ticket();
        self.done().set(0);
    }

    fn void_ticket(&self) {
        if let Some((sleepers, ticket)) = self.ticket.take() {
            sleepers.upgrade().inspect(|sleepers| sleepers.void(ticket));
        }
    }

    /// Fails only because of a cancel or a pushed deadline.
    pub fn block(
        &self,
        fiber: Ptr<Fiber>,
        (sleepers, ticket): (&Rc<Sleepers>, Ticket),
        deadline: u64,
    ) -> Result<()> {
        self.ticket.set(Some((Rc::downgrade(sleepers), ticket)));
        let block = |until| Fiber::calling().and_then(|_| fiber.wait_for(self, until));
        let result = if self.wait.is_cancellable() {
            let call = HookedCall { caller: crate::hook::scheduler::Caller(fiber) };
            call.wait(deadline, OnSignal::GoesOn, block).map(drop)
        } else {
            fiber.shield();
            let _ = block(deadline);
            fiber.unshield();
            Ok(())
        };
        self.void_ticket();
        result
    }
}

impl External for FiberWait {
    fn done(&self) -> Ptr<Latch> {
        // SAFETY: a latch changes only through its cells.
        unsafe { Ptr::from_raw((&raw const self.done).cast_mut()) }
    }

    fn cancel(&self) {
        self.finish();
    }

    fn release_result(&self) {
        with_process(|process| {
            if let Wait::Line { place, .. } = self.wait {
                process.abandon_place(place);
            }
            // Another pthread than the running one may have ended.
            let own = &process.pthread().signals.wait;
            core::ptr::eq(own, self.exposure).then(|| own.set(None));
        });
    }
}

impl fmt::Display for FiberWait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.wait.fmt(out)
    }
}
