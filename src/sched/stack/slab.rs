//! One mapping that holds several stacks, each above its guard:
//!
//! ```text
//! low | guard | stack 0 | guard | stack 1 | ... | high
//! ```

use core::cell::Cell;
use core::ffi::CStr;
use core::ops::Range;

use crate::ptr::{Link, Ptr};
use crate::sched::sys::process::complain;
use crate::sched::sys::{Errno, GuardKind, Mapping, Result, allocate, page_size};
use crate::wait::chained;

/// The kind that the platform and `XCO_STACK_GUARD` ask for.
pub(crate) fn guard_kind(setting: Option<&CStr>) -> Result<GuardKind> {
    match setting.map(CStr::to_bytes) {
        None if cfg!(target_os = "linux") => Ok(GuardKind::Untried),
        None | Some(b"mprotect") => Ok(GuardKind::Protection),
        Some(_) => {
            complain(c"XCO_STACK_GUARD", format_args!("must be mprotect, or not be set"));
            Err(Errno::INVAL)
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    guard: usize,
    pub(super) stack: usize,
}

impl Shape {
    pub(super) fn new(guard: usize, stack: usize) -> Result<Self> {
        guard.checked_add(stack).map(|_| Self { guard, stack }).ok_or(Errno::NOMEM)
    }

    pub(super) fn stride(self) -> usize {
        self.guard + self.stack
    }

    /// As many as are wanted, up to the width of the bit set.
    pub(super) fn slots_per_slab(self, wanted: usize) -> usize {
        const LARGEST: usize = 32 << 20;
        wanted.min(u64::BITS as usize).min(LARGEST / self.stride()).max(1)
    }
}

pub(crate) struct Slab {
    memory: Mapping,
    shape: Shape,
    pub(super) slots: usize,
    /// A bit for each stack that is idle and holds no memory.
    cold: Cell<u64>,
    /// A bit for each that is about to be.
    marked: Cell<u64>,
    /// How many stacks, from the first on, have their guards.
    guarded: Cell<usize>,
    next: Link<Slab>,
    prev: Link<Slab>,
}

chained!(Slab);

/// One stack of a slab.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(super) slab: Ptr<Slab>,
    index: usize,
}

impl Slot {
    pub(crate) fn base(self) -> *mut u8 {
        self.slab.memory.start().wrapping_add(self.offset())
    }

    /// How much of the stack to use. If every top lay at the end of a page, all would compete for
    /// the same few cache sets, so large stacks give up a little, each a different amount.
    pub(crate) fn usable(self) -> usize {
        let size = self.slab.shape.stack;
        if size < 64 << 10 { size } else { size - self.index % 16 * 128 }
    }

    fn offset(self) -> usize {
        self.index * self.slab.shape.stride() + self.slab.shape.guard
    }

    /// The addresses of the guard and the stack together.
    pub(crate) fn extent(self) -> Range<usize> {
        let base = self.base().addr();
        base - self.slab.shape.guard..base + self.slab.shape.stack
    }

    pub(crate) fn guard(self) -> Range<usize> {
        self.extent().start..self.base().addr()
    }

    /// Gives back the whole pages below `stack_pointer`, if that lies in this stack.
    ///
    /// # Safety
    /// Nothing runs on the stack, and it holds nothing below `stack_pointer`.
    pub(crate) unsafe fn give_back_below(self, stack_pointer: *mut u8) {
        let depth = stack_pointer.addr().wrapping_sub(self.base().addr());
        if depth < self.slab.shape.stack {
            // SAFETY: the caller's contract.
            unsafe { self.slab.memory.discard(self.offset(), depth - depth % page_size()) };
        }
    }

    pub(super) fn mark(self) {
        self.slab.marked.set(self.slab.marked.get() | 1 << self.index);
    }
}

fn bits(count: usize) -> u64 {
    u64::MAX >> (u64::BITS as usize - count)
}

impl Slab {
    pub(super) fn new(shape: Shape, slots: usize, kind: &Cell<GuardKind>) -> Result<Ptr<Self>> {
        let memory = Mapping::new(slots * shape.stride())?;
        let (cold, guarded) = (Cell::new(bits(slots)), Cell::new(0));
        let (next, prev) = (Cell::new(None), Cell::new(None));
        let contents =
            Self { memory, shape, slots, cold, marked: Cell::new(0), guarded, next, prev };
        // Protection runs into the limit on mappings, which a spawn must report. A marker needs
        // only the page table that the stack's first use would need too, so it can wait until then.
        while contents.guarded.get() < slots && kind.get() != GuardKind::Marker {
            contents.guard_next(kind).map_err(|_| Errno::NOMEM)?;
        }
        Ok(allocate()?.write(contents))
    }

    fn guard_next(&self, kind: &Cell<GuardKind>) -> Result<()> {
        let index = self.guarded.get();
        // SAFETY: that stack has never been used.
        unsafe { self.memory.guard(index * self.shape.stride(), self.shape.guard, kind)? };
        self.guarded.set(index + 1);
        Ok(())
    }

    pub(super) fn has_cold(&self) -> bool {
        self.cold.get() != 0
    }

    pub(super) fn is_all_cold(&self) -> bool {
        self.cold.get() == bits(self.slots)
    }

    pub(super) fn has_marked(&self) -> bool {
        self.marked.get() != 0
    }

    /// Makes the marked stacks cold, with one call for each run of neighbours if guards survive it.
    pub(super) fn give_back_marked(&self) {
        let Shape { guard, .. } = self.shape;
        let mut marked = self.marked.take();
        self.cold.set(self.cold.get() | marked);
        while marked != 0 {
            let first = marked.trailing_zeros() as usize;
            let run = (marked >> first).trailing_ones() as usize;
            let count = if Mapping::DISCARD_KEEPS_GUARDS { run } else { 1 };
            let (start, length) = (first * self.shape.stride(), count * self.shape.stride());
            // SAFETY: only idle stacks are marked.
            unsafe { self.memory.discard(start + guard, length - guard) };
            marked &= !(bits(count) << first);
        }
    }
}

impl Ptr<Slab> {
    /// The slab has a cold stack.
    pub(super) fn take(self, kind: &Cell<GuardKind>) -> Option<Slot> {
        let index = self.cold.get().trailing_zeros();
        if index as usize == self.guarded.get() {
            self.guard_next(kind).ok()?;
        }
        self.cold.set(self.cold.get() & !(1 << index));
        Some(Slot { slab: self, index: index as usize })
    }
}
