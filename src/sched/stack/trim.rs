//! Giving back the pages below the frames of a suspended coroutine.
//!
//! What lies below a stack pointer is not always dead. With `makecontext` or `sigaltstack`, the
//! code that stopped may be running on an array in one of the coroutine's own frames, and the
//! frames of whoever switched to it lie below that array. So pages go back only if the unwind
//! tables lead from the stack pointer upwards, call by call, to the top of the stack.

use super::Slot;
use crate::coro::Coro;
use crate::ptr::Ptr;
use crate::sched::sys::{inspect, page_size};

/// Whether the calls that are open at `context` fill the stack from there to `top`.
///
/// # Safety
/// That part of the stack is readable.
#[cfg(target_os = "linux")]
unsafe fn is_one_chain(context: *mut u8, top: usize) -> bool {
    use super::frames::Frame;
    let words = context.addr()..=top.saturating_sub(size_of::<usize>());
    // SAFETY: the caller's contract.
    let word_at = |address| unsafe { context.with_addr(address).cast::<usize>().read_unaligned() };
    let read = |address| words.contains(&address).then(|| word_at(address));
    let first = Frame::of_context(context.addr(), read);
    let outermost = core::iter::successors(first, |frame| frame.caller(read).ok()).last();
    outermost.is_some_and(|frame| frame.stack_pointer == top)
}

/// Only Linux's tables can be read, so elsewhere it is never known.
///
/// # Safety
/// As on Linux.
#[cfg(not(target_os = "linux"))]
unsafe fn is_one_chain(_context: *mut u8, _top: usize) -> bool {
    false
}

impl Slot {
    /// Gives back the whole pages below the coroutine's frames, if they are known to hold nothing.
    ///
    /// # Safety
    /// The coroutine was started on this stack, and is suspended.
    pub(crate) unsafe fn trim(self, coro: Ptr<Coro>) {
        let context = coro.stack_pointer();
        let depth = context.addr().wrapping_sub(self.base().addr());
        let below = depth - depth % page_size();
        // Most fibers have never been deeper than they are now, and are spared the walk.
        if depth >= self.usable() || inspect::untouched(self.base(), below) == Ok(below) {
            return;
        }
        let top = coro.start_of_frames(self.base().addr() + self.usable());
        // SAFETY: both ends lie in this stack. Below one chain of calls, nothing is alive.
        unsafe {
            if is_one_chain(context, top) {
                self.give_back_below(context);
            }
        }
    }
}
