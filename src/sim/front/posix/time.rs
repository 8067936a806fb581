//! Clocks and sleeps.

use core::ffi::{c_int, c_long};
use core::ptr::null_mut;

use libc::{CLOCK_REALTIME, clockid_t, time_t, timespec, timeval};

use super::define::{OrErrno, as_code};
use crate::hook::times::{Time, limit_of, seconds_left, tell_time_left};
use crate::sched::sys::Result;
use crate::sim::kernel::{Process, store};
use crate::sim::model::clock::{MICROSECOND, MILLISECOND, SECOND};
use crate::sim::model::fail_if;

/// C's `TIME_UTC`.
const TIME_UTC: c_int = 1;
const CPU_TIME: clockid_t = libc::CLOCK_PROCESS_CPUTIME_ID;

/// C's `struct timeb`: seconds, milliseconds, and two fields for the time zone.
#[repr(C)]
pub struct Timeb(time_t, u16, [i16; 2]);

simulated! {
    fn clock_gettime(clock: clockid_t, out: *mut timespec) -> c_int {
        |process| store(out, Time::from_nanoseconds(process.clock_gettime(clock)?))
    }
    fn gettimeofday(out: *mut timeval, zone: *mut [c_int; 2]) -> c_int {
        |process| {
            let _ = store(out, Time::from_nanoseconds(process.clock_gettime(CLOCK_REALTIME)?));
            store(zone, [0; 2]).or(Ok(()))
        }
    }
    fn time(out: *mut time_t) -> time_t {
        |process| {
            let seconds = process.clock_gettime(CLOCK_REALTIME)? / SECOND;
            let _ = store(out, seconds as time_t);
            Ok(seconds)
        }
    }
    fn timespec_get(out: *mut timespec, base: c_int) -> c_int {
        if base == TIME_UTC, |process| {
            let now = process.clock_gettime(CLOCK_REALTIME)?;
            store(out, Time::from_nanoseconds(now)).map(|()| base)
        }
    }
    fn ftime(out: *mut Timeb) -> c_int {
        |process| {
            let now = process.clock_gettime(CLOCK_REALTIME)?;
            store(out, Timeb((now / SECOND) as time_t, (now % SECOND / MILLISECOND) as u16, [0; 2]))
        }
    }
    fn clock() -> c_long { |process| Ok(process.clock_gettime(CPU_TIME)? / MICROSECOND) }
    fn times(out: *mut libc::tms) -> c_long {
        |process| {
            const TICK: u64 = SECOND / 100;
            let ticks = process.clock_gettime(CPU_TIME)? / TICK;
            let _ = store(out, libc::tms { tms_utime: ticks as c_long, ..core::mem::zeroed() });
            Ok(process.host.monotonic() / TICK)
        }
    }
    fn getrusage(_who: c_int, out: *mut libc::rusage) -> c_int {
        |process| {
            let ru_utime = Time::from_nanoseconds(process.clock_gettime(CPU_TIME)?);
            store(out, libc::rusage { ru_utime, ..core::mem::zeroed() })
        }
    }
}

refused! {
    clock_settime, settimeofday: (clock, time) -> c_int;
    timer_create, setitimer: (clock, event, out) -> c_int;
    timerfd_create: (clock, flags) -> c_int;
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn sleep(seconds) {
            |process| {
                let (left, error) = seconds_left(process.nanosleep(u64::from(seconds) * SECOND));
                Ok(OrErrno(left, error))
            }
        }
        fn usleep(microseconds) {
            |process| tell_time_left(process.nanosleep(u64::from(microseconds) * 1000), null_mut())
        }
        fn nanosleep(time, left) {
            |process| {
                fail_if(time.is_null(), libc::EFAULT)?;
                tell_time_left(process.nanosleep(limit_of(time)?), left)
            }
        }
        fn clock_nanosleep(clock, flags, time, left) {
            |process| as_code(process.read_clock(clock).and_then(|_| {
                fail_if(time.is_null(), libc::EFAULT)?;
                let is_absolute = flags & libc::TIMER_ABSTIME != 0;
                let slept = process.clock_nanosleep(clock, is_absolute, limit_of(time)?);
                tell_time_left(slept, if is_absolute { null_mut() } else { left }).map(drop)
            }))
        }
        fn sched_yield() {
            |process| {
                process.yield_now();
                Ok(())
            }
        }
    }
}

/// `Process::deadline_on`, for a time that may be null.
///
/// # Safety
/// As for `limit_of`.
pub unsafe fn deadline_on(
    process: &Process,
    clock: clockid_t,
    time: *const timespec,
) -> Result<u64> {
    // SAFETY: the caller's contract.
    process.deadline_on(clock, unsafe { limit_of(time) }?)
}
