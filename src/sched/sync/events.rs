//! The two events that a fiber can wait for on a descriptor, and how `poll` spells them.

use core::ffi::{c_int, c_short};

use crate::sched::sys::io::{POLLERR, POLLHUP, POLLIN, POLLOUT};
use crate::sched::sys::{Errno, Result};

/// A read would not block.
pub const XCO_READABLE: c_int = 1;
/// A write would not block.
pub const XCO_WRITABLE: c_int = 2;

pub(crate) fn to_poll(events: c_int) -> Result<c_short> {
    match events {
        XCO_READABLE => Ok(POLLIN),
        XCO_WRITABLE => Ok(POLLOUT),
        _ if events == XCO_READABLE | XCO_WRITABLE => Ok(POLLIN | POLLOUT),
        _ => Err(Errno::INVAL),
    }
}

/// Which of the `wanted` events the result of a poll shows. Hang-up and error count as both.
pub(crate) fn from_poll(result: usize, wanted: c_int) -> c_int {
    let event =
        |bit, event| if result as c_short & (bit | POLLHUP | POLLERR) != 0 { event } else { 0 };
    (event(POLLIN, XCO_READABLE) | event(POLLOUT, XCO_WRITABLE)) & wanted
}
