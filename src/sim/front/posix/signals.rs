//! Signals. A host can send them only to itself, and only `xco_io_catch_signals` receives them.

use core::ffi::{c_int, c_uint};

use libc::{pid_t, timespec};

use super::define::as_code;
use crate::hook::times::limit_of;
use crate::sim::model::clock::FOREVER;

simulated! {
    fn kill(pid: pid_t, number: c_int) -> c_int { |process| process.send_signal(pid, number) }
    fn raise(number: c_int) -> c_int {
        |process| Ok(if process.raise(number) { 0 } else { real::raise(number) })
    }
    fn alarm(_seconds: c_uint) -> c_uint { |process| Ok((process.refuse("alarm"), 0u32).1) }
    fn pause() -> c_int { |process| process.sigtimedwait(FOREVER) }
    fn sigsuspend(_set: usize) -> c_int { |process| process.sigtimedwait(FOREVER) }
    fn sigwait(_set: usize, _out: usize) -> c_int {
        |process| as_code(process.sigtimedwait(FOREVER))
    }
    fn sigwaitinfo(_set: usize, _out: usize) -> c_int { |process| process.sigtimedwait(FOREVER) }
    // With no time, it is how libraries take back a `SIGPIPE`, which is real.
    fn sigtimedwait(_set: usize, _out: usize, timeout: *const timespec) -> c_int {
        if limit_of(timeout) != Ok(0), |process| process.sigtimedwait(limit_of(timeout)?)
    }
}

refused! {
    killpg: (group, number) -> c_int;
    signalfd: (fd, set, flags) -> c_int;
}
