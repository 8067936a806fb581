//! Condition variables, semaphores and barriers.

use core::ffi::c_int;
use core::ptr::null;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, clockid_t, sem_t, timespec};

use super::define::as_code;
use super::locks::{MUTEX, release, take};
use super::time::deadline_on;
use crate::hook::locks::Barrier;
use crate::hook::real;
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::Process;
use crate::sim::model::clock::FOREVER;

diverted! {
    fn pthread_cond_wait(condition, mutex) {
        |process| as_code(wait(process, condition.addr(), mutex.addr(), CLOCK_REALTIME, null()))
    }
    fn pthread_cond_timedwait(condition, mutex, until) {
        |process| as_code(wait(process, condition.addr(), mutex.addr(), clock_of(until), until))
    }
    fn pthread_cond_clockwait(condition, mutex, on, until) {
        |process| as_code(wait(process, condition.addr(), mutex.addr(), on, until))
    }
    fn pthread_cond_signal(condition) {
        |process| {
            let world = &process.host.world;
            world.locks.signal_condition(condition.addr(), Some(&world.random));
            Ok(())
        }
    }
    fn pthread_cond_broadcast(condition) {
        |process| {
            process.host.world.locks.signal_condition(condition.addr(), None);
            Ok(())
        }
    }

    fn sem_wait(semaphore) { |process| take_permit(process, semaphore, FOREVER) }
    fn sem_timedwait(semaphore, until) {
        |process| take_permit(process, semaphore, deadline_on(process, CLOCK_REALTIME, until)?)
    }
    fn sem_clockwait(semaphore, on, until) {
        |process| take_permit(process, semaphore, deadline_on(process, on, until)?)
    }
    fn sem_post(semaphore) {
        |process| {
            check(real::sem_post(semaphore))?;
            process.host.world.locks.signal_condition(semaphore.addr(), None);
            Ok(())
        }
    }

    fn pthread_barrier_wait(barrier) {
        |process| Ok(meet(process, barrier).unwrap_or_else(|error| error.0))
    }
}

mod destroying {
    use super::*;

    simulated! {
        fn pthread_barrier_destroy(_barrier: *mut Barrier) -> c_int { |_| Ok(0) }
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

/// # Safety
/// As for `pthread_cond_clockwait`, but `until` may be null.
unsafe fn wait(
    process: &Process,
    condition: usize,
    mutex: usize,
    clock: clockid_t,
    until: *const timespec,
) -> Result<()> {
    // SAFETY: the caller's contract. Nobody else runs between the release and the sleep.
    unsafe {
        let deadline = deadline_on(process, clock, until)?;
        release(process, &MUTEX, mutex)?;
        let result = process.wait_at("pthread_cond_wait", condition, deadline);
        take(process, &MUTEX, mutex, clock, null()).and(result)
    }
}

/// # Safety
/// The semaphore is initialised.
unsafe fn take_permit(process: &Process, semaphore: *mut sem_t, deadline: u64) -> Result<()> {
    let errno = crate::hook::errno::get();
    // SAFETY: the caller's contract.
    while unsafe { real::sem_trywait(semaphore) } != 0 {
        process.wait_at("sem_wait", semaphore.addr(), deadline)?;
    }
    crate::hook::errno::set(errno);
    Ok(())
}

/// # Safety
/// The barrier is initialised.
unsafe fn meet(process: &Process, barrier: *mut Barrier) -> Result<c_int> {
    // SAFETY: the caller's contract. Once woken, a waiter no longer looks at the barrier, which the
    // last to arrive may have destroyed.
    let state = unsafe { barrier.as_mut() }.filter(|it| it.size > 0).ok_or(Errno::INVAL)?;
    state.arrived += 1;
    if state.arrived - state.round_start < state.size {
        return process.wait_at("pthread_barrier_wait", barrier.addr(), FOREVER).map(|()| 0);
    }
    state.arrived = state.round_start;
    process.host.world.locks.signal_condition(barrier.addr(), None);
    Ok(libc::PTHREAD_BARRIER_SERIAL_THREAD)
}
