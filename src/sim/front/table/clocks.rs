//! Clocks, sleeps and timers.

use core::ffi::{c_int, c_long, c_uint};
use core::mem::zeroed;
use core::ptr::null_mut;

use libc::{CLOCK_REALTIME, TIMER_ABSTIME, clockid_t, sigevent, time_t, timespec, timeval};

use crate::hook::times::{Time, limit_of, tell_time_left};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Notice, Setting, load, readable, store};
use crate::sim::model::clock::SECOND;
use crate::sim::model::fail_if;

/// An `itimerspec` or an `itimerval`: the interval, and then the value.
type Times<T> = [T; 2];

system_calls! { |process|
    fn clock_gettime(clock: clockid_t, out: *mut timespec) {
        store(out, Time::from_nanoseconds(process.clock_gettime(clock)?))
    }
    fn clock_getres(clock: clockid_t, out: *mut timespec) {
        process.read_clock(clock).map(|_| _ = store(out, Time::from_nanoseconds(1)))
    }
    fn gettimeofday(out: *mut timeval, zone: *mut [c_int; 2]) {
        let _ = store(out, Time::from_nanoseconds(process.clock_gettime(CLOCK_REALTIME)?));
        store(zone, [0; 2]).or(Ok(()))
    }
    #[cfg(target_arch = "x86_64")]
    fn time(out: *mut time_t) {
        let seconds = process.clock_gettime(CLOCK_REALTIME)? / SECOND;
        let _ = store(out, seconds as time_t);
        Ok(seconds)
    }
    fn times(out: *mut libc::tms) {
        const TICK: u64 = SECOND / 100;
        let ticks = process.clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID)? / TICK;
        let _ = store(out, libc::tms { tms_utime: ticks as c_long, ..zeroed() });
        Ok(process.host.monotonic() / TICK)
    }
    fn adjtimex(state: *mut libc::timex) { clock_adjtime(process, CLOCK_REALTIME, state) }
    fn clock_adjtime(clock: clockid_t, state: *mut libc::timex) {
        fail_if(clock != CLOCK_REALTIME, libc::EOPNOTSUPP)?;
        if ![0, libc::ADJ_OFFSET_SS_READ].contains(&load(state)?.modes) {
            return Err(process.refuse("adjusting the clock"));
        }
        let time = Time::from_nanoseconds(process.clock_gettime(CLOCK_REALTIME)?);
        store(state, libc::timex { time, tick: 10_000, precision: 1, ..zeroed() })
    }

    fn nanosleep(time: *const timespec, left: *mut timespec) {
        clock_nanosleep(process, libc::CLOCK_MONOTONIC, 0, time, left)
    }
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) {
        process.until(clock, 0)?;
        fail_if(time.is_null(), libc::EFAULT)?;
        let is_absolute = flags & TIMER_ABSTIME != 0;
        let slept = process.clock_nanosleep(clock, is_absolute, limit_of(time)?);
        tell_time_left(slept, if is_absolute { null_mut() } else { left })
    }

    #[cfg(target_arch = "x86_64")]
    fn alarm(seconds: c_uint) {
        let new = Setting { value: u64::from(seconds) * SECOND, interval: 0 };
        let left = process.setitimer(libc::ITIMER_REAL, Some(new))?.value;
        Ok(((left + SECOND / 2) / SECOND).max((left > 0).into()))
    }
    fn getitimer(which: c_int, out: *mut Times<timeval>) {
        store(out, encode(process.setitimer(which, None)?))
    }
    fn setitimer(which: c_int, new: *const Times<timeval>, old: *mut Times<timeval>) {
        let new = load(new).unwrap_or(zeroed());
        fail_if(new.iter().any(|time| time.tv_usec >= 1_000_000), libc::EINVAL)?;
        store(old, encode(process.setitimer(which, Some(decode(new)?))?)).or(Ok(()))
    }
    fn timer_create(clock: clockid_t, event: *const sigevent, out: *mut c_int) {
        store(out, process.timer_create(clock, notice_for(readable(event, (!event.is_null()).into())?.first())?)?)
    }
    fn timer_gettime(id: c_int, out: *mut Times<timespec>) {
        store(out, encode(process.timer_settime(id, 0, None)?))
    }
    fn timer_settime(
        id: c_int, flags: c_int, new: *const Times<timespec>, old: *mut Times<timespec>,
    ) {
        let new = decode(load(new).or(Err(Errno::INVAL))?)?;
        store(old, encode(process.timer_settime(id, flags, Some(new))?)).or(Ok(()))
    }
    fn timer_getoverrun(id: c_int) { process.timer_getoverrun(id) }
    fn timer_delete(id: c_int) { process.timer_delete(id) }
    fn timerfd_create(clock: clockid_t, flags: c_int) { process.timerfd_create(clock, flags) }
    fn timerfd_gettime(fd: c_int, out: *mut Times<timespec>) {
        store(out, encode(process.timerfd_settime(fd, 0, None)?))
    }
    fn timerfd_settime(
        fd: c_int, flags: c_int, new: *const Times<timespec>, old: *mut Times<timespec>,
    ) {
        let new = decode(load(new)?)?;
        store(old, encode(process.timerfd_settime(fd, flags, Some(new))?)).or(Ok(()))
    }
}

fn decode<T: Time>(times: Times<T>) -> Result<Setting> {
    let [interval, value] = times.map(|time| time.nanoseconds().ok_or(Errno::INVAL));
    Ok(Setting { value: value?, interval: interval? })
}

fn encode<T: Time>(setting: Setting) -> Times<T> {
    [setting.interval, setting.value].map(T::from_nanoseconds)
}

fn notice_for(event: Option<&sigevent>) -> Result<Notice> {
    let Some(event) = event else {
        return Ok(Notice::Signal { number: libc::SIGALRM, value: None, thread: None });
    };
    let (number, value) = (event.sigev_signo, Some(event.sigev_value.sival_ptr.addr()));
    match event.sigev_notify {
        libc::SIGEV_NONE => Ok(Notice::Nothing),
        libc::SIGEV_SIGNAL => Ok(Notice::Signal { number, value, thread: None }),
        libc::SIGEV_THREAD_ID => {
            Ok(Notice::Signal { number, value, thread: Some(event.sigev_notify_thread_id) })
        }
        _ => Err(Errno::INVAL),
    }
}
