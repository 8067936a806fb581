//! Sleeping and yielding, on the scheduler's clock.

use core::ffi::{c_int, c_uint};
use core::mem::{transmute, zeroed};
use core::ptr::null;

use libc::{clockid_t, timespec, timeval};

use super::call::Call;
use super::errno::{Errno, Result, check};
use super::handlers::OnSignal;
use super::{define, paused};

const SECOND: u64 = 1_000_000_000;

hooks! {
    fn sleep(seconds: c_uint) -> c_uint {
        on_fiber |call| match sleep_for(call, u64::from(seconds) * SECOND) {
            Ok(()) => (0, None),
            Err((Errno::INTR, left)) => ((left / SECOND) as c_uint, Some(Errno::INTR)),
            // Rounded up, since 0 would say that all went well.
            Err((error, left)) => (left.div_ceil(SECOND) as c_uint, Some(error)),
        }
    }
    fn usleep(microseconds: c_uint) -> c_int {
        on_fiber |call| sleep_for(call, u64::from(microseconds) * 1000)
            .map(|()| 0)
            .map_err(|(error, _)| error)
    }
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
        on_fiber |call| match time.as_ref().and_then(Time::nanoseconds) {
            Some(duration) => sleep_and_tell(call, duration, left.as_mut()),
            None => check(real::nanosleep(time, left)),
        }
    }
    fn clock_nanosleep(
        clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec,
    ) -> c_int {
        on_fiber |call| {
            let is_absolute = flags & libc::TIMER_ABSTIME != 0;
            let left_out = left.as_mut().filter(|_| !is_absolute);
            let code = match time.as_ref().and_then(|time| duration_on(clock, time, is_absolute)) {
                Some(duration) => sleep_and_tell(call, duration, left_out).unwrap_or_else(|e| e.0),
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

/// `timespec` and `timeval`.
pub(crate) trait Time {
    /// `None` if the kernel would refuse it. It saturates.
    fn nanoseconds(&self) -> Option<u64>;

    fn from_nanoseconds(time: u64) -> Self;
}

impl Time for timespec {
    fn nanoseconds(&self) -> Option<u64> {
        let fraction = u64::try_from(self.tv_nsec).ok().filter(|&fraction| fraction < SECOND)?;
        Some(u64::try_from(self.tv_sec).ok()?.saturating_mul(SECOND).saturating_add(fraction))
    }

    fn from_nanoseconds(time: u64) -> Self {
        Self { tv_sec: (time / SECOND) as _, tv_nsec: (time % SECOND) as _ }
    }
}

/// `select` accepts a million microseconds and more.
impl Time for timeval {
    fn nanoseconds(&self) -> Option<u64> {
        let fraction = u64::try_from(self.tv_usec).ok()?.saturating_mul(1000);
        Some(u64::try_from(self.tv_sec).ok()?.saturating_mul(SECOND).saturating_add(fraction))
    }

    fn from_nanoseconds(time: u64) -> Self {
        Self { tv_sec: (time / SECOND) as _, tv_usec: (time % SECOND / 1000) as _ }
    }
}

/// An error comes with the time that is left.
fn sleep_for(call: Call, duration: u64) -> core::result::Result<(), (Errno, u64)> {
    if duration == 0 {
        call.yield_now();
        return Ok(());
    }
    let deadline = call.deadline(duration);
    call.sleep_until(deadline, OnSignal::Fails).map_err(|error| (error, call.time_until(deadline)))
}

fn sleep_and_tell(call: Call, duration: u64, left: Option<&mut timespec>) -> Result<c_int> {
    let Err((error, time)) = sleep_for(call, duration) else { return Ok(0) };
    if let Some(left) = left {
        *left = Time::from_nanoseconds(time);
    }
    Err(error)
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
