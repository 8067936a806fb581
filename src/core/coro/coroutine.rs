//! Coroutines
//!
//! A coroutine is a machine with a stack of its own, so it can suspend from any depth of calls.
//! Resume it with `xco_step(&coro.base, value)`. It suspends back to whoever stepped it last, and
//! coroutines may step each other.
//!
//! Nothing unwinds a suspended coroutine: step it to its end before freeing the stack, unless it
//! holds nothing and is parked on nothing. Floating-point control and status registers belong to
//! the thread, like `errno`, and are not switched. Stepping a running or dead coroutine stops the
//! program.

use core::ffi::c_void;
use core::mem::transmute;

use super::Stack;
use super::switch::{Private, checked_stack};
use crate::mach::{Mach, StepResult};
use crate::ptr::{Ptr, Size};

/// The body of a coroutine. It gets the value of the first step, and returns that of the last.
pub type CoroFn = Option<unsafe extern "C" fn(arg: usize) -> usize>;

/// It may be stored anywhere, but must not move once it has been stepped.
#[repr(C)]
pub struct Coro {
    pub base: Mach,
    pub private: Private,
}

unsafe extern "C" fn run(body: *mut c_void, arg: usize) -> ! {
    // SAFETY: `xco_init` passed a coroutine's body, and this is that coroutine.
    let (coro, result) = unsafe {
        let body = transmute::<*mut c_void, unsafe extern "C" fn(usize) -> usize>(body);
        (Coro::current().unwrap_unchecked(), body(arg))
    };
    coro.finish(result)
}

/// Makes `coro` a new coroutine that runs `body` on the given stack. The stack may have any
/// alignment; one that is NULL or shorter than `XCO_STACK_MIN` stops the program. A dead or
/// abandoned coroutine can be initialised again.
///
/// # Safety
/// The stack is the coroutine's alone until it has finished. Nothing detects an overflow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_init(
    coro: Ptr<Coro>,
    body: CoroFn,
    stack_base: *mut c_void,
    stack_len: Size,
) {
    let Some(body) = body else { misuse!("xco_init", "the function is NULL") };
    let stack = checked_stack!("xco_init", stack_base, stack_len);
    // SAFETY: the caller's contract.
    unsafe { coro.init(stack, run, body as *mut c_void) }
}

/// `xco_init`, then the first step with `arg`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_spawn(
    coro: Ptr<Coro>,
    body: CoroFn,
    stack_base: *mut c_void,
    stack_len: Size,
    arg: usize,
) -> StepResult {
    // SAFETY: the caller's contract.
    unsafe { xco_init(coro, body, stack_base, stack_len) };
    field!(coro, base).step(arg)
}

/// Suspends the current coroutine, so that the step that resumed it returns `value`. Returns the
/// value of the next step. Outside a coroutine it stops the program.
#[unsafe(no_mangle)]
pub extern "C" fn xco_suspend(value: usize) -> usize {
    let Some(coro) = Coro::current() else { misuse!("xco_suspend", "not inside a coroutine") };
    coro.suspend(value)
}

/// The coroutine that is running, or NULL outside one.
#[unsafe(no_mangle)]
pub extern "C" fn xco_self() -> Option<Ptr<Coro>> {
    Coro::current()
}
