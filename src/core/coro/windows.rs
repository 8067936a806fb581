//! The step function of every coroutine on Windows.
//!
//! There a step's result is returned through a hidden pointer, and the compiler makes no tail call
//! from such a function. So this one names the pointer, as its first parameter and as its result.
//! No sanitizer or Valgrind is looked for on Windows, so a coroutine never has a `watch`.

use super::Coro;
use crate::mach::{Mach, StepFn};
use crate::platform::{Context, Outcome};
use crate::ptr::Ptr;

unsafe extern "C" {
    /// `platform::resume`, in the same form.
    #[allow(clashing_extern_declarations)]
    #[link_name = "xco_platform_resume"]
    fn resume(out: *mut Outcome, save: *mut Context, value: usize, target: Context)
    -> *mut Outcome;
}

type Step = unsafe extern "C" fn(*mut Outcome, Ptr<Mach>, usize) -> *mut Outcome;

// SAFETY: the calling convention passes the same registers for both signatures.
pub(super) const STEP: StepFn = unsafe { core::mem::transmute(step as Step) };

unsafe extern "C" fn step(out: *mut Outcome, mach: Ptr<Mach>, value: usize) -> *mut Outcome {
    // SAFETY: this step function is only ever given to a coroutine. One that is new or suspended
    // has its own context in `other`.
    unsafe {
        let coro = container_of!(mach, Coro, base);
        coro.prepare_to_enter();
        let other = coro.private.other.as_ptr();
        resume(out, other, value, *other)
    }
}
