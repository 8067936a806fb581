//! `pthread_once`. The fiber that runs the initialiser holds a lock, and others wait for that.

use core::ffi::{CStr, c_int};

use libc::pthread_once_t;

use super::{begin_waiting, int_at, may_be_awaited, sleep_regardless};
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{self, Attempt, Caller, FOREVER, Subject, waiters};
use crate::hook::{define, errno};

type Initialiser = Option<unsafe extern "C" fn()>;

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

/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn run(once: *mut pthread_once_t, initialiser: Initialiser) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        if int_at(once, 0) & IS_RUNNING != 0 {
            errno::keeping(|| wait(once));
        }
        let Some(caller) = Caller::current() else {
            let code = real::pthread_once(once, initialiser);
            wake(once.addr());
            return code;
        };
        caller.hold(once.addr());
        let mut frame = Frame { once: once.addr(), outer: caller.state().once.get() };
        caller.state().once.set(Some(crate::ptr::Ptr::from_raw(&raw mut frame)));
        initialise(once, initialiser)
    }
}

/// A fiber's call of `pthread_once` that has not returned.
pub(in crate::hook) struct Frame {
    once: usize,
    outer: Option<crate::ptr::Ptr<Frame>>,
}

/// `std::call_once` allows the initialiser to throw, and the next caller then runs its own.
///
/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn initialise(once: *mut pthread_once_t, initialiser: Initialiser) -> c_int {
    fn finish() {
        let Some(caller) = Caller::current() else { return };
        let Some(frame) = caller.state().once.take() else { return };
        caller.state().once.set(frame.outer);
        caller.let_go(frame.once);
        wake(frame.once);
    }
    on_unwind!(finish);
    // SAFETY: the caller's contract.
    let code = unsafe { real::pthread_once(once, initialiser) };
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
unsafe fn wait(once: *mut pthread_once_t) {
    let subject = Subject::new("the initialiser of", once);
    let Some(call) = begin_waiting("pthread_once") else {
        return scheduler::stop_if_holder_is_parked(subject);
    };
    // `std::call_once` leaves its function in these, which all the fibers of the thread share.
    const VARIABLES: [&CStr; 2] = [c"_ZSt15__once_callable", c"_ZSt11__once_call"];
    let variables = VARIABLES.map(|name| define::look_up(libc::RTLD_DEFAULT, name).cast::<usize>());
    // SAFETY: the caller's contract, and each variable is this thread's pointer, or is not there.
    unsafe {
        let values = variables.map(|variable| variable.as_ref().copied());
        let attempt = |_: &waiters::Line, _| match int_at(once, 0) & IS_RUNNING {
            0 => Attempt::TakenAndMore,
            _ => Attempt::Failed,
        };
        // No hook sees an exception end the initialiser of a plain thread.
        let is_elsewhere = !scheduler::has_parked_holder(once.addr());
        let sleep = sleep_regardless(call, FOREVER, OnSignal::GoesOn, || is_elsewhere);
        let _ = call.caller.in_line(subject, |place| place.acquire(attempt, sleep));
        for (variable, value) in variables.into_iter().zip(values) {
            value.inspect(|&value| variable.write(value));
        }
    }
}
