//! Semaphores.

use core::ffi::c_int;

use libc::{clockid_t, sem_t, timespec};

use super::{Until, begin_waiting, count_lock, int_at, may_be_awaited, sleep_regardless};
use crate::hook::call::{Call, count_failed_try};
use crate::hook::errno::{self, Result};
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{Attempt, Caller, Subject, waiters};

hooks! {
    fn sem_wait(semaphore: *mut sem_t) -> c_int {
        always wait(semaphore, Until::FOREVER, || real::sem_wait(semaphore))
    }
    fn sem_timedwait(semaphore: *mut sem_t, time: *const timespec) -> c_int {
        always wait(semaphore, Until::calendar(time), || real::sem_timedwait(semaphore, time))
    }
    fn sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, time: *const timespec) -> c_int {
        always wait(semaphore, Until { clock, time }, || {
            real::sem_clockwait(semaphore, clock, time)
        })
    }
    fn sem_trywait(semaphore: *mut sem_t) -> c_int {
        always {
            Caller::current().inspect(|&it| count_lock(it));
            let result = real::sem_trywait(semaphore);
            if result != 0 {
                count_failed_try();
            }
            result
        }
    }
    fn sem_post(semaphore: *mut sem_t) -> c_int {
        always {
            let result = real::sem_post(semaphore);
            if may_be_awaited(semaphore.addr()) {
                waiters::with_line_from_anywhere(semaphore.addr(), |line| line.wake_first());
            }
            result
        }
    }
}

// Where the fields lie.
const VALUE: usize = 0;
const IS_SHARED: usize = 8;

/// # Safety
/// As for `sem_clockwait`.
#[inline(always)]
unsafe fn wait(semaphore: *mut sem_t, until: Until, block_thread: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        let attempt = || errno::keeping(|| real::sem_trywait(semaphore)) == 0;
        if Caller::current().inspect(|&it| count_lock(it)).is_none() {
            block_thread()
        } else if !waiters::may_be_starving(semaphore.addr()) && attempt() {
            0
        } else if let Some(call) = begin_waiting("sem_wait") {
            call.run(|call| wait_in_line(call, semaphore, until).map(|()| 0))
        } else {
            block_thread()
        }
    }
}

/// # Safety
/// As for `sem_clockwait`.
unsafe fn wait_in_line(call: Call, semaphore: *mut sem_t, until: Until) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        let (deadline, is_shared) = (until.deadline(call)?, int_at(semaphore, IS_SHARED) != 0);
        let sleep =
            sleep_regardless(call, deadline, OnSignal::for_deadline(deadline), || is_shared);
        let attempt = |_: &waiters::Line, _| match real::sem_trywait(semaphore) {
            0 if int_at(semaphore, VALUE) > 0 => Attempt::TakenAndMore,
            0 => Attempt::Taken,
            _ => Attempt::Failed,
        };
        let subject = Subject::new("semaphore", semaphore);
        call.caller.in_line(subject, |place| place.acquire(attempt, sleep))?;
    }
    // The permit may serve as a lock.
    call.keep_the_thread();
    Ok(())
}
