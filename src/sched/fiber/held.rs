//! The locks that a fiber holds, by their addresses.
//!
//! They say who owns a recursive mutex, whom a dump is to name, and when a fiber must not yield for
//! fairness. An allocator takes locks too, so nothing here calls `malloc`.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::slice;

use super::{Executor, Fiber};
use crate::mach::MachStatus::XCO_STEP_RUNNING;
use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Mapping, page_size};
use crate::sched::util::unlikely;
use crate::wait::chained;

const INLINE: usize = 6;

/// # Invariants
/// `room` is 0 unless the record is on its executor's list of holders. Then `slots` leads to that
/// many, of which the first `count` have been written.
pub(crate) struct Held {
    count: Cell<usize>,
    room: Cell<usize>,
    slots: Cell<*mut usize>,
    inline: UnsafeCell<MaybeUninit<[usize; INLINE]>>,
    overflow: Cell<Option<Mapping>>,
    next: Link<Held>,
    prev: Link<Held>,
}

chained!(Held);

/// Room for one more lock, until the record next changes.
pub(crate) struct Vacancy<'a> {
    held: &'a Held,
    index: usize,
}

impl Vacancy<'_> {
    #[inline(always)]
    pub(crate) fn fill(self, lock: usize) {
        // SAFETY: the index is below `room`, which shrinks only when a lock is removed.
        unsafe { self.held.slots.get().add(self.index).write(lock) };
        self.held.count.set(self.index + 1);
    }
}

impl Held {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self {
            count: Cell::new(0),
            room: Cell::new(0),
            slots: Cell::new(core::ptr::dangling_mut()),
            inline: UnsafeCell::new(MaybeUninit::uninit()),
            overflow: Cell::new(None),
            next: Cell::new(None),
            prev: Cell::new(None),
        }
    }

    /// The newest is last. A lock that was taken twice is there twice.
    #[inline(always)]
    pub(crate) fn all(&self) -> &[Cell<usize>] {
        // SAFETY: the invariant. No caller takes a lock while it has the slice.
        unsafe { slice::from_raw_parts(self.slots.get().cast(), self.count.get()) }
    }

    pub(crate) fn contains(&self, lock: usize) -> bool {
        self.all().iter().rev().any(|each| each.get() == lock)
    }

    /// Gives the place of one more lock, if there is room for it.
    #[inline(always)]
    pub(crate) fn next_slot(&self) -> Option<Vacancy<'_>> {
        let index = self.count.get();
        (index < self.room.get()).then_some(Vacancy { held: self, index })
    }

    /// Forgets the lock if it is the one that was taken last, as it nearly always is.
    #[inline(always)]
    pub(crate) fn remove_if_newest(&self, lock: usize) -> bool {
        let is_newest = self.all().last().is_some_and(|last| last.get() == lock);
        if is_newest {
            self.count.update(|count| count - 1);
        }
        is_newest
    }

    /// False if the fiber does not hold it.
    pub(crate) fn remove(&self, lock: usize) -> bool {
        let all = self.all();
        // The shards of a table are often unlocked in the order in which they were locked.
        if all.len() > INLINE && all[0].get() == lock {
            self.slots.update(|slots| slots.wrapping_add(1));
            self.room.update(|room| room - 1);
            self.count.update(|count| count - 1);
            return true;
        }
        let Some(index) = all.iter().rposition(|each| each.get() == lock) else { return false };
        all[index..].windows(2).for_each(|pair| pair[0].set(pair[1].get()));
        self.count.update(|count| count - 1);
        true
    }
}

impl Ptr<Fiber> {
    /// Records that the fiber has taken the lock.
    #[inline(always)]
    pub(crate) fn hold(self, lock: usize) {
        if unlikely(self.held.next_slot().is_none()) {
            self.make_room_for_locks();
        }
        self.held.next_slot().into_iter().for_each(|slot| slot.fill(lock));
    }

    #[cold]
    #[inline(never)]
    fn make_room_for_locks(self) {
        let held = field!(self, held);
        if held.room.get() == 0 {
            self.executor.fibers.holders.push(held);
            held.slots.set(held.inline.get().cast());
            return held.room.set(INLINE);
        }
        let Ok(memory) = Mapping::new(page_size().max(2 * size_of_val(held.all()))) else {
            misuse!("lock", "there is no memory to record one more lock");
        };
        // SAFETY: the new memory is larger than what is in use.
        unsafe { memory.start().cast::<usize>().copy_from(held.slots.get(), held.count.get()) };
        held.slots.set(memory.start().cast());
        held.room.set(memory.length() / size_of::<usize>());
        held.overflow.set(Some(memory));
    }

    /// Records that the fiber has released the lock, which another fiber may have taken.
    #[inline(always)]
    pub(crate) fn let_go(self, lock: usize) {
        if unlikely(!self.held.remove_if_newest(lock)) {
            self.let_go_of_older(lock);
        }
    }

    #[inline(never)]
    fn let_go_of_older(self, lock: usize) {
        if !self.held.remove(lock) {
            self.executor.holder_of(lock).map(|holder| holder.held.remove(lock));
        }
    }

    /// Takes the fiber off the list of holders, if it is on it.
    #[inline]
    pub(super) fn forget_locks(self) {
        if unlikely(self.held.room.get() != 0) {
            self.executor.fibers.holders.remove(field!(self, held));
            self.held.count.set(0);
            self.held.room.set(0);
            self.held.overflow.set(None);
        }
    }

    /// Whether the fiber's code is running, or has resumed a coroutine that is.
    pub(crate) fn is_on_thread(self) -> bool {
        self.cotask.co.base.status.get() == XCO_STEP_RUNNING
    }
}

impl Executor {
    /// A fiber that holds the lock. Those that hold none leave the list here and not when they
    /// unlock, which keeps unlocking cheap.
    pub(crate) fn holder_of(&self, lock: usize) -> Option<Ptr<Fiber>> {
        // SAFETY: every record lies in a fiber.
        let holders =
            self.fibers.holders.iter().map(|it| unsafe { container_of!(it, Fiber, held) });
        holders.into_iter().find(|&fiber| {
            if fiber.held.all().is_empty() && !fiber.is_on_thread() {
                fiber.forget_locks();
            }
            fiber.held.contains(lock)
        })
    }
}
