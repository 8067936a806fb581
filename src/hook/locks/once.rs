//! `pthread_once`. The fiber that runs the initialiser holds a lock, and others wait for that.

use core::ffi::c_int;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use libc::pthread_once_t;

use super::clean_up::Head;
use super::{begin_waiting, int_at, may_be_awaited, sleep_regardless};
use crate::hook::errno;
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{self, Attempt, Caller, FOREVER, Subject, waiters};

pub(crate) type Initialiser = Option<unsafe extern "C" fn()>;

hooks! {
    fn pthread_once(once: *mut pthread_once_t, initialiser: Initialiser) -> c_int {
        always match int_at(once, 0) {
            DONE => real::pthread_once(once, initialiser),
            _ => run(once, initialiser),
        }
    }
    // A `once_flag` is a `pthread_once_t`.
    fn call_once(once: *mut pthread_once_t, initialiser: Initialiser) -> () {
        forward _ = pthread_once(once, initialiser)
    }
}

// glibc's states. The other bits of the second count forks.
const DONE: c_int = 2;
const IS_RUNNING: c_int = 1;
/// ThreadSanitizer has its own `pthread_once`, in which any later state means that it is running.
const DONE_IN_TSAN: c_int = 1;

/// # Safety
/// `once` is alive.
unsafe fn is_running(once: *mut pthread_once_t) -> bool {
    static TRIAL: AtomicI32 = AtomicI32::new(0);
    extern "C" fn do_nothing() {}
    // SAFETY: the caller's contract, and a `pthread_once_t` is an int that starts as 0.
    unsafe {
        let state = int_at(once, 0);
        if state != 0 && crate::tools::present() {
            real::pthread_once(TRIAL.as_ptr(), Some(do_nothing));
            if TRIAL.load(Relaxed) == DONE_IN_TSAN {
                return state != DONE_IN_TSAN;
            }
        }
        state & IS_RUNNING != 0
    }
}

/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn run(once: *mut pthread_once_t, initialiser: Initialiser) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        if is_running(once) {
            errno::keeping(|| wait(once, initialiser));
        }
        let Some(caller) = Caller::current() else {
            let code = real::pthread_once(once, initialiser);
            wake(once.addr());
            return code;
        };
        caller.hold(once.addr());
        let (chain, outer) = (Head::current(), caller.state().once.get());
        let mut frame = Frame { once: once.addr(), initialiser, chain, outer };
        caller.state().once.set(Some(crate::ptr::Ptr::from_raw(&raw mut frame)));
        initialise(once)
    }
}

/// A fiber's call of `pthread_once` that has not returned.
pub(in crate::hook) struct Frame {
    once: usize,
    initialiser: Initialiser,
    /// The thread's clean-up handlers, before libc added its own for this call.
    chain: Head,
    outer: Option<crate::ptr::Ptr<Frame>>,
}

/// `std::call_once` allows the initialiser to throw, and the next caller then runs its own.
///
/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn initialise(once: *mut pthread_once_t) -> c_int {
    unsafe extern "C" fn start() {
        let Some(frame) = Caller::current().and_then(|it| it.state().once.get()) else { return };
        // SAFETY: no fiber leaves an entry on the chain while another runs, and the program gave
        // the initialiser.
        unsafe {
            frame.chain.restore();
            frame.initialiser.inspect(|initialiser| initialiser());
        }
    }
    fn finish() {
        let Some(caller) = Caller::current() else { return };
        let Some(frame) = caller.state().once.take() else { return };
        caller.state().once.set(frame.outer);
        caller.let_go(frame.once);
        wake(frame.once);
    }
    on_unwind!(finish);
    // SAFETY: the caller's contract.
    let code = unsafe { real::pthread_once(once, Some(start)) };
    finish();
    core::hint::black_box(code)
}

fn wake(key: usize) {
    if may_be_awaited(key) {
        waiters::wake_first(key);
    }
}

/// Returns once no initialiser is running, unless the thread is to block for that.
///
/// # Safety
/// `once` is alive.
unsafe fn wait(once: *mut pthread_once_t, initialiser: Initialiser) {
    let subject = Subject::new("the initialiser of", once);
    let Some(call) = begin_waiting("pthread_once") else {
        return scheduler::stop_if_holder_is_parked(subject);
    };
    let saved = super::call_once::Saved::new(initialiser);
    // SAFETY: the caller's contract.
    unsafe {
        let attempt = |_: &waiters::Line, _| {
            if is_running(once) { Attempt::Failed } else { Attempt::TakenAndMore }
        };
        // No hook sees an exception end the initialiser of a plain thread.
        let is_elsewhere = !scheduler::has_parked_holder(once.addr());
        let sleep = sleep_regardless(call, FOREVER, OnSignal::GoesOn, || is_elsewhere);
        let _ = call.caller.in_line(subject, |place| place.acquire(attempt, sleep));
        if int_at(once, 0) == 0 {
            saved.restore();
        }
    }
}
