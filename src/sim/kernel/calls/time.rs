//! Clocks and sleeps, in nanoseconds.

use libc::clockid_t;

use crate::hook::times::Slept;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Wait};
use crate::sim::model::clock::FOREVER;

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
        self.spend();
        self.read_clock(clock)
    }

    /// The monotonic deadline at which `clock` shows `time`.
    pub fn deadline_on(&self, clock: clockid_t, time: u64) -> Result<u64> {
        if time == FOREVER {
            return Ok(FOREVER);
        }
        Ok(self.deadline(time.saturating_sub(self.read_clock(clock)?)))
    }

    pub fn nanosleep(&self, duration: u64) -> Slept {
        self.clock_nanosleep(libc::CLOCK_MONOTONIC, false, duration)
    }

    pub fn clock_nanosleep(&self, clock: clockid_t, is_absolute: bool, time: u64) -> Slept {
        let start = self.read_clock(clock).map_err(|error| (error, time))?;
        let is_relative = !is_absolute || time == FOREVER;
        let deadline = self.deadline(if is_relative { time } else { time.saturating_sub(start) });
        let sleep = || {
            if deadline > self.host.monotonic() {
                return self.sleep_until(Wait::Call("sleep"), deadline);
            }
            self.yield_now();
            Ok(())
        };
        self.admit().and_then(|()| sleep()).map_err(|error| (error, self.time_until(deadline)))
    }
}
