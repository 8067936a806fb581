//! Guarded stacks, and the pool that reuses them.
//!
//! A spawn only reserves a stack, which makes sure that one is mapped. The fiber takes the most
//! recently used one when it first runs, so fibers that finish without blocking share a page.

mod slab;

use core::cell::{Cell, RefCell};

use self::slab::{Shape, Slab};
pub(crate) use self::slab::{Slot, guard_kind};
use super::sys::{GuardKind, Result, allocate, free, trim_heap};
use crate::ptr::Ptr;
use crate::sched::util::List;

/// Idle stacks give their memory back when their sizes add up to more than this.
const WARM_WHILE_RUNNING: usize = 64 << 20;
const WARM_AT_REST: usize = 16 << 20;

/// Stacks that have given their memory back still cost page tables. This many of a size are kept.
const SPARE_SLOTS: usize = 1024;

/// All stacks of one size.
pub(crate) struct Class {
    shape: Shape,
    /// Idle stacks that may hold memory, the most recently used last. There is room for all.
    warm: RefCell<Vec<Slot>>,
    /// The slabs that have cold stacks; those that have nothing else are at the tail.
    open: List<Slab>,
    full: List<Slab>,
    slots: Cell<usize>,
    /// How many idle stacks are not reserved.
    available: Cell<usize>,
}

pub(crate) struct Stacks {
    guard_size: usize,
    guard_kind: Cell<GuardKind>,
    classes: RefCell<Vec<Ptr<Class>>>,
    warm_bytes: Cell<usize>,
}

impl Class {
    pub(crate) fn size(&self) -> usize {
        self.shape.stack
    }

    pub(crate) fn unreserve(&self) {
        self.available.set(self.available.get() + 1);
    }

    fn grow(&self, guard_kind: &Cell<GuardKind>) -> Result<()> {
        let wanted = self.shape.slots_per_slab(self.slots.get());
        let mut warm = self.warm.borrow_mut();
        let in_use = self.slots.get() - warm.len();
        warm.try_reserve(in_use + wanted)?;
        let slab = Slab::new(self.shape, wanted, guard_kind)
            .or_else(|_| Slab::new(self.shape, 1, guard_kind))?;
        self.open.push(slab);
        self.slots.set(self.slots.get() + slab.slots);
        self.available.set(self.available.get() + slab.slots);
        Ok(())
    }

    #[cold]
    fn take_cold(&self, guard_kind: &Cell<GuardKind>) -> Option<Slot> {
        let slab = self.open.first().expect("a reserved stack is idle");
        let slot = slab.take(guard_kind)?;
        if !slab.has_cold() {
            self.open.remove(slab);
            self.full.push(slab);
        }
        Some(slot)
    }

    /// Returns the memory of all warm stacks. It may be running on a very small one.
    #[cold]
    fn cool(&self) {
        let mut warm = self.warm.borrow_mut();
        warm.iter().for_each(|slot| slot.mark());
        for slab in warm.iter().map(|slot| slot.slab).filter(|slab| slab.has_marked()) {
            (if slab.has_cold() { &self.open } else { &self.full }).remove(slab);
            slab.give_back_marked();
            if slab.is_all_cold() { self.open.push(slab) } else { self.open.push_front(slab) }
        }
        warm.clear();
    }

    /// True if it unmapped any.
    fn unmap_beyond(&self, spare: usize) -> bool {
        let before = self.slots.get();
        while let Some(slab) = self.open.last().filter(|slab| slab.is_all_cold())
            && self.available.get() >= spare + slab.slots
        {
            self.open.remove(slab);
            self.slots.set(self.slots.get() - slab.slots);
            self.available.set(self.available.get() - slab.slots);
            // SAFETY: no fiber has or is owed one of its stacks.
            unsafe { free(slab) };
        }
        self.slots.get() < before
    }
}

impl Stacks {
    /// `guard_size`, like every stack size, is a whole number of pages.
    pub(crate) fn new(guard_size: usize, guard_kind: GuardKind) -> Self {
        Self {
            guard_size,
            guard_kind: Cell::new(guard_kind),
            classes: RefCell::default(),
            warm_bytes: Cell::new(0),
        }
    }

    pub(crate) fn class(&self, size: usize) -> Result<Ptr<Class>> {
        let mut classes = self.classes.borrow_mut();
        if let Some(&class) = classes.iter().find(|class| class.size() == size) {
            return Ok(class);
        }
        let shape = Shape::new(self.guard_size, size)?;
        classes.try_reserve(1)?;
        let class = allocate()?.write(Class {
            shape,
            warm: RefCell::default(),
            open: List::new(),
            full: List::new(),
            slots: Cell::new(0),
            available: Cell::new(0),
        });
        classes.push(class);
        Ok(class)
    }

    /// Makes sure that there is a stack for one `take`.
    #[inline]
    pub(crate) fn reserve(&self, class: &Class) -> Result<()> {
        if class.available.get() == 0 {
            self.grow(class)?;
        }
        class.available.set(class.available.get() - 1);
        Ok(())
    }

    #[cold]
    fn grow(&self, class: &Class) -> Result<()> {
        class.grow(&self.guard_kind).or_else(|_| {
            // Idle stacks of other sizes may be holding the room.
            self.cool_beyond(0);
            self.classes.borrow().iter().for_each(|other| _ = other.unmap_beyond(0));
            class.grow(&self.guard_kind)
        })
    }

    /// Takes a reserved stack. `None` if the kernel has no memory left to guard it.
    #[inline]
    pub(crate) fn take(&self, class: &Class) -> Option<Slot> {
        let Some(slot) = class.warm.borrow_mut().pop() else {
            return class.take_cold(&self.guard_kind);
        };
        self.warm_bytes.set(self.warm_bytes.get() - class.size());
        Some(slot)
    }

    /// # Safety
    /// The stack came from `take` with this class, and nothing runs on it any more.
    pub(crate) unsafe fn put(&self, class: &Class, slot: Slot) {
        class.warm.borrow_mut().push(slot);
        class.unreserve();
        self.warm_bytes.set(self.warm_bytes.get() + class.size());
        self.cool_beyond(WARM_WHILE_RUNNING);
    }

    #[inline]
    fn cool_beyond(&self, limit: usize) {
        if self.warm_bytes.get() > limit {
            self.classes.borrow().iter().for_each(|class| class.cool());
            self.warm_bytes.set(0);
        }
    }

    /// Unmaps what a burst of fibers has left behind. For when there is nothing better to do.
    pub(crate) fn tidy(&self) {
        let classes = self.classes.borrow();
        if classes.iter().filter(|class| class.unmap_beyond(SPARE_SLOTS)).count() > 0 {
            // The fibers themselves came from `malloc`, which holds on to small blocks.
            trim_heap();
        }
    }

    /// For when the scheduler stops running.
    pub(crate) fn rest(&self) {
        self.cool_beyond(WARM_AT_REST);
        self.tidy();
    }

    /// Whether `address` lies in one of these stacks or guards. It is safe in a signal handler.
    pub(crate) fn contains(&self, address: usize) -> bool {
        let Ok(classes) = self.classes.try_borrow() else { return false };
        let mut slabs = classes.iter().flat_map(|class| class.open.iter().chain(class.full.iter()));
        slabs.any(|slab| slab.contains(address))
    }
}

impl Drop for Stacks {
    fn drop(&mut self) {
        for &class in self.classes.get_mut().iter() {
            while let Some(slab) = class.open.pop().or_else(|| class.full.pop()) {
                // SAFETY: the class owned the slab.
                unsafe { free(slab) };
            }
            // SAFETY: we own the class.
            unsafe { free(class) };
        }
    }
}
