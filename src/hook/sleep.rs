//! Sleeping and yielding, on the scheduler's clock.

use core::ffi::{c_int, c_uint};
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};

use libc::{clockid_t, timespec};

use super::call::Call;
use super::errno::check;
use super::handlers::OnSignal;
use super::times::{SECOND, Slept, Time, seconds_left, tell_time_left};
use super::{define, paused};

hooks! {
    fn sleep(seconds: c_uint) -> c_uint {
        on_fiber |call| seconds_left(sleep_for(call, u64::from(seconds) * SECOND))
    }
    fn usleep(microseconds: c_uint) -> c_int {
        on_fiber |call| tell_time_left(sleep_for(call, u64::from(microseconds) * 1000), null_mut())
    }
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
        on_fiber |call| match time.as_ref().and_then(Time::nanoseconds) {
            Some(duration) => tell_time_left(sleep_for(call, duration), left),
            None => check(real::nanosleep(time, left)),
        }
    }
    fn clock_nanosleep(
        clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec,
    ) -> c_int {
        on_fiber |call| {
            let is_absolute = flags & libc::TIMER_ABSTIME != 0;
            let left_out = if is_absolute { null_mut() } else { left };
            let code = match time.as_ref().and_then(|time| duration_on(clock, time, is_absolute)) {
                Some(time) => {
                    tell_time_left(sleep_for(call, time), left_out).unwrap_or_else(|e| e.0)
                }
                None => real::clock_nanosleep(clock, flags, time, left),
            };
            (code, None)
        }
    }
    fn sched_yield() -> c_int {
        always yield_thread_or_fiber()
    }

    // libc's versions of these reach the kernel without passing a hook.
    fn thrd_sleep(time: *const timespec, left: *mut timespec) -> c_int {
        forward match clock_nanosleep(libc::CLOCK_REALTIME, 0, time, left) {
            0 => 0,
            libc::EINTR => -1,
            _ => -2,
        }
    }
    fn thrd_yield() -> () { forward _ = sched_yield() }
}

fn sleep_for(call: Call, duration: u64) -> Slept {
    if duration == 0 {
        call.yield_now();
        return Ok(());
    }
    let deadline = call.deadline(duration);
    call.sleep_until(deadline, OnSignal::Fails).map_err(|error| (error, call.time_until(deadline)))
}

/// `None` for a time that is not valid, or a clock that does not follow the time of day's pace.
pub(super) fn duration_on(clock: clockid_t, time: &timespec, is_absolute: bool) -> Option<u64> {
    use libc::{CLOCK_BOOTTIME, CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_TAI};
    if !matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC | CLOCK_BOOTTIME | CLOCK_TAI) {
        return None;
    }
    // SAFETY: all zeros is a valid `timespec`.
    let mut start: timespec = unsafe { zeroed() };
    if is_absolute {
        // SAFETY: it is writable.
        unsafe { libc::clock_gettime(clock, &mut start) };
    }
    Some(time.nanoseconds()?.saturating_sub(start.nanoseconds()?))
}

thread_local_word! {
    static YIELDS;
    fn yields;
}

fn yield_thread_or_fiber() -> c_int {
    match Call::begin("sched_yield") {
        Some(call) => call.run(|call| {
            call.yield_now();
            (0, None)
        }),
        // SAFETY: the word is this thread's, and `sched_yield` has no preconditions.
        None => unsafe {
            yields().write_volatile(yields().read_volatile().wrapping_add(1));
            real::sched_yield()
        },
    }
}

/// Whether a call of `sched_yield`, as the loader binds it for the rest of the process, comes here.
/// Comparing addresses would not do, since a sanitizer stands in front and forwards to the hook.
pub(super) fn trial_call_arrives() -> bool {
    // SAFETY: the handle is closed once, the function has this signature, and the word is this
    // thread's.
    unsafe {
        let program = libc::dlopen(null(), libc::RTLD_LAZY);
        if program.is_null() {
            return false;
        }
        let function: Option<extern "C" fn() -> c_int> =
            transmute(define::look_up(program, c"sched_yield"));
        libc::dlclose(program);
        let before = yields().read_volatile();
        paused(|| function.map(|function| function()));
        yields().read_volatile() != before
    }
}
