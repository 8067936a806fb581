//! The library's allocator. It is the system's, with two exceptions that reports need: the reader
//! of symbols is abandoned when memory runs out, and a thread that has crashed can do without
//! `malloc`. The simulator may also keep its blocks apart from the program's.

use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::alloc::{GlobalAlloc, Layout, System};

use super::spare_stack::SpareStack;
use super::symbols::abandon_reader;
use crate::sched::seam;
use crate::sched::sys::signal::SignalSet;
use crate::sched::sys::{MILLISECOND, Mapping, inspect, monotonic, thread};

/// How long a handler waits for another thread, which may be stuck or may have crashed too.
pub(crate) const PATIENCE: u64 = 2000 * MILLISECOND;

/// The thread that is in `rescue`, or 0.
static RESCUER: AtomicU64 = AtomicU64::new(0);

/// Calls `body` from a signal handler, on a large stack and one thread at a time. The heap may be
/// corrupt or locked, so each allocation gets a mapping of its own. It does nothing if the
/// rescue before does not end, or is itself what has crashed.
///
/// # Safety
/// `body` frees all that it allocates, and neither frees nor grows anything else.
pub(crate) unsafe fn rescue(body: impl FnMut()) {
    static STACK: SpareStack = SpareStack::new();
    let (mask, end) = (SignalSet::all().block(), monotonic() + PATIENCE);
    while RESCUER.compare_exchange(0, inspect::thread_id(), Acquire, Relaxed).is_err() {
        if is_rescuing() || monotonic() > end {
            return mask.set_as_mask();
        }
        thread::yield_now();
    }
    // SAFETY: the stack is the rescuer's.
    unsafe { STACK.run(body) };
    RESCUER.store(0, Release);
    mask.set_as_mask();
}

#[inline(always)]
fn is_rescuing() -> bool {
    #[cold]
    #[inline(never)]
    fn is_this_thread() -> bool {
        RESCUER.load(Relaxed) == inspect::thread_id()
    }
    RESCUER.load(Relaxed) != 0 && is_this_thread()
}

#[cold]
#[inline(never)]
fn map(size: usize) -> *mut u8 {
    Mapping::new(size).map_or(null_mut(), Mapping::into_raw)
}

/// # Safety
/// The memory came from `map`, with this size.
#[cold]
#[inline(never)]
unsafe fn unmap(memory: *mut u8, size: usize) {
    // SAFETY: the caller's contract.
    drop(unsafe { Mapping::from_raw(memory, size) });
}

#[inline(always)]
fn checked(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        abandon_reader();
    }
    memory
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: a block goes back where it came from, by the contract of `rescue`. No type of ours needs
// more alignment than a page has. In the reader of symbols, a call that fails never returns, as if
// it had blocked for ever. That is no unwinding, and no frame of the reader is resumed or dropped.
unsafe impl GlobalAlloc for Allocator {
    /// # Safety
    /// As `GlobalAlloc` says.
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_rescuing() {
            return map(layout.size());
        }
        // SAFETY: the caller's contract.
        seam::allocate_apart(layout).unwrap_or_else(|| checked(unsafe { System.alloc(layout) }))
    }

    /// # Safety
    /// As `GlobalAlloc` says.
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract.
        unsafe {
            if !is_rescuing() && !seam::is_apart(memory) {
                return checked(System.realloc(memory, layout, size));
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(memory, size.min(layout.size()));
                self.dealloc(memory, layout);
            }
            new
        }
    }

    /// # Safety
    /// As `GlobalAlloc` says.
    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe {
            if is_rescuing() {
                unmap(memory, layout.size());
            } else if seam::is_apart(memory) {
                seam::free_apart(memory, layout);
            } else {
                System.dealloc(memory, layout);
            }
        }
    }
}
