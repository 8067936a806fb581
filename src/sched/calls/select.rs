//! Select and poll

use core::ffi::c_int;

use crate::ptr::Size;
use crate::sched::fiber::Fiber;
use crate::sched::scheduler::Sched;
use crate::sched::sync::poll::poll;
use crate::sched::sync::select::case::FiberCase;
use crate::sched::sync::select::{select, select_a_send};
use crate::sched::sys::io::pollfd;
use crate::sched::sys::{Errno, Result, ToC, keeping_errno};

/// The result must be able to hold any index or count.
fn check_array<T>(first: *mut T, count: usize) -> Result<()> {
    let is_bad = count > c_int::MAX as usize || (first.is_null() && count > 0);
    if is_bad { Err(Errno::INVAL) } else { Ok(()) }
}

/// Waits until one of the cases completes, and returns its index. Exactly that case takes effect:
/// the others send, take and acquire nothing. If the call fails, none does. A case that ends in an
/// error wins too, so check its `result`. If several are ready at once, the first in the array
/// wins, or with a seed a random one. With no cases it waits for the deadline.
///
/// With a deadline of 0, a send that has room wins even in a fiber that is cancelled or past a
/// pushed deadline. No other case can win there.
///
/// A select never pairs with itself, and `xco_fiber_wake` does not end it. An unknown kind or a
/// NULL `object` is `-EINVAL`. The array can be used again as it is.
///
/// # Safety
/// The array and the objects stay in place, and the array is left alone, until the call returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_select(
    cases: *mut FiberCase,
    count: Size,
    deadline: u64,
) -> c_int {
    let call = || {
        let fiber = Fiber::current().ok_or(Errno::PERM)?;
        // The clock is asked once, since the pushed deadline could pass between two readings.
        if fiber.may_be_refused() && fiber.interruption().is_some() {
            if deadline == 0
                && check_array(cases, count).is_ok()
                // SAFETY: the caller's contract.
                && let Some(winner) = unsafe { select_a_send(fiber, cases, count, Sched::caller) }
            {
                return Ok(winner);
            }
            Fiber::calling()?;
        }
        check_array(cases, count)?;
        // SAFETY: the caller's contract.
        unsafe { select(fiber, cases, count, deadline, Sched::caller) }
    };
    call().to_c() as c_int
}

/// `poll` for a fiber: waits until any of the descriptors is ready, fills in every `revents`, and
/// returns how many are not 0. With none ready at the deadline it gives `-ETIMEDOUT`, never 0.
/// A descriptor that `xco_io_close` closes during the wait gets `POLLNVAL`. `xco_fiber_wake` does
/// not end it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_poll(fds: *mut pollfd, count: Size, deadline: u64) -> c_int {
    let call = || {
        let fiber = Fiber::calling_fairly(deadline)?;
        check_array(fds, count)?;
        // SAFETY: the caller's contract.
        let entries = unsafe { fds.as_mut().map(|_| core::slice::from_raw_parts_mut(fds, count)) };
        poll(fiber, entries.unwrap_or_default(), deadline)
    };
    keeping_errno(call).to_c() as c_int
}
