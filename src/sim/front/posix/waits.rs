//! Condition variables, semaphores and barriers.

use core::ffi::c_int;
use core::ptr::null;

use libc::{CLOCK_REALTIME, clockid_t, pthread_cond_t, pthread_mutex_t, sem_t, timespec};

use super::define::as_code;
use super::locks::Lock;
use super::time::until_on;
use crate::hook::locks::{Barrier, clock_of};
use crate::hook::real;
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::{ANY, Process, Purpose, Until};

diverted! {
    fn pthread_cond_wait(condition, mutex) {
        |process| as_code(wait(process, condition, mutex, CLOCK_REALTIME, null()))
    }
    fn pthread_cond_timedwait(condition, mutex, time) {
        |process| as_code(wait(process, condition, mutex, clock_of(condition), time))
    }
    fn pthread_cond_clockwait(condition, mutex, clock, time) {
        |process| as_code(wait(process, condition, mutex, clock, time))
    }
    fn pthread_cond_signal(condition) {
        |process| between_others(process, || Ok(process.host.world.wake_any_at(condition.addr())))
    }
    fn pthread_cond_broadcast(condition) {
        |process| between_others(process, || {
            Ok(_ = process.host.world.wake_at(condition.addr(), usize::MAX, ANY))
        })
    }

    fn sem_wait(semaphore) { |process| take_permit(process, semaphore, CLOCK_REALTIME, null()) }
    fn sem_timedwait(semaphore, time) {
        |process| take_permit(process, semaphore, CLOCK_REALTIME, time)
    }
    fn sem_clockwait(semaphore, clock, time) {
        |process| take_permit(process, semaphore, clock, time)
    }
    fn sem_trywait(semaphore) {
        |process| {
            process.synchronise();
            check(real::sem_trywait(semaphore))
        }
    }
    fn sem_post(semaphore) {
        |process| between_others(process, || {
            check(real::sem_post(semaphore))?;
            Ok(process.host.world.wake_any_at(semaphore.addr()))
        })
    }

    fn pthread_barrier_wait(barrier) {
        |process| Ok(meet(process, barrier).unwrap_or_else(|error| error.0))
    }
}

mod looking {
    use super::*;

    simulated! {
        fn sem_getvalue(semaphore: *mut sem_t, out: *mut c_int) -> c_int {
            |process| {
                process.synchronise();
                check(real::sem_getvalue(semaphore, out))
            }
        }
    }
}

/// Other threads may run both before a wake and after it.
fn between_others(process: &Process, wake: impl FnOnce() -> Result<()>) -> Result<()> {
    process.synchronise();
    wake().map(|()| process.synchronise())
}

/// # Safety
/// As for `pthread_cond_clockwait`, but the time may be null.
unsafe fn wait(
    process: &Process,
    condition: *mut pthread_cond_t,
    mutex: *mut pthread_mutex_t,
    clock: clockid_t,
    time: *const timespec,
) -> Result<()> {
    // SAFETY: the caller's contract.
    let (until, mutex) = (unsafe { until_on(clock, time) }?, Lock::Mutex(mutex));
    // A signal that is sent without the mutex may come just too early.
    process.synchronise();
    process.test_cancel()?;
    // Nobody else runs between the release and the wait.
    mutex.release(process)?;
    let result =
        process.wait_at("pthread_cond_wait", (condition.addr(), Purpose::Condition), until);
    // SAFETY: the time is null.
    unsafe { mutex.take(process, clock, null()) }.and(result)
}

/// # Safety
/// As for `sem_clockwait`, but the time may be null.
unsafe fn take_permit(
    process: &Process,
    semaphore: *mut sem_t,
    clock: clockid_t,
    time: *const timespec,
) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        let until = until_on(clock, time)?;
        process.synchronise();
        process.test_cancel()?;
        while real::sem_trywait(semaphore) != 0 {
            process.wait_at("sem_wait", (semaphore.addr(), Purpose::Semaphore), until)?;
        }
    }
    Ok(())
}

/// Nobody looks at the barrier once the round is complete, so anybody may then destroy it.
///
/// # Safety
/// The barrier is initialised.
unsafe fn meet(process: &Process, barrier: *mut Barrier) -> Result<c_int> {
    process.synchronise();
    // SAFETY: the caller's contract.
    let size = unsafe { barrier.as_ref() }.map(|it| it.size).filter(|&size| size > 0);
    let (world, address) = (&process.host.world, barrier.addr());
    if world.waiters_at(address) + 1 < size.ok_or(Errno::INVAL)? as usize {
        let line = (address, Purpose::Barrier);
        return process.wait_at("pthread_barrier_wait", line, Until::FOREVER).map(|()| 0);
    }
    world.wake_at(address, usize::MAX, ANY);
    process.synchronise();
    Ok(libc::PTHREAD_BARRIER_SERIAL_THREAD)
}
