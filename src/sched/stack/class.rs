//! All stacks of one size.

use core::cell::{Cell, RefCell};

use super::slab::{Shape, Slab, Slot};
use crate::ptr::Link;
use crate::sched::sys::{GuardKind, Result, free};
use crate::sched::util::List;
use crate::wait::chained;

/// How much is cooled at a time. The kernel frees that much in a fraction of a millisecond.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_STACKS: usize = 64;
/// This many of the most recently used stacks are cooled last, since they may be in the cache.
const RECENT: usize = 64;
/// How many stacks `trim_some` takes, and what it leaves at the top of each.
const TRIMMED_STACKS: usize = 16;
const SHALLOW: usize = 16 << 10;

pub(crate) struct Class {
    shape: Shape,
    /// The warm stacks, the most recently used last. There is room for all that are mapped.
    warm: RefCell<Vec<Slot>>,
    /// How many warm stacks have not been needed since `begin_period`.
    unused: Cell<usize>,
    /// How many stacks the limit has cooled since then, less those that were taken cold after it.
    pub(super) evicted: Cell<usize>,
    /// How far `trim_some` has got in `warm` since then.
    trimmed: Cell<usize>,
    /// How many idle stacks are not reserved.
    available: Cell<usize>,
    /// How many stacks are mapped.
    slots: Cell<usize>,
    /// The slabs that have cold stacks; those that have nothing else are at the tail.
    open: List<Slab>,
    full: List<Slab>,
    pub(super) is_default: bool,
    pub(super) same_hash: Link<Class>,
    pub(super) next: Link<Class>,
    prev: Link<Class>,
}

chained!(Class);

impl Class {
    pub(super) fn new(shape: Shape, is_default: bool) -> Self {
        Self {
            shape,
            warm: RefCell::default(),
            unused: Cell::new(0),
            evicted: Cell::new(0),
            trimmed: Cell::new(0),
            available: Cell::new(0),
            slots: Cell::new(0),
            open: List::new(),
            full: List::new(),
            is_default,
            same_hash: Cell::new(None),
            next: Cell::new(None),
            prev: Cell::new(None),
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.shape.stack
    }

    /// The address space of the stacks that no fiber has or is owed, with their guards.
    pub(super) fn idle_bytes(&self) -> usize {
        self.available.get() * self.shape.stride()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.get() == 0
    }

    /// Whether all of it can be unmapped, in a few system calls.
    pub(super) fn is_small_and_unused(&self) -> bool {
        self.available.get() == self.slots.get() && self.slots.get() <= BATCH_STACKS
    }

    #[inline]
    pub(super) fn has_available(&self) -> bool {
        self.available.get() > 0
    }

    #[inline]
    pub(super) fn reserve(&self) {
        self.available.set(self.available.get() - 1);
    }

    #[inline]
    pub(crate) fn unreserve(&self) {
        self.available.set(self.available.get() + 1);
    }

    /// Maps a slab. Slabs grow with the number of stacks, and a rare size may need only one.
    pub(super) fn grow(&self, guard_kind: &Cell<GuardKind>) -> Result<()> {
        let fewest = if self.is_default { 4 } else { 1 };
        let wanted = self.shape.slots_per_slab(self.slots.get().max(fewest));
        let mut warm = self.warm.borrow_mut();
        let more = self.slots.get() + wanted - warm.len();
        warm.try_reserve(more)?;
        let slab = Slab::new(self.shape, wanted, guard_kind)
            .or_else(|_| Slab::new(self.shape, 1, guard_kind))?;
        self.open.push(slab);
        self.slots.set(self.slots.get() + slab.slots);
        self.available.set(self.available.get() + slab.slots);
        Ok(())
    }

    #[inline]
    pub(super) fn take_warm(&self) -> Option<Slot> {
        let mut warm = self.warm.borrow_mut();
        let slot = warm.pop()?;
        self.unused.set(self.unused.get().min(warm.len()));
        Some(slot)
    }

    pub(super) fn unused(&self) -> usize {
        self.unused.get()
    }

    /// Starts to watch anew how many stacks are needed.
    pub(super) fn begin_period(&self) {
        self.unused.set(self.warm.borrow().len());
        self.evicted.set(0);
        self.trimmed.set(0);
    }

    /// A stack is reserved, and none is warm.
    #[cold]
    pub(super) fn take_cold(&self, guard_kind: &Cell<GuardKind>) -> Option<Slot> {
        let slab = self.open.first().expect("a reserved stack is idle");
        let slot = slab.take(guard_kind)?;
        if !slab.has_cold() {
            self.open.remove(slab);
            self.full.push(slab);
        }
        Some(slot)
    }

    /// # Safety
    /// The stack was taken from this class, and nothing runs on it any more.
    #[inline]
    pub(super) unsafe fn put(&self, slot: Slot) {
        let mut warm = self.warm.borrow_mut();
        debug_assert!(warm.len() < self.slots.get() && self.slots.get() <= warm.capacity());
        warm.push(slot);
        self.unreserve();
    }

    /// Gives back the memory of a batch of warm stacks, at most `most`, and returns how many they
    /// were. The caller may be running on a very small stack.
    pub(super) fn cool(&self, most: usize) -> usize {
        let mut warm = self.warm.borrow_mut();
        let count = (BATCH_BYTES / self.size()).clamp(1, BATCH_STACKS).min(warm.len()).min(most);
        let start = warm.len().saturating_sub(RECENT + count);
        let batch = start..start + count;
        self.unused.set(self.unused.get().saturating_sub(count));
        warm[batch.clone()].iter().for_each(|slot| slot.mark());
        for slab in warm.drain(batch).map(|slot| slot.slab).filter(|slab| slab.has_marked()) {
            (if slab.has_cold() { &self.open } else { &self.full }).remove(slab);
            slab.give_back_marked();
            if slab.is_all_cold() { self.open.push(slab) } else { self.open.push_front(slab) }
        }
        count
    }

    /// Gives back the pages of deep calls in the next few warm stacks. False if none is left.
    pub(super) fn trim_some(&self) -> bool {
        let (warm, start) = (self.warm.borrow(), self.trimmed.get());
        self.trimmed.set(start + TRIMMED_STACKS);
        for slot in warm.iter().skip(start).take(TRIMMED_STACKS) {
            let depth = slot.usable().saturating_sub(SHALLOW);
            // SAFETY: nothing runs on a warm stack.
            unsafe { slot.give_back_below(slot.base().wrapping_add(depth)) };
        }
        start < warm.len()
    }

    /// Unmaps a slab whose stacks are all cold. False if none can be spared.
    pub(super) fn unmap_one(&self) -> bool {
        let can_go = |slab: &Slab| slab.is_all_cold() && slab.slots <= self.available.get();
        let Some(slab) = self.open.last().filter(|slab| can_go(slab)) else { return false };
        self.open.remove(slab);
        self.slots.set(self.slots.get() - slab.slots);
        self.available.set(self.available.get() - slab.slots);
        // SAFETY: no fiber has or is owed one of its stacks.
        unsafe { free(slab) };
        self.shrink_list();
        true
    }

    /// Gives back most of the room that a crowd has left in `warm`.
    fn shrink_list(&self) {
        let (mut warm, mut smaller) = (self.warm.borrow_mut(), Vec::new());
        let room = self.slots.get().max(16 * BATCH_STACKS);
        if warm.capacity() > 8 * room && smaller.try_reserve_exact(room).is_ok() {
            smaller.extend_from_slice(&warm);
            *warm = smaller;
        }
    }
}

impl Drop for Class {
    fn drop(&mut self) {
        while let Some(slab) = self.open.pop().or_else(|| self.full.pop()) {
            // SAFETY: the class owned the slab.
            unsafe { free(slab) };
        }
    }
}
