//! Initialisers that run once. A second fiber that came to one in progress would wait for its own
//! thread, so they count as locks.

use core::ffi::{c_int, c_void};
use core::hint::black_box;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::scheduler::Caller;
use super::{FiberState, locks};

type Initialiser = Option<unsafe extern "C" fn()>;

hooks! {
    fn pthread_once(once: *mut libc::pthread_once_t, initialiser: Initialiser) -> c_int {
        always match Caller::current() {
            Some(caller) => run_once(caller, &|| real::pthread_once(once, initialiser)),
            None => real::pthread_once(once, initialiser),
        }
    }
    fn call_once(once: *mut c_void, initialiser: Initialiser) -> () {
        always match Caller::current() {
            Some(caller) => _ = run_once(caller, &|| (real::call_once(once, initialiser), 0).1),
            None => real::call_once(once, initialiser),
        }
    }

    // The compiler calls these around the initialiser of a C++ static.
    fn __cxa_guard_acquire(guard: *mut Guard) -> c_int {
        always {
            let must_initialise =
                if has_runtime() { real::__cxa_guard_acquire(guard) } else { (*guard).acquire() };
            if must_initialise != 0 {
                locks::count_taken();
            }
            must_initialise
        }
    }
    fn __cxa_guard_release(guard: *mut Guard) -> () {
        always {
            locks::count_released();
            if has_runtime() { real::__cxa_guard_release(guard) } else { (*guard).finish(true) }
        }
    }
    fn __cxa_guard_abort(guard: *mut Guard) -> () {
        always {
            locks::count_released();
            if has_runtime() { real::__cxa_guard_abort(guard) } else { (*guard).finish(false) }
        }
    }
}

/// An exception can pass through this frame, as `std::call_once` allows, and then none of our code
/// runs. So a count would go wrong; instead this leaves a mark that `is_running` can verify.
#[inline(never)]
fn run_once(caller: Caller, call: &dyn Fn() -> c_int) -> c_int {
    let mark = &caller.state().once_frame;
    let outer = mark.get();
    mark.set(outer.max(black_box(&raw const outer).addr()));
    let code = call();
    mark.set(outer);
    code
}

/// Whether the running fiber, whose state this is, is inside `pthread_once` or `call_once`.
#[inline]
pub(super) fn is_running(state: &FiberState) -> bool {
    state.once_frame.get() != 0 && is_still_on_stack(state)
}

/// If the unwinder cannot get as far as the mark, the frame is taken to be there.
#[cold]
fn is_still_on_stack(state: &FiberState) -> bool {
    let (mark, mut is_gone) = (state.once_frame.get(), false);
    let visit = |frame: &backtrace::Frame| {
        if frame.symbol_address().addr() == (run_once as *const ()).addr() {
            return false;
        }
        is_gone = frame.sp().addr() > mark;
        !is_gone
    };
    // SAFETY: the system's unwinder needs no lock.
    unsafe { backtrace::trace_unsynchronized(visit) };
    if is_gone {
        state.once_frame.set(0);
    }
    !is_gone
}

/// Whether a C++ runtime comes after us in the loader's order. None does if it is linked
/// statically, or was loaded for a plug-in alone. The answer must never change, since a guard has
/// to be released by the code that acquired it.
fn has_runtime() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let is_found = real::pointers::__cxa_guard_acquire::find();
        let _ = ANSWER.compare_exchange(UNKNOWN, is_found.into(), Relaxed, Relaxed);
    }
    ANSWER.load(Relaxed) != 0
}

/// The first bytes of a static's guard variable, for a process with no runtime to forward to. The
/// C++ ABI fixes the first, which the compiler's own code reads.
#[repr(C)]
pub(crate) struct Guard {
    is_done: AtomicU8,
    is_running: AtomicU8,
}

impl Guard {
    /// 1 if the caller is to run the initialiser.
    fn acquire(&self) -> c_int {
        while self.is_running.swap(1, Acquire) != 0 {
            // SAFETY: no preconditions.
            unsafe { super::real::usleep(100) };
        }
        let is_done = self.is_done.load(Acquire) != 0;
        if is_done {
            self.is_running.store(0, Release);
        }
        (!is_done).into()
    }

    fn finish(&self, is_done: bool) {
        self.is_done.store(is_done.into(), Release);
        self.is_running.store(0, Release);
    }
}
