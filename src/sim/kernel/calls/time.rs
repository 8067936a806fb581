//! Clocks and sleeps, in nanoseconds.

use libc::clockid_t;

use crate::hook::allocator;
use crate::hook::times::Slept;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Until, Wait};

impl Process {
    pub fn read_clock(&self, clock: clockid_t) -> Result<u64> {
        match clock {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Ok(self.host.calendar()),
            libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI => Ok(self.host.calendar()),
            // A negative number names the CPU time of some process or thread.
            ..0 | libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID => {
                Ok(self.cpu_time.get())
            }
            0..=libc::CLOCK_BOOTTIME_ALARM => Ok(self.host.monotonic()),
            _ => Err(Errno::INVAL),
        }
    }

    /// `read_clock` for the program, which may be doing nothing else.
    pub fn clock_gettime(&self, clock: clockid_t) -> Result<u64> {
        // jemalloc reads this one, maybe on behalf of the simulator, which must not be left there.
        if clock != libc::CLOCK_MONOTONIC_COARSE || !allocator::is_in_program() {
            self.spend();
        }
        self.read_clock(clock)
    }

    /// When `clock` shows `time`.
    pub fn until(&self, clock: clockid_t, time: u64) -> Result<Until> {
        match clock {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_ALARM | libc::CLOCK_TAI => {
                Ok(Until::Calendar(time))
            }
            libc::CLOCK_MONOTONIC | libc::CLOCK_BOOTTIME | libc::CLOCK_BOOTTIME_ALARM => {
                Ok(Until::Monotonic(time))
            }
            libc::CLOCK_THREAD_CPUTIME_ID => Err(Errno::INVAL),
            libc::CLOCK_MONOTONIC_RAW..=libc::CLOCK_MONOTONIC_COARSE => {
                Err(Errno(libc::EOPNOTSUPP))
            }
            _ => Ok(Until::Monotonic(self.deadline(time.saturating_sub(self.read_clock(clock)?)))),
        }
    }

    pub fn nanosleep(&self, duration: u64) -> Slept {
        self.clock_nanosleep(libc::CLOCK_MONOTONIC, false, duration)
    }

    pub fn clock_nanosleep(&self, clock: clockid_t, is_absolute: bool, time: u64) -> Slept {
        let until = self.until(clock, time).map_err(|error| (error, time))?;
        let until = if is_absolute { until } else { Until::Monotonic(self.deadline(time)) };
        let left = || self.time_until(self.host.deadline_of(until));
        let sleep = || {
            if left() > 0 {
                return self.sleep_until(Wait::Call("sleep"), until);
            }
            self.yield_now();
            Ok(())
        };
        self.admit().and_then(|()| sleep()).map_err(|error| (error, left()))
    }
}
