//! Clocks and sleeps.

use core::ffi::{c_int, c_long, c_uint};

use libc::{clockid_t, time_t, timespec, timeval};

use super::as_code;
use crate::sim::clock::{FOREVER, MICROSECOND, MILLISECOND, SECOND};
use crate::sim::define::{OrErrno, fail_if, store};
use crate::sim::wait::Wait;
use crate::sim::{Errno, Process, Result};

pub(super) use crate::hook::sleep::Time;

/// C's `TIME_UTC`.
const TIME_UTC: c_int = 1;
const ABSOLUTE: c_int = libc::TIMER_ABSTIME;
const CPU_TIME: clockid_t = libc::CLOCK_PROCESS_CPUTIME_ID;

/// C's `struct timeb`: seconds, milliseconds, and two fields for the time zone.
#[repr(C)]
pub(crate) struct Timeb(time_t, u16, [i16; 2]);

simulated! {
    fn clock_gettime(clock: clockid_t, out: *mut timespec) -> c_int {
        |process| store(out, Time::from_nanoseconds(look_at(process, clock)?))
    }
    fn gettimeofday(out: *mut timeval, zone: *mut [c_int; 2]) -> c_int {
        |process| {
            let _ = store(out, Time::from_nanoseconds(look_at(process, libc::CLOCK_REALTIME)?));
            store(zone, [0; 2]).or(Ok(()))
        }
    }
    fn time(out: *mut time_t) -> time_t {
        |process| {
            let seconds = look_at(process, libc::CLOCK_REALTIME)? / SECOND;
            let _ = store(out, seconds as time_t);
            Ok(seconds)
        }
    }
    fn timespec_get(out: *mut timespec, base: c_int) -> c_int {
        if base == TIME_UTC, |process| {
            let now = look_at(process, libc::CLOCK_REALTIME)?;
            store(out, Time::from_nanoseconds(now)).map(|()| base)
        }
    }
    fn ftime(out: *mut Timeb) -> c_int {
        |process| {
            let now = look_at(process, libc::CLOCK_REALTIME)?;
            store(out, Timeb((now / SECOND) as time_t, (now % SECOND / MILLISECOND) as u16, [0; 2]))
        }
    }
    fn clock() -> c_long {
        |process| Ok(look_at(process, CPU_TIME)? / MICROSECOND)
    }
    fn times(out: *mut libc::tms) -> c_long {
        |process| {
            const TICK: u64 = SECOND / 100;
            let ticks = look_at(process, CPU_TIME)? / TICK;
            let _ = store(out, libc::tms { tms_utime: ticks as c_long, ..core::mem::zeroed() });
            Ok(process.host.monotonic() / TICK)
        }
    }
    fn getrusage(_who: c_int, out: *mut libc::rusage) -> c_int {
        |process| {
            let ru_utime = Time::from_nanoseconds(look_at(process, CPU_TIME)?);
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
        fn sleep(seconds: c_uint) -> c_uint {
            |process| {
                let deadline = process.deadline(u64::from(seconds) * SECOND);
                let error = sleep_until(process, deadline).err();
                Ok(OrErrno(process.time_until(deadline).div_ceil(SECOND) as c_uint, error))
            }
        }
        fn usleep(microseconds: c_uint) -> c_int {
            |process| sleep_until(process, process.deadline(u64::from(microseconds) * MICROSECOND))
        }
        fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
            |process| sleep_and_tell(process, time, left)
        }
        fn clock_nanosleep(
            clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec,
        ) -> c_int {
            |process| as_code(read_clock(process, clock).and_then(|_| match flags & ABSOLUTE {
                0 => sleep_and_tell(process, time, left),
                _ => sleep_until(process, deadline_on(process, clock, time)?),
            }))
        }
        fn sched_yield() -> c_int {
            |process| {
                process.yield_now();
                Ok(())
            }
        }
    }
}

fn read_clock(process: &Process, clock: clockid_t) -> Result<u64> {
    match clock {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Ok(process.host.calendar()),
        libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI => Ok(process.host.calendar()),
        // A negative number names the CPU time of some process or thread.
        ..0 | CPU_TIME | libc::CLOCK_THREAD_CPUTIME_ID => Ok(process.cpu_time.get()),
        0..=libc::CLOCK_BOOTTIME_ALARM => Ok(process.host.monotonic()),
        _ => Err(Errno::INVAL),
    }
}

/// `read_clock` for the program, which may be doing nothing else.
fn look_at(process: &'static Process, clock: clockid_t) -> Result<u64> {
    process.spend();
    read_clock(process, clock)
}

/// The nanoseconds of a time-out, which is `FOREVER` if it is null.
///
/// # Safety
/// `timeout` is null or readable.
pub(super) unsafe fn limit_of(timeout: *const impl Time) -> Result<u64> {
    // SAFETY: the caller's contract.
    unsafe { timeout.as_ref() }.map_or(Some(FOREVER), Time::nanoseconds).ok_or(Errno::INVAL)
}

/// The monotonic deadline at which `clock` shows `time`.
///
/// # Safety
/// As for `limit_of`.
pub(super) unsafe fn deadline_on(
    process: &Process,
    clock: clockid_t,
    time: *const timespec,
) -> Result<u64> {
    // SAFETY: the caller's contract.
    match unsafe { limit_of(time) }? {
        FOREVER => Ok(FOREVER),
        time => Ok(process.deadline(time.saturating_sub(read_clock(process, clock)?))),
    }
}

fn sleep_until(process: &'static Process, deadline: u64) -> Result<()> {
    process.admit()?;
    if deadline <= process.host.monotonic() {
        process.yield_now();
        return Ok(());
    }
    process.sleep_until(Wait::Call("sleep"), deadline)
}

/// # Safety
/// As for `nanosleep`.
unsafe fn sleep_and_tell(
    process: &'static Process,
    time: *const timespec,
    left: *mut timespec,
) -> Result<()> {
    fail_if(time.is_null(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    unsafe {
        let deadline = process.deadline(limit_of(time)?);
        sleep_until(process, deadline).inspect_err(|_| {
            let _ = store(left, Time::from_nanoseconds(process.time_until(deadline)));
        })
    }
}
