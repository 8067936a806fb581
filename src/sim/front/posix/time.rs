//! Clocks, sleeps and timers.

use core::ffi::{c_int, c_long, c_uint, c_void};
use core::ptr::null_mut;

use libc::{CLOCK_MONOTONIC, CLOCK_REALTIME, clockid_t, sigevent, time_t, timespec};

use super::define::{OrErrno, as_code};
use crate::hook::times::{Time, seconds_left, tell_time_left};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Notice, Process, Setting, Start, Until, default_stack_size, store};
use crate::sim::model::clock::{MICROSECOND, MILLISECOND, SECOND};

/// C's `TIME_UTC`.
const TIME_UTC: c_int = 1;

/// C's `struct timeb`: seconds, milliseconds, and two fields for the time zone.
#[repr(C)]
pub struct Timeb(time_t, u16, [i16; 2]);

forwarded! {
    clock_gettime(clock, out) -> c_int;
    clock_getres(clock, out) -> c_int;
    gettimeofday(out, zone) -> c_int, also __gettimeofday;
    time(out) -> i64;
    times(out) -> i64;
    adjtimex(state) -> c_int, also ntp_adjtime __adjtimex;
    clock_adjtime(clock, state) -> c_int;
    alarm(seconds) -> u32;
    getitimer(which, out) -> c_int;
    setitimer(which, new, old) -> c_int;
    timer_gettime(id, out) -> c_int;
    timer_settime(id, flags, new, old) -> c_int;
    timer_getoverrun(id) -> c_int;
    timer_delete(id) -> c_int;
    timerfd_create(clock, flags) -> c_int;
    timerfd_gettime(fd, out) -> c_int;
    timerfd_settime(fd, flags, new, old) -> c_int;
}

simulated! {
    fn timespec_get(out: *mut timespec, base: c_int) -> c_int {
        if base == TIME_UTC, |it| system_call!(it, clock_gettime(CLOCK_REALTIME, out)).map(|_| base)
    }
    fn ftime(out: *mut Timeb) -> c_int {
        |process| {
            let now = process.clock_gettime(CLOCK_REALTIME)?;
            store(out, Timeb((now / SECOND) as time_t, (now % SECOND / MILLISECOND) as u16, [0; 2]))
        }
    }
    // The time, two estimates of its error, and the offset of TAI.
    fn ntp_gettime(out: *mut (libc::timeval, [c_long; 3])) -> c_int, also ntp_gettimex {
        |it| store(out, (Time::from_nanoseconds(it.clock_gettime(CLOCK_REALTIME)?), [0; 3]))
    }
    fn clock() -> c_long { |it| Ok(it.clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID)? / MICROSECOND) }
    fn clock_getcpuclockid(pid: c_int, out: *mut clockid_t) -> c_int {
        |process| as_code(process.check_own(pid).and_then(|()| store(out, !pid << 3 | 2)))
    }
    fn ualarm(value: c_uint, interval: c_uint) -> c_uint {
        |process| {
            let [value, interval] = [value, interval].map(|time| u64::from(time) * MICROSECOND);
            let old = process.setitimer(libc::ITIMER_REAL, Some(Setting { value, interval }))?;
            Ok((old.value / MICROSECOND) as c_uint)
        }
    }
    fn timer_create(clock: clockid_t, event: *const sigevent, out: *mut usize) -> c_int {
        |process| {
            let mut id: c_int = 0;
            match event.as_ref().filter(|event| event.sigev_notify == libc::SIGEV_THREAD) {
                Some(event) => id = process.timer_create(clock, on_new_thread(event))?,
                None => _ = system_call!(process, timer_create(clock, event, &raw mut id))?,
            }
            store(out, id as usize)
        }
    }
}

refused! {
    clock_settime, settimeofday, adjtime: (first, second) -> c_int;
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
        fn nanosleep(time, left) { |process| system_call!(process, nanosleep(time, left)) }
        fn clock_nanosleep(clock, flags, time, left) {
            |it| as_code(system_call!(it, clock_nanosleep(clock, flags, time, left)).map(drop))
        }
        fn sched_yield() { |process| system_call!(process, sched_yield()) }
    }
}

/// What `SIGEV_THREAD` asks for.
///
/// # Safety
/// The event is of that kind.
unsafe fn on_new_thread(event: &sigevent) -> Notice {
    // SAFETY: the function lies where the id of a thread would. That it returns nothing does not
    // matter to a thread that nobody joins.
    let start = unsafe { (&raw const event.sigev_notify_thread_id).cast::<Start>().read() };
    let argument: *mut c_void = event.sigev_value.sival_ptr;
    let call = move |it: &Process| {
        // SAFETY: the program has given the function for this argument.
        _ = unsafe { it.create_pthread((start, argument), default_stack_size(), true) }
    };
    Notice::Call(Box::new(call))
}

/// The end of a pthread function's wait, for a time that may be null or before 1970.
///
/// # Safety
/// The time is null or readable.
pub unsafe fn until_on(clock: clockid_t, time: *const timespec) -> Result<Until> {
    // SAFETY: the caller's contract.
    let Some(&time) = (unsafe { time.as_ref() }) else { return Ok(Until::FOREVER) };
    let time = timespec { tv_sec: time.tv_sec.max(0), ..time }.nanoseconds().ok_or(Errno::INVAL)?;
    match clock {
        CLOCK_REALTIME => Ok(Until::Calendar(time)),
        CLOCK_MONOTONIC => Ok(Until::Monotonic(time)),
        _ => Err(Errno::INVAL),
    }
}
