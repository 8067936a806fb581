//! Waiting on an address, in the scheduler's table of waiters: for a lock, a condition variable, a
//! semaphore, a barrier or a futex.

use core::cell::{Cell, RefCell};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Ends, Process, Until, Wait, Woken, World, complain, refusals, with_process};
use crate::ptr::Ptr;
use crate::sched::sync::waiters::{self, Waiter};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::Watcher;

/// The mask that every waiter matches.
pub const ANY: u32 = u32::MAX;
/// The seed picks the one to wake from among this many of the oldest.
const CHOICE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Lock,
    Semaphore,
    Condition,
    Barrier,
    /// With the mask that a wake must match.
    Futex(u32),
}

impl Purpose {
    pub(super) fn ends(self) -> Ends {
        match self {
            Self::Lock | Self::Barrier => Ends::Never,
            Self::Condition => Ends::ByCancel,
            Self::Semaphore | Self::Futex(_) => Ends::BySignal,
        }
    }
}

/// It is on the heap, since the frame of the call that waits may be abandoned.
struct Entry {
    waiter: Waiter,
    address: usize,
    purpose: Purpose,
    /// The host of the waiter, if that is a pthread other than its process's first.
    worker_of: Option<u32>,
    watcher: RefCell<Option<Watcher>>,
    is_woken: Cell<bool>,
}

/// The places that a process has in lines.
#[derive(Default)]
pub struct Places {
    entries: RefCell<Vec<Option<Ptr<Entry>>>>,
    free: RefCell<Vec<u32>>,
}

/// Makes the keys of one simulation differ from those of real threads and of other simulations, by
/// bits that no address has.
pub(super) fn new_salt() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    (COUNT.fetch_add(1, Relaxed) % 0xFFFF + 1) << 48
}

fn notify(entry: Ptr<Entry>, _: usize) {
    entry.is_woken.set(true);
    entry.watcher.take().inspect(Watcher::tell);
    if let Some(index) = entry.worker_of.filter(|_| entry.purpose != Purpose::Lock) {
        with_process(|waker| waker.warn_of_sharing(index));
    }
}

impl World {
    pub fn waiters_at(&self, address: usize) -> usize {
        let key = address ^ self.salt;
        if waiters::may_have_waiters(key) { waiters::with_line(key, |it| it.length()) } else { 0 }
    }

    /// Wakes the oldest waiters whose masks match, up to `most`, and returns how many.
    pub fn wake_at(&self, address: usize, most: usize, mask: u32) -> usize {
        self.release(address, 0, most, mask)
    }

    /// Wakes a waiter that the seed picks.
    pub fn wake_any_at(&self, address: usize) {
        let choice = if self.settings.is_in_order { 1 } else { CHOICE };
        match self.waiters_at(address).min(choice) {
            0 => {}
            1 => _ = self.release(address, 0, 1, ANY),
            count => _ = self.release(address, self.order.random.index(count), 1, ANY),
        }
    }

    fn release(&self, address: usize, skip: usize, most: usize, mask: u32) -> usize {
        let (key, mut matches) = (address ^ self.salt, 0);
        let choose = |tag: u32| {
            (matches < skip.saturating_add(most)).then(|| {
                matches += usize::from(tag & mask != 0);
                tag & mask != 0 && matches > skip
            })
        };
        let release = || waiters::with_line(key, |line| line.release(choose));
        waiters::may_have_waiters(key).then(release).unwrap_or(0)
    }

    /// Lets those who wait for a lock try again. Readers wait at the next address.
    pub fn wake_for_lock(&self, address: usize) {
        self.wake_any_at(address);
        self.wake_at(address + 1, usize::MAX, ANY);
    }
}

impl Process {
    /// Waits until it is woken at the address. That wins over the time and over a signal. `call`
    /// names the wait in a dump.
    pub fn wait_at(
        &self,
        call: &'static str,
        (address, purpose): (usize, Purpose),
        until: Until,
    ) -> Result<()> {
        let (place, entry) = self.join_line(address, purpose);
        let wait = Wait::Line { call, address, purpose, place };
        let result = loop {
            let leave_ticket = |ticket| _ = entry.watcher.replace(Some(self.watcher(ticket)));
            match self.sleep_to(wait, until, leave_ticket) {
                _ if entry.is_woken.get() => break Ok(()),
                Ok(Woken::Early) => {}
                Ok(Woken::AtDeadline) => break Err(Errno::TIMEDOUT),
                Err(error) => break Err(error),
            }
        };
        self.leave_line(place);
        result
    }

    fn join_line(&self, address: usize, purpose: Purpose) -> (u32, Ptr<Entry>) {
        let key = address ^ self.host.world.salt;
        let tag = if let Purpose::Futex(mask) = purpose { mask } else { ANY };
        let worker_of = (self.pthread().id != self.pid).then_some(self.host.index);
        let (watcher, is_woken) = Default::default();
        // SAFETY: the callback accepts its field, and only this simulation knows the key. The box
        // stays until `leave_line`.
        let entry = unsafe {
            let waiter = Waiter::new(key, tag, callback!(Entry, waiter, notify));
            let entry = Entry { waiter, address, purpose, worker_of, watcher, is_woken };
            Ptr::from_raw(Box::into_raw(Box::new(entry)))
        };
        waiters::with_line(key, |line| line.push(field!(entry, waiter)));
        let mut entries = self.places.entries.borrow_mut();
        let place = self.places.free.borrow_mut().pop().unwrap_or_else(|| {
            entries.push(None);
            entries.len() as u32 - 1
        });
        entries[place as usize] = Some(entry);
        (place, entry)
    }

    fn leave_line(&self, place: u32) -> Option<(usize, Purpose)> {
        let entry = self.places.entries.borrow_mut().get_mut(place as usize)?.take()?;
        self.places.free.borrow_mut().push(place);
        if !entry.is_woken.get() {
            let key = entry.address ^ self.host.world.salt;
            waiters::with_line(key, |line| line.remove(field!(entry, waiter)));
        }
        // SAFETY: `join_line` made the box, and nothing refers to it any more.
        let entry = unsafe { Box::from_raw(entry.as_raw()) };
        Some((entry.address, entry.purpose))
    }

    /// For a waiter that will not run again. If it was its turn, it is now the next one's.
    pub(super) fn abandon_place(&self, place: u32) {
        if let Some((address, Purpose::Lock | Purpose::Semaphore)) = self.leave_line(place) {
            self.host.world.wake_for_lock(address & !1);
        }
    }

    pub(super) fn abandon_places(&self) {
        let count = self.places.entries.borrow().len();
        (0..count as u32).for_each(|place| self.abandon_place(place));
    }

    fn warn_of_sharing(&self, other: u32) {
        if other != self.host.index
            && let Some(other) = self.host.world.machine(other)
            && refusals::is_first("sharing between hosts")
        {
            complain(format_args!(
                "host {} has woken a pthread of host {other}. They share a library's global state, \
                 such as a thread pool, so work may be done on the wrong host's disk and network",
                self.host.machine
            ));
        }
    }
}
