//! Pushed deadlines
//!
//! A pushed deadline bounds all that the calling fiber does until it is popped, also inside
//! functions that pass `XCO_FOREVER`:
//!
//! ```c
//! xco_fiber_deadline_t frame;
//! xco_fiber_push_deadline(&frame, xco_fiber_deadline(5000000000));
//! int result = handle_request(client);
//! xco_fiber_pop_deadline(&frame);
//! ```
//!
//! Each blocking call ends at the earliest of its own deadline and those in force, and a sleep that
//! is cut short gives `-ETIMEDOUT`. Once one has passed, blocking calls fail with `-ETIMEDOUT` even
//! if they could proceed, though after a quick run of such calls a fiber may take up to 32 more to
//! notice. A shield hides the deadlines that were pushed before it. The members of a scope start
//! with the deadline that was in force when the scope was opened.

use core::mem::MaybeUninit;

use crate::ptr::Out;
use crate::sched::fiber::{Fiber, Frame};

/// Storage for one pushed deadline.
#[repr(C)]
pub struct FiberDeadline {
    pub reserved: MaybeUninit<[u64; 4]>,
}

const _: () = assert!(size_of::<Frame>() <= size_of::<FiberDeadline>());

/// Puts `deadline` in force. Outside a fiber it does nothing.
///
/// # Safety
/// `frame` stays in place until it is popped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_push_deadline(frame: *mut FiberDeadline, deadline: u64) {
    let Some(fiber) = Fiber::current() else { return };
    if frame.is_null() {
        misuse!("xco_fiber_push_deadline", "the frame is NULL");
    }
    // SAFETY: the caller's contract, and a frame fits.
    fiber.push_deadline(unsafe { Out::from_raw(frame.cast()) }, deadline);
}

/// Ends the deadline that was pushed last, and returns whether it has ended a call of this fiber.
/// If a library has failed, that tells a time-out from its own error. Check its result first, since
/// it may have retried and succeeded. This is false if the time has passed and no call has failed
/// for it, or if an earlier deadline that is still pushed was the cause.
///
/// Any other frame stops the program. Outside a fiber it does nothing, and returns false.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_pop_deadline(frame: *mut FiberDeadline) -> bool {
    Fiber::current().map_or(Some(false), |fiber| fiber.pop_deadline(frame.cast())).unwrap_or_else(
        || misuse!("xco_fiber_pop_deadline", "the frame is not the one that was pushed last"),
    )
}
