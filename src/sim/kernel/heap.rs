//! The simulator's own heap, which it uses while it explores or replays.
//!
//! The process of a seed is forked by an explorer that has been allocating, and a replay is not.
//! Tracing and shrinking allocate too. If any of that used `malloc`, the program's blocks would lie
//! elsewhere in a replay, and a program that depends on their addresses would run differently.

use core::cell::{Cell, UnsafeCell};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use std::alloc::Layout;

use dlmalloc::Dlmalloc;

use super::outside;
use crate::hook::real;
use crate::sched::sys::page_size;

/// It takes only addresses until it is used. Beyond it, blocks come from `malloc` after all.
const LARGEST: usize = 64 << 30;
const GROWTH: usize = 1 << 20;
/// Small blocks are kept for reuse, by sizes that are this far apart.
const STEP: usize = 16;
const SMALL_SIZES: usize = 64;

/// Where the heap's addresses start, or 0, and how many it has. They are never given back.
static START: AtomicUsize = AtomicUsize::new(0);
static SIZE: AtomicUsize = AtomicUsize::new(0);
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static HEAP: Heap = Heap {
    blocks: UnsafeCell::new(Dlmalloc::new_with_allocator(Pages(Cell::new(0)))),
    spare: [const { Cell::new(null_mut()) }; _],
};

thread_local_word! {
    /// Not 0 in the storage of the thread that has taken the heap, and in that of its pthreads.
    static HAS_HEAP;
    fn has_heap;
}

/// # Invariants
/// Only code for which `is_in_use` holds touches it, and all of that runs one at a time.
struct Heap {
    blocks: UnsafeCell<Dlmalloc<Pages>>,
    /// For each small size, the blocks that have been freed. Each starts with the next one's address.
    spare: [Cell<*mut u8>; SMALL_SIZES],
}

impl Heap {
    /// The list for a block, if it is small, and the size that it takes.
    #[inline(always)]
    fn list_for(&self, layout: Layout) -> (Option<&Cell<*mut u8>>, usize) {
        let list = self.spare.get(layout.size().div_ceil(STEP)).filter(|_| layout.align() <= STEP);
        (list, layout.size().next_multiple_of(STEP))
    }
}

// SAFETY: the invariant.
unsafe impl Sync for Heap {}

/// How many bytes have been made usable.
struct Pages(Cell<usize>);

/// # Safety
/// The range is part of the heap, and holds no block.
unsafe fn set_access(start: usize, size: usize, access: libc::c_int) -> bool {
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    // SAFETY: the caller's contract. The hooks must not see this, since they allocate.
    unsafe {
        real::syscall(libc::SYS_mmap, start, size, access as _, kind as _, usize::MAX, 0) != -1
    }
}

// SAFETY: each range that it gives out is new, usable and all zeros.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let (start, size) = (START.load(Relaxed) + self.0.get(), size.next_multiple_of(GROWTH));
        // SAFETY: the range has not been given out.
        let open = || unsafe { set_access(start, size, libc::PROT_READ | libc::PROT_WRITE) };
        if size > SIZE.load(Relaxed) - self.0.get() || !open() {
            return (null_mut(), 0, 0);
        }
        self.0.update(|used| used + size);
        (start as *mut u8, size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        null_mut()
    }

    fn free_part(&self, start: *mut u8, old: usize, new: usize) -> bool {
        let is_last = start.addr() + old == START.load(Relaxed) + self.0.get();
        // SAFETY: the allocator has no block there.
        let is_freed =
            is_last && unsafe { set_access(start.addr() + new, old - new, libc::PROT_NONE) };
        self.0.update(|used| if is_freed { used - (old - new) } else { used });
        is_freed
    }

    fn free(&self, _: *mut u8, _: usize) -> bool {
        false
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        page_size()
    }
}

#[inline(always)]
pub(super) fn is_in_use() -> bool {
    // SAFETY: the word is this thread's.
    unsafe { has_heap().read() != 0 }
}

/// For the storage of a simulated pthread.
pub(super) fn set_in_use(is_in_use: bool) {
    // SAFETY: the word is this thread's.
    unsafe { has_heap().write(is_in_use.into()) }
}

/// Runs `body` with the library's allocations on this thread going to the heap. They stay with
/// `malloc` if another thread has the heap, or under Valgrind, which has too few addresses.
pub fn with_own_heap<R>(body: impl FnOnce() -> R) -> R {
    if crate::tools::valgrind::present() || IS_TAKEN.swap(true, Acquire) {
        return body();
    }
    if START.load(Relaxed) == 0 {
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the limit is writable, and a new mapping disturbs nothing.
        outside(|| unsafe {
            libc::getrlimit(libc::RLIMIT_AS, &mut limit);
            // A program whose addresses are limited keeps most of them.
            let size = LARGEST.min(limit.rlim_cur as usize / 8 / GROWTH * GROWTH);
            let start = libc::mmap(null_mut(), size, libc::PROT_NONE, kind, -1, 0);
            if start != libc::MAP_FAILED {
                START.store(start.addr(), Relaxed);
                SIZE.store(size, Release);
            }
        });
    }
    set_in_use(START.load(Relaxed) != 0);
    let result = body();
    set_in_use(false);
    IS_TAKEN.store(false, Release);
    result
}

#[inline(always)]
pub fn allocate_apart(layout: Layout) -> Option<*mut u8> {
    #[inline(never)]
    fn allocate(layout: Layout) -> *mut u8 {
        // SAFETY: the invariant of the heap, and that of its lists.
        unsafe {
            match HEAP.list_for(layout) {
                (Some(list), _) if !list.get().is_null() => list.replace(*list.get().cast()),
                (_, size) => (*HEAP.blocks.get()).malloc(size, layout.align()),
            }
        }
    }
    is_in_use().then(|| allocate(layout)).filter(|block| !block.is_null())
}

#[inline(always)]
pub fn is_apart(block: *mut u8) -> bool {
    let size = SIZE.load(Acquire);
    block.addr().wrapping_sub(START.load(Relaxed)) < size
}

/// The few blocks that outlast `with_own_heap`, such as those of spare stacks, are not used again.
///
/// # Safety
/// The block came from `allocate_apart` with this layout.
#[inline(never)]
pub unsafe fn free_apart(block: *mut u8, layout: Layout) {
    if is_in_use() {
        // SAFETY: the caller's contract, and the invariant of the heap.
        unsafe {
            match HEAP.list_for(layout) {
                (Some(list), _) => block.cast::<*mut u8>().write(list.replace(block)),
                (None, size) => (*HEAP.blocks.get()).free(block, size, layout.align()),
            }
        }
    }
}
