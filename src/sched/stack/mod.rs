//! Guarded stacks, and the pool that reuses them.
//!
//! A spawn only reserves a stack, which makes sure that one is mapped. The fiber takes the most
//! recently used one when it first runs, so fibers that finish without blocking share a page.
//!
//! An idle stack is *warm* while it may hold memory, and *cold* once that has gone back to the
//! system. Stacks are mapped several at a time, as a *slab*, which can be unmapped when all of its
//! stacks are cold. All stacks of one size are a *class*.
//!
//! The warm stacks have a limit, so the memory of a burst goes back as its fibers end. If stacks
//! that the limit has cooled are soon wanted again, the crowd is a recurring one, and the limit
//! rises to hold it. Tidying cools the stacks that have gone unused, and lowers the limit again.
//! It also trims a crowd's stacks, so that they do not keep the pages of some earlier, deeper work.

mod class;
mod classes;
#[cfg(target_os = "linux")]
pub(crate) mod frames;
mod slab;
mod trim;

use core::cell::Cell;

pub(crate) use self::class::Class;
use self::classes::Classes;
use self::slab::Shape;
pub(crate) use self::slab::{Slot, guard_kind};
use super::seam;
use super::sys::{GuardKind, Result, process};
use crate::ptr::Ptr;

/// The lowest limit on the sum of the sizes of the warm stacks.
const LOWEST_LIMIT: usize = 64 << 20;
/// What tidying leaves of them, although they are unused.
const WARM_WHEN_TIDY: usize = 16 << 20;

/// The address space that tidying leaves to idle stacks of the default size, and to those of all
/// other sizes together. It costs only page tables, unless the process has a limit on it.
const SPARE: usize = 256 << 20;
const SPARE_UNDER_A_LIMIT: usize = 8 << 20;

/// With more classes than this, mapping stacks for one first retires others that are not in use.
const MANY_CLASSES: usize = 32;

pub(crate) struct Stacks {
    warm_bytes: Cell<usize>,
    warm_limit: Cell<usize>,
    /// The sizes of the stacks that are warm or in use, which taking a warm one does not change.
    live_bytes: Cell<usize>,
    guard_size: usize,
    guard_kind: Cell<GuardKind>,
    classes: Classes,
    /// While tidying: how much idle address space the classes already passed have kept.
    kept: Cell<usize>,
    /// While tidying: whether every warm stack counts as unused.
    is_thorough: Cell<bool>,
    /// Whether the system has refused a mapping since `forget_shortage`.
    is_short: Cell<bool>,
}

impl Stacks {
    /// `guard_size`, like every stack size, is a whole number of pages.
    pub(crate) fn new(guard_size: usize, guard_kind: GuardKind) -> Self {
        if let Some(stacks) = seam::spare_stacks() {
            return stacks;
        }
        Self {
            warm_bytes: Cell::new(0),
            warm_limit: Cell::new(LOWEST_LIMIT),
            live_bytes: Cell::new(0),
            guard_size,
            guard_kind: Cell::new(guard_kind),
            classes: Classes::default(),
            kept: Cell::new(0),
            is_thorough: Cell::new(false),
            is_short: Cell::new(false),
        }
    }

    /// The first class that is asked for is the default one, and lasts as long as the pool. Any
    /// other lasts while one of its stacks is reserved or in use, so call `reserve` next.
    pub(crate) fn class(&self, size: usize) -> Result<Ptr<Class>> {
        self.classes.find(size).map_or_else(|| self.add_class(size), Ok)
    }

    #[cold]
    fn add_class(&self, size: usize) -> Result<Ptr<Class>> {
        let is_default = self.classes.count() == 0;
        self.classes.add(Class::new(Shape::new(self.guard_size, size)?, is_default))
    }

    /// Makes sure that there is a stack for one `take`.
    #[inline]
    pub(crate) fn reserve(&self, class: &Class) -> Result<()> {
        if !class.has_available() {
            self.grow(class)?;
        }
        class.reserve();
        Ok(())
    }

    #[cold]
    fn grow(&self, class: &Class) -> Result<()> {
        let others = |other: &Ptr<Class>| other.size() != class.size();
        if self.classes.count() > MANY_CLASSES {
            // Tries to empty two classes each time, so that their number falls as new ones come.
            let candidates = (0..2).filter_map(|_| self.classes.next_in_turn()).filter(others);
            candidates.filter(|other| other.is_small_and_unused()).for_each(|one| self.empty(one));
        }
        class.grow(&self.guard_kind).or_else(|_| {
            // Idle stacks of other sizes may be holding the room.
            self.is_short.set(true);
            self.classes.iter().filter(others).for_each(|other| self.empty(other));
            class.grow(&self.guard_kind)
        })
    }

    /// Takes a reserved stack. `None` if the kernel has no memory left to guard it.
    #[inline]
    pub(crate) fn take(&self, class: &Class) -> Option<Slot> {
        let Some(slot) = class.take_warm() else { return self.take_cold(class) };
        self.warm_bytes.set(self.warm_bytes.get() - class.size());
        Some(slot)
    }

    #[cold]
    fn take_cold(&self, class: &Class) -> Option<Slot> {
        let slot = class.take_cold(&self.guard_kind)?;
        self.live_bytes.set(self.live_bytes.get() + class.size());
        if let Some(evicted) = class.evicted.get().checked_sub(1) {
            class.evicted.set(evicted);
            self.warm_limit.set(self.warm_limit.get().saturating_add(class.size()));
        }
        Some(slot)
    }

    /// # Safety
    /// The stack came from `take` with this class, and nothing runs on it any more.
    pub(crate) unsafe fn put(&self, class: &Class, slot: Slot) {
        // SAFETY: the caller's contract.
        unsafe { class.put(slot) };
        self.warm_bytes.set(self.warm_bytes.get() + class.size());
        if self.warm_bytes.get() > self.warm_limit.get() {
            self.limit_warmth(class);
        }
    }

    /// The classes give up stacks in turn, so that one which is no longer used cannot keep all the
    /// warm ones. If that is not enough, the class that has just got one back can make up the rest.
    #[cold]
    fn limit_warmth(&self, last_put: &Class) {
        let evict = |class: &Class| class.evicted.update(|it| it + self.cool(class, usize::MAX));
        self.classes.next_in_turn().inspect(|class| evict(class));
        if self.warm_bytes.get() > self.warm_limit.get() {
            evict(last_put);
        }
    }

    /// As `Class::cool`.
    fn cool(&self, class: &Class, most: usize) -> usize {
        let cooled = class.cool(most);
        self.warm_bytes.set(self.warm_bytes.get() - cooled * class.size());
        self.live_bytes.set(self.live_bytes.get() - cooled * class.size());
        cooled
    }

    /// Cools some of the `unused` stacks for good. False if there are none.
    fn cool_unused(&self, class: &Class, unused: usize) -> bool {
        let bytes = self.cool(class, unused) * class.size();
        self.warm_limit.set(self.warm_limit.get().saturating_sub(bytes).max(LOWEST_LIMIT));
        bytes > 0
    }

    /// One step towards having at most `spare` idle bytes mapped. False if none is left to take.
    fn shrink(&self, class: &Class, spare: usize, unused: usize) -> bool {
        // A single warm stack keeps its whole slab mapped.
        class.idle_bytes() > spare && (class.unmap_one() || self.cool_unused(class, unused))
    }

    /// Unmaps all that the class does not need, and retires it if that is everything.
    fn empty(&self, class: Ptr<Class>) {
        while self.shrink(&class, 0, usize::MAX) {}
        self.classes.retire_if_empty(class);
    }

    pub(crate) fn warm_bytes(&self) -> usize {
        self.warm_bytes.get()
    }

    /// The sizes of the stacks that are in use.
    pub(crate) fn taken_bytes(&self) -> usize {
        self.live_bytes.get() - self.warm_bytes.get()
    }

    /// Whether more is warm than the lowest limit allows.
    pub(crate) fn holds_a_crowd(&self) -> bool {
        self.warm_bytes.get() > LOWEST_LIMIT
    }

    /// Cools stacks until no crowd is held.
    pub(crate) fn dismiss_crowd(&self) {
        for class in self.classes.iter() {
            while self.holds_a_crowd() && self.cool_unused(&class, usize::MAX) {}
        }
    }

    pub(crate) fn cool_all(&self) {
        self.classes.iter().for_each(|class| while self.cool_unused(&class, usize::MAX) {});
    }

    pub(crate) fn is_short(&self) -> bool {
        self.is_short.get()
    }

    pub(crate) fn forget_shortage(&self) {
        self.is_short.set(false);
    }

    /// Starts a walk through the classes, which `tidy_step` carries out. Unless it is thorough, it
    /// spares the stacks that have been needed since the last.
    pub(crate) fn begin_tidying(&self, is_thorough: bool) {
        self.is_thorough.set(is_thorough);
        self.classes.begin_walk();
        self.kept.set(0);
    }

    /// Gives back a bounded part of what a burst of fibers has left. False once the walk is over.
    pub(crate) fn tidy_step(&self) -> bool {
        let Some(class) = self.classes.walk_position() else { return false };
        let kept = if class.is_default { 0 } else { self.kept.get() };
        let is_limited = kept + class.idle_bytes() > SPARE_UNDER_A_LIMIT
            && (self.is_short() || process::has_address_space_limit());
        let spare = if is_limited { SPARE_UNDER_A_LIMIT } else { SPARE };
        let unused = if self.is_thorough.get() { usize::MAX } else { class.unused() };
        if self.shrink(&class, spare.saturating_sub(kept), unused)
            || (self.warm_bytes.get() > WARM_WHEN_TIDY && self.cool_unused(&class, unused))
            || (self.holds_a_crowd() && class.trim_some())
        {
            return true;
        }
        if !class.is_default {
            self.kept.set(kept + class.idle_bytes());
        }
        class.begin_period();
        self.classes.walk_on();
        self.classes.retire_if_empty(class);
        true
    }
}
