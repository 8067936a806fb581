//! Signals
//!
//! A signal can be waited for like any other input, from a fiber on any thread:
//!
//! ```c
//! int signals = xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2);
//! xco_io_wait_signal(signals, XCO_FOREVER);
//! xco_sched_cancel_all(xco_sched_self());
//! ```

use core::ffi::c_int;

use super::request::Target;
use crate::sched::driver::{Operation, signals};
use crate::sched::fiber::Fiber;
use crate::sched::scheduler::watch_forks;
use crate::sched::sys::{Errno, Result, ToC};

fn next_signal(fd: c_int, deadline: u64) -> Result<c_int> {
    Fiber::calling()?;
    if let Some(signal) = signals::take_missed(fd)? {
        return Ok(signal);
    }
    let mut number = 0u8;
    let read = Operation::Read { buffer: (&raw mut number).cast(), length: 1 };
    // SAFETY: the byte outlives the request.
    unsafe { Target::new(fd).perform(read, deadline)? };
    Ok(number.into())
}

/// Catches the `count` signals in `signals` from now on, and returns a descriptor to wait on. Each
/// such descriptor gets every signal that it asked for, as one byte. When the last of them is
/// closed, with `xco_io_close`, the signal does again what it did before; so it does in a forked
/// child. It works outside a fiber too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_catch_signals(signals: *const c_int, count: c_int) -> c_int {
    if signals.is_null() || count <= 0 {
        return Errno::INVAL.to_c();
    }
    // SAFETY: the caller's contract.
    let wanted = unsafe { core::slice::from_raw_parts(signals, count as usize) };
    watch_forks().and_then(|()| signals::subscribe(wanted)).to_c()
}

/// Returns the number of the next signal on a descriptor from `xco_io_catch_signals`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_wait_signal(fd: c_int, deadline: u64) -> c_int {
    next_signal(fd, deadline).to_c()
}
