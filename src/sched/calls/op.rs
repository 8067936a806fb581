//! Serving ops
//!
//! The scheduler is the host of its runtime's ops. It serves the kinds from `0x78630000` to
//! `0x7863FFFF` itself, and passes any other to the program's handler.

use core::ffi::c_void;

use crate::ptr::Ptr;
use crate::runtime::Op;
use crate::sched::scheduler::Sched;

/// Has `handler(op, context)` called, on the scheduler's thread, for each op of the program's own.
/// It must not block, and completes the op then or later; until it does, the scheduler keeps
/// running. With no handler, such an op is cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_set_op_handler(
    sched: Ptr<Sched>,
    handler: Option<unsafe extern "C" fn(op: Ptr<Op>, context: *mut c_void)>,
    context: *mut c_void,
) {
    // SAFETY: the caller's contract.
    unsafe { sched.ops.set_handler(handler, context) }
}
