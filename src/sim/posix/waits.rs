//! Condition variables, semaphores and barriers.

use core::ffi::c_int;
use core::ptr::null;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, clockid_t, sem_t, timespec};
use libc::{pthread_cond_t, pthread_mutex_t};

use super::as_code;
use super::locks::{MUTEX, release, take};
use super::time::deadline_on;
use crate::hook::locks::Barrier;
use crate::hook::real;
use crate::sched::sys::check;
use crate::sim::clock::FOREVER;
use crate::sim::define::fail_if;
use crate::sim::wait::{Wait, Woken};
use crate::sim::{Errno, Process, Result};

diverted! {
    fn pthread_cond_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) -> c_int {
        |process| as_code(wait(process, condition.addr(), mutex.addr(), CLOCK_REALTIME, null()))
    }
    fn pthread_cond_timedwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, until: *const timespec,
    ) -> c_int {
        |process| as_code(wait(process, condition.addr(), mutex.addr(), clock_of(until), until))
    }
    fn pthread_cond_clockwait(
        condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t, on: clockid_t,
        until: *const timespec,
    ) -> c_int {
        |process| as_code(wait(process, condition.addr(), mutex.addr(), on, until))
    }
    fn pthread_cond_signal(condition: *mut pthread_cond_t) -> c_int {
        |process| {
            let world = process.host.world;
            world.locks.signal_condition(condition.addr(), Some(&world.random));
            Ok(())
        }
    }
    fn pthread_cond_broadcast(condition: *mut pthread_cond_t) -> c_int {
        |process| {
            process.host.world.locks.signal_condition(condition.addr(), None);
            Ok(())
        }
    }

    fn sem_wait(semaphore: *mut sem_t) -> c_int {
        |process| take_permit(process, semaphore, FOREVER)
    }
    fn sem_timedwait(semaphore: *mut sem_t, until: *const timespec) -> c_int {
        |process| take_permit(process, semaphore, deadline_on(process, CLOCK_REALTIME, until)?)
    }
    fn sem_clockwait(semaphore: *mut sem_t, on: clockid_t, until: *const timespec) -> c_int {
        |process| take_permit(process, semaphore, deadline_on(process, on, until)?)
    }
    fn sem_post(semaphore: *mut sem_t) -> c_int {
        |process| {
            check(real::sem_post(semaphore))?;
            process.host.world.locks.signal_condition(semaphore.addr(), None);
            Ok(())
        }
    }

    fn pthread_barrier_wait(barrier: *mut Barrier) -> c_int {
        |process| Ok(meet(process, barrier).unwrap_or_else(|error| error.0))
    }
}

mod destroying {
    use super::*;

    simulated! {
        fn pthread_barrier_destroy(_barrier: *mut Barrier) -> c_int {
            |_| Ok(0)
        }
    }
}

/// libc does not say which clock a condition variable uses, but the time does: the calendar is
/// beyond a billion seconds, and the monotonic clock starts near 0.
///
/// # Safety
/// `time` is null or readable.
unsafe fn clock_of(time: *const timespec) -> clockid_t {
    // SAFETY: the caller's contract.
    let is_date = unsafe { time.as_ref() }.is_some_and(|time| time.tv_sec >= 1_000_000_000);
    if is_date { CLOCK_REALTIME } else { CLOCK_MONOTONIC }
}

fn sleep_at(
    process: &'static Process,
    call: &'static str,
    address: usize,
    deadline: u64,
) -> Result<()> {
    let enlist = |ticket| process.host.world.locks.await_condition(address, ticket);
    fail_if(
        process.sleep(Wait::Firm(call), deadline, enlist)? == Woken::AtDeadline,
        libc::ETIMEDOUT,
    )
}

/// # Safety
/// As for `pthread_cond_clockwait`, but `until` may be null.
unsafe fn wait(
    process: &'static Process,
    condition: usize,
    mutex: usize,
    clock: clockid_t,
    until: *const timespec,
) -> Result<()> {
    // SAFETY: the caller's contract. Nobody else runs between the release and the sleep.
    unsafe {
        let deadline = deadline_on(process, clock, until)?;
        release(process, &MUTEX, mutex)?;
        let result = sleep_at(process, "pthread_cond_wait", condition, deadline);
        take(process, &MUTEX, mutex, clock, null()).and(result)
    }
}

/// # Safety
/// The semaphore is initialised.
unsafe fn take_permit(
    process: &'static Process,
    semaphore: *mut sem_t,
    deadline: u64,
) -> Result<()> {
    let errno = crate::hook::errno::get();
    // SAFETY: the caller's contract.
    while unsafe { real::sem_trywait(semaphore) } != 0 {
        sleep_at(process, "sem_wait", semaphore.addr(), deadline)?;
    }
    crate::hook::errno::set(errno);
    Ok(())
}

/// # Safety
/// The barrier is initialised.
unsafe fn meet(process: &'static Process, barrier: *mut Barrier) -> Result<c_int> {
    // SAFETY: the caller's contract. Once woken, a waiter no longer looks at the barrier, which the
    // last to arrive may have destroyed.
    let state = unsafe { barrier.as_mut() }.filter(|it| it.size > 0).ok_or(Errno::INVAL)?;
    state.arrived += 1;
    if state.arrived - state.round_start < state.size {
        return sleep_at(process, "pthread_barrier_wait", barrier.addr(), FOREVER).map(|()| 0);
    }
    state.arrived = state.round_start;
    process.host.world.locks.signal_condition(barrier.addr(), None);
    Ok(libc::PTHREAD_BARRIER_SERIAL_THREAD)
}
