//! What a port provides. `platform/<name>/switch.S` defines the functions declared here, and
//! `platform.rs` beside it adds `thread_local_address!`, or `trap` where there is no OS.

use core::ffi::c_void;

// As in xco_platform.h.
pub(crate) const STACK_ALIGN: usize = 16;
pub(crate) const STACK_MIN: usize = 128 * size_of::<usize>();

/// A flow of control that is not running: its stack pointer, with its registers on top.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct Context(*mut u8);

#[cfg(feature = "sched")]
impl Context {
    pub(crate) const NONE: Self = Self(core::ptr::null_mut());

    pub(crate) fn stack_pointer(self) -> *mut u8 {
        self.0
    }
}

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
    /// `top` is the aligned end of a writable stack.
    #[link_name = "xco_platform_prepare"]
    pub(crate) fn prepare(top: *mut u8, entry: Entry, argument: *mut c_void) -> Context;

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

    /// `resume` and `suspend`, for going from one coroutine's `suspend` to another's. Either will
    /// do for that. They return an `int` because a conversion would rule out a tail call.
    #[cfg(feature = "sched")]
    #[allow(clashing_extern_declarations)]
    #[link_name = "xco_platform_resume"]
    pub(crate) fn resume_for_int(
        save: *mut Context,
        value: usize,
        target: Context,
    ) -> core::ffi::c_int;

    #[cfg(feature = "sched")]
    #[allow(clashing_extern_declarations)]
    #[link_name = "xco_platform_suspend"]
    pub(crate) fn suspend_for_int(
        save: *mut Context,
        value: usize,
        status: usize,
        target: Context,
    ) -> core::ffi::c_int;

    /// Calls `visit(argument)` on this stack, but to an unwinder its caller is `context`.
    #[cfg(feature = "sched")]
    #[link_name = "xco_platform_inspect"]
    pub(crate) fn inspect(
        argument: *mut c_void,
        visit: unsafe extern "C" fn(*mut c_void),
        context: Context,
    );
}

include!(concat!(env!("XCO_PLATFORM_DIR"), "/platform.rs"));
