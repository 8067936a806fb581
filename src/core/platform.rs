//! What a port provides. `platform/<name>/switch.S` defines the functions declared here and in
//! `coro/handoff.rs`, and `platform.rs` beside it adds `thread_local_address!`, or `trap` where
//! there is no OS.

use core::ffi::c_void;

// As in xco_platform.h.
pub(crate) const STACK_ALIGN: usize = 16;
pub(crate) const STACK_MIN: usize = 128 * size_of::<usize>();

/// A flow of control that is not running: its stack pointer, with its registers on top.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Context(pub(crate) *mut u8);

/// A `StepResult` with no padding, which is passed in the same way on a little-endian target. The
/// compiler clears padding when it returns a struct, and that would rule out a tail call.
#[repr(C)]
pub(crate) struct Outcome {
    pub(crate) value: usize,
    pub(crate) status: usize,
}

const _: () = assert!(cfg!(target_endian = "little"));

/// The first function on a new stack.
pub(crate) type Entry = unsafe extern "C" fn(argument: *mut c_void, value: usize) -> !;

unsafe extern "C" {
    /// Builds a context that calls `entry(argument, value)` when it is first resumed with `value`.
    /// `top` is the aligned end of a writable stack. Windows must also be told its start, `base`.
    #[link_name = "xco_platform_prepare"]
    pub(crate) fn prepare(
        top: *mut u8,
        entry: Entry,
        argument: *mut c_void,
        #[cfg(windows)] base: *mut u8,
    ) -> Context;

    /// Saves the caller in `save` and continues `target`, whose `suspend` returns `value`.
    #[link_name = "xco_platform_resume"]
    pub(crate) fn resume(save: *mut Context, value: usize, target: Context) -> Outcome;

    /// Saves the caller in `save` and continues `target`, whose `resume` returns `value` and
    /// `status`, or whose `suspend` returns `value`.
    #[link_name = "xco_platform_suspend"]
    pub(crate) fn suspend(
        save: *mut Context,
        value: usize,
        status: usize,
        target: Context,
    ) -> usize;
}

include!(concat!(env!("XCO_PLATFORM_DIR"), "/platform.rs"));
