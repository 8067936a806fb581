//! Condition variables. Fibers wait in the table, and everybody else in libc. A signal wakes one of
//! each, which the spurious wake-ups of POSIX allow.

use core::ffi::c_int;
use core::mem::{transmute, zeroed};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use libc::{clockid_t, pthread_cond_t, pthread_mutex_t, timespec};

use super::mutex::Mutex;
use super::{Until, as_c11, begin_waiting, int_at, sleep_regardless};
use crate::hook::call::{Call, as_code};
use crate::hook::errno::{Errno, Result};
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{Subject, signal};

hooks! {
    fn pthread_cond_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) -> c_int {
        always wait(condition, mutex, || Until::FOREVER, || {
            real::pthread_cond_wait(condition, mutex)
        })
    }
    fn pthread_cond_timedwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, time: *const timespec,
    ) -> c_int {
        always wait(condition, mutex, || Until { clock: clock_of(condition), time }, || {
            real::pthread_cond_timedwait(condition, mutex, time)
        })
    }
    fn pthread_cond_clockwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, clock: clockid_t,
        time: *const timespec,
    ) -> c_int {
        always wait(condition, mutex, || Until { clock, time }, || {
            real::pthread_cond_clockwait(condition, mutex, clock, time)
        })
    }
    // libc comes first, since a fiber that is woken may destroy the condition.
    fn pthread_cond_signal(condition: *mut pthread_cond_t) -> c_int {
        always (real::pthread_cond_signal(condition), signal(condition.addr(), 1)).0
    }
    fn pthread_cond_broadcast(condition: *mut pthread_cond_t) -> c_int {
        always (real::pthread_cond_broadcast(condition), signal(condition.addr(), usize::MAX)).0
    }

    // A `cnd_t` is a pthread condition variable.
    fn cnd_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) -> c_int {
        forward as_c11(pthread_cond_wait(condition, mutex))
    }
    fn cnd_timedwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, time: *const timespec,
    ) -> c_int {
        forward as_c11(pthread_cond_timedwait(condition, mutex, time))
    }
    fn cnd_signal(condition: *mut pthread_cond_t) -> c_int {
        forward as_c11(pthread_cond_signal(condition))
    }
    fn cnd_broadcast(condition: *mut pthread_cond_t) -> c_int {
        forward as_c11(pthread_cond_broadcast(condition))
    }
}

/// How long a fiber waits at a time on a condition that is shared between processes.
const SHARED_PAUSE: u64 = 5_000_000;

// The bits of the attributes.
const IS_SHARED: c_int = 1;
const IS_MONOTONIC: c_int = 2;

/// The bits that `pthread_cond_init` has set.
///
/// # Safety
/// The condition is alive.
unsafe fn attributes_of(condition: *mut pthread_cond_t) -> c_int {
    static OFFSET: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the caller's contract. The sample is made by libc, and is plain integers.
    unsafe {
        // glibc has moved the field, so it is found in a sample.
        if OFFSET.load(Relaxed) == 0 {
            let (mut attributes, mut sample) = (zeroed(), zeroed());
            libc::pthread_condattr_init(&mut attributes);
            libc::pthread_condattr_setclock(&mut attributes, libc::CLOCK_MONOTONIC);
            libc::pthread_cond_init(&mut sample, &attributes);
            let words = transmute::<pthread_cond_t, [c_int; 12]>(sample);
            OFFSET.store(4 * words.iter().position(|&it| it == IS_MONOTONIC).unwrap_or(0), Relaxed);
        }
        int_at(condition, OFFSET.load(Relaxed))
    }
}

/// # Safety
/// The condition is alive.
pub(crate) unsafe fn clock_of(condition: *mut pthread_cond_t) -> clockid_t {
    // SAFETY: the caller's contract.
    let is_monotonic = unsafe { attributes_of(condition) } & IS_MONOTONIC != 0;
    if is_monotonic { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME }
}

/// # Safety
/// As for `pthread_cond_clockwait`.
unsafe fn wait(
    condition: *mut pthread_cond_t,
    mutex: *mut pthread_mutex_t,
    until: impl FnOnce() -> Until,
    block_thread: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        let mutex = Mutex::new(mutex);
        let Some(call) = begin_waiting("pthread_cond_wait") else {
            return mutex.lend_to_libc(block_thread);
        };
        let is_shared = attributes_of(condition) & IS_SHARED != 0;
        let subject = Subject::new("condition", condition);
        call.run(|call| {
            let deadline = until().deadline(call);
            as_code(deadline.and_then(|it| wait_in_line(call, subject, is_shared, mutex, it)))
        })
    }
}

fn wait_in_line(
    call: Call,
    condition: Subject,
    is_shared: bool,
    mutex: Mutex,
    deadline: u64,
) -> Result<()> {
    // Another process's signal is not seen, so such a wait ends spuriously after a while.
    let end = if is_shared { call.deadline(SHARED_PAUSE).min(deadline) } else { deadline };
    let (mut unlocked, mut sleep) = (None, sleep_regardless(call, end, OnSignal::GoesOn, || false));
    let waited = call.caller.in_line(condition, |place| {
        place.wait(
            |_| true,
            |place| {
                (*unlocked.get_or_insert_with(|| Errno::unless_zero(mutex.unlock())))?;
                sleep(place)
            },
        )
    });
    unlocked.transpose()?;
    // The time may have passed before the wait began, and afterwards the fiber holds a lock.
    if waited.is_err() {
        call.be_fair();
    }
    Errno::unless_zero(mutex.lock())?;
    if end < deadline { Ok(()) } else { waited }
}
