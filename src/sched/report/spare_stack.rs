//! A stack for the overflow report. The handler may be running on a signal stack of the program's,
//! which is often too small for reading debug information, or even for formatting a line.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::coro::Coro;
use crate::sched::sys::signal::SignalSet;

const SIZE: usize = 256 << 10;

/// It takes no memory until it is used, and needs no system call that could fail by then.
#[repr(align(16))]
struct Stack(UnsafeCell<[u8; SIZE]>);

// SAFETY: only the thread that sets `IS_TAKEN` uses it.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; SIZE]));
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Calls `last(argument)`, which ends the process. If another thread has got here first, this waits
/// for that one to end it.
pub(super) fn finish_on<T: Copy>(last: fn(T) -> !, argument: T) -> ! {
    while IS_TAKEN.swap(true, Relaxed) {
        core::hint::spin_loop();
    }
    let mut body = || {
        // The kernel now takes the signal stack for free, and would put a handler over our frames.
        SignalSet::all().block();
        last(argument)
    };
    // SAFETY: the stack is ours alone, and `body` does not return.
    unsafe { Coro::leave_for(STACK.0.get().add(1).cast(), &mut body) }
}
