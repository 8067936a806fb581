//! Cotasks
//!
//! A cotask is a coroutine with a task, which finishes with the value that the body returns. The
//! task's `done` fires while the coroutine is still on its stack, so free a cotask from a waker or
//! after `xco_step` has returned, never from a callback on `done`.

use core::ffi::c_void;

use super::switch::checked_stack;
use super::{Coro, Stack};
use crate::mach::StepResult;
use crate::ptr::{Ptr, Size};
use crate::task::Task;

/// The body of a cotask. It gets its own task, and the value of the first step.
pub type CotaskFn = Option<unsafe extern "C" fn(task: Ptr<Task>, arg: usize) -> usize>;

/// Step `&cotask.co.base`; join and cancel `&cotask.task`.
#[repr(C)]
pub struct Cotask {
    pub task: Task,
    pub co: Coro,
    pub r#fn: CotaskFn,
}

impl Ptr<Cotask> {
    /// Calls the body and finishes the task with its result.
    #[inline]
    pub(crate) fn call(self, arg: usize) -> usize {
        let task = field!(self, task);
        // SAFETY: a body accepts its own task.
        let result = self.r#fn.map_or(0, |body| unsafe { body(task, arg) });
        field!(self, task.done).set(result);
        result
    }
}

unsafe extern "C" fn run(cotask: *mut c_void, arg: usize) -> ! {
    // SAFETY: `xco_cotask_init` passed the cotask, which outlives its coroutine.
    let cotask = unsafe { Ptr::from_raw(cotask.cast::<Cotask>()) };
    let result = cotask.call(arg);
    field!(cotask, co).finish(result)
}

/// Makes `cotask` a new task that runs `body` on the given stack, as `xco_init` does.
///
/// # Safety
/// `cotask` stays in place, and the stack is its alone, until it has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_cotask_init(
    cotask: Ptr<Cotask>,
    body: CotaskFn,
    stack_base: *mut c_void,
    stack_len: Size,
) {
    if body.is_none() {
        misuse!("xco_cotask_init", "the function is NULL");
    }
    let stack = checked_stack!("xco_cotask_init", stack_base, stack_len);
    // SAFETY: the caller's contract.
    unsafe {
        field!(cotask, task).write(Task::new(Some(field!(cotask, co.base))));
        field!(cotask, r#fn).write(body);
        field!(cotask, co).init(stack, run, cotask.as_raw().cast());
    }
}

/// `xco_cotask_init`, then the first step with `arg`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_cotask_spawn(
    cotask: Ptr<Cotask>,
    body: CotaskFn,
    stack_base: *mut c_void,
    stack_len: Size,
    arg: usize,
) -> StepResult {
    // SAFETY: the caller's contract.
    unsafe { xco_cotask_init(cotask, body, stack_base, stack_len) };
    field!(cotask, co.base).step(arg)
}
