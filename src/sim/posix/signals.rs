//! Signals. A host can send them only to itself, and only `xco_io_catch_signals` receives them.

use core::ffi::{c_int, c_uint};

use libc::{pid_t, timespec};

use super::as_code;
use super::time::limit_of;
use crate::sim::clock::FOREVER;
use crate::sim::wait::Wait;
use crate::sim::{Errno, Process, Result, seam};

simulated! {
    fn kill(pid: pid_t, number: c_int) -> c_int {
        |process| match number {
            _ if pid != process.pid => Err(Errno::SRCH),
            0 => Ok(()),
            _ if seam::deliver_signal(process, number) => Ok(()),
            _ => Err(process.refuse("kill with a signal that xco_io_catch_signals has not caught")),
        }
    }
    fn raise(number: c_int) -> c_int {
        |process| {
            if seam::deliver_signal(process, number) { Ok(0) } else { Ok(real::raise(number)) }
        }
    }
    fn alarm(_seconds: c_uint) -> c_uint {
        |process| Ok((process.refuse("alarm"), 0u32).1)
    }
    fn pause() -> c_int {
        |process| wait_in_vain(process, FOREVER)
    }
    fn sigsuspend(_set: usize) -> c_int {
        |process| wait_in_vain(process, FOREVER)
    }
    fn sigwait(_set: usize, _out: usize) -> c_int {
        |process| as_code(wait_in_vain(process, FOREVER))
    }
    fn sigwaitinfo(_set: usize, _out: usize) -> c_int {
        |process| wait_in_vain(process, FOREVER)
    }
    // With no time, it is how libraries take back a `SIGPIPE`, which is real.
    fn sigtimedwait(_set: usize, _out: usize, timeout: *const timespec) -> c_int {
        if limit_of(timeout) != Ok(0), |process| wait_in_vain(process, limit_of(timeout)?)
    }
}

refused! {
    killpg: (group, number) -> c_int;
    signalfd: (fd, set, flags) -> c_int;
}

fn wait_in_vain(process: &'static Process, timeout: u64) -> Result<()> {
    process.sleep_until(Wait::Call("a wait for a signal"), process.deadline(timeout))?;
    Err(Errno::AGAIN)
}
