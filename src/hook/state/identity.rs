//! `pthread_self`, and the calls that take its result.
//!
//! A fiber's `pthread_t` is no address. It has a bit that no address has, the place of its thread
//! in a table, and a number that no other fiber has. So it can be used after the fiber has ended.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use libc::{pthread_attr_t, pthread_t};

use crate::hook::errno::as_c11;
use crate::hook::scheduler::Caller;

/// The other arguments are only passed on, so each is declared as one word.
macro_rules! identity_hooks {
    (on_real_thread: $($name:ident)*; $($others:tt)*) => {
        hooks! {
            $(fn $name(thread: pthread_t, second: usize, third: usize) -> c_int {
                always on_real(thread, |it| real::$name(it, second, third))
            })*
            $($others)*
        }
    };
}

identity_hooks! {
    on_real_thread: pthread_cancel pthread_kill pthread_sigqueue pthread_getname_np
        pthread_setname_np pthread_getcpuclockid pthread_getaffinity_np pthread_setaffinity_np
        pthread_getschedparam pthread_setschedparam pthread_setschedprio;

    fn pthread_self() -> pthread_t { always own_identity() }
    fn pthread_detach(thread: pthread_t) -> c_int {
        always if has_gone(thread) { 0 } else { real::pthread_detach(real_thread(thread)) }
    }
    fn pthread_gettid_np(thread: pthread_t) -> libc::pid_t {
        always if has_gone(thread) { -1 } else { real::pthread_gettid_np(real_thread(thread)) }
    }
    fn pthread_getattr_np(thread: pthread_t, attributes: *mut pthread_attr_t) -> c_int {
        always match on_real(thread, |it| real::pthread_getattr_np(it, attributes)) {
            0 if thread == own_identity() => describe_stack(attributes),
            code => code,
        }
    }
    fn thrd_current() -> pthread_t { forward pthread_self() }
    fn thrd_detach(thread: pthread_t) -> c_int { forward as_c11(pthread_detach(thread)) }
}

const IS_FIBER: pthread_t = 1 << 62;
/// The bit that the threads of a simulation have.
pub(crate) const IS_SIMULATED: pthread_t = 1 << 61;
const PLACE_SHIFT: u32 = 48;
/// Some libraries keep flags in the low bits, which are 0 in a thread's.
const NUMBER_SHIFT: u32 = 6;

/// The threads whose fibers have asked. libc uses a `pthread_t` again once its thread has ended.
static THREADS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; _];
static LAST_NUMBER: AtomicU64 = AtomicU64::new(0);

/// Whether it is a thread of a simulation, which a library may still name when the run is over.
pub(in crate::hook) fn has_gone(thread: pthread_t) -> bool {
    thread & (IS_FIBER | IS_SIMULATED) == IS_SIMULATED
}

fn on_real(thread: pthread_t, call: impl FnOnce(pthread_t) -> c_int) -> c_int {
    if has_gone(thread) { libc::ESRCH } else { call(real_thread(thread)) }
}

pub(in crate::hook) fn real_thread(thread: pthread_t) -> pthread_t {
    match thread & IS_FIBER {
        0 => thread,
        _ => THREADS[(thread >> PLACE_SHIFT) as usize % THREADS.len()].load(Relaxed),
    }
}

#[inline(always)]
fn own_identity() -> pthread_t {
    match Caller::current().map(|caller| (caller, caller.state().identity.get())) {
        Some((_, identity @ 1..)) => identity,
        Some((caller, _)) if caller.has_own_thread_state() => make_identity(caller),
        // SAFETY: no preconditions.
        _ => unsafe { real::pthread_self() },
    }
}

#[cold]
fn make_identity(caller: Caller) -> pthread_t {
    // SAFETY: no preconditions.
    let thread = unsafe { real::pthread_self() };
    let start = thread.wrapping_mul(0x9E37_79B9_7F4A_7C15) as usize >> 50;
    let is_claimed = |&place: &usize| {
        THREADS[place]
            .compare_exchange(0, thread, Relaxed, Relaxed)
            .err()
            .is_none_or(|it| it == thread)
    };
    let Some(place) = (start..THREADS.len()).chain(0..start).find(is_claimed) else {
        misuse!("pthread_self", "fibers have run on more than 16384 threads");
    };
    let number = (LAST_NUMBER.fetch_add(1, Relaxed) + 1) << NUMBER_SHIFT;
    let identity = IS_FIBER | (place as pthread_t) << PLACE_SHIFT | (number % (1 << PLACE_SHIFT));
    caller.state().identity.set(identity);
    identity
}

/// Interpreters and garbage collectors ask where their stack is.
///
/// # Safety
/// The attributes are initialised.
unsafe fn describe_stack(attributes: *mut pthread_attr_t) -> c_int {
    let caller = Caller::current().filter(|caller| caller.sched_state().is_enabled.get());
    if let Some((start, length)) = caller.and_then(Caller::stack) {
        // SAFETY: the caller's contract. It fails only for a stack smaller than any thread's.
        unsafe { libc::pthread_attr_setstack(attributes, start.cast::<c_void>(), length) };
    }
    0
}
