//! Moving between stacks.
//!
//! The processor predicts each return from the calls it has seen, and after a switch those were
//! made on another stack. So every frame that is open across a switch costs a misprediction, and
//! the functions here, like their callers, reach the switch by a tail call.

use core::cell::Cell;
use core::ffi::c_void;
use core::mem::MaybeUninit;

use super::Coro;
use crate::mach::MachStatus::{self, *};
use crate::mach::{Mach, StepFn};
use crate::platform::{self, Context, Entry, Outcome, STACK_ALIGN, STACK_MIN};
use crate::ptr::{Link, Ptr};
use crate::tools::{self, Region, StackRecord};

/// What `xco_coro_t.priv` holds.
#[repr(C, align(16))]
pub struct Private {
    /// The side that is not running: the coroutine's context, or while it runs, its resumer's.
    pub(super) other: Cell<Context>,
    /// While it runs: the coroutine that resumed it.
    pub(super) parent: Link<Coro>,
    /// Set only under a sanitizer or Valgrind.
    pub(super) watch: Option<Ptr<StackRecord>>,
    pub(super) _reserved: MaybeUninit<[u8; XCO_SIZE - 3 * size_of::<usize>()]>,
}

const XCO_SIZE: usize = 64;

thread_link! {
    static CURRENT;
    pub(super) fn current() -> Coro;
}

// platform/x86_64/inlined.S repeats `resume` and `suspend`, with these offsets.
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
const _: () = {
    assert!(core::mem::offset_of!(Coro, private.other) == 16);
    assert!(core::mem::offset_of!(Coro, private.parent) == 24);
    assert!(core::mem::offset_of!(Coro, private.watch) == 32);
};
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
share_with_inlined_switch!(CURRENT, step);

/// Memory that a coroutine can run on.
pub(crate) struct Stack {
    base: *mut u8,
    /// Aligned, with about `STACK_MIN` writable bytes below it.
    top: *mut u8,
}

/// Checks the stack that was passed to `$call`, and stops the program if it cannot be one.
macro_rules! checked_stack {
    ($call:literal, $base:expr, $length:expr) => {
        match Stack::new($base, $length) {
            Some(stack) => stack,
            None if $base.is_null() => misuse!($call, "the stack is NULL"),
            None => misuse!($call, "the stack is under XCO_STACK_MIN or wraps"),
        }
    };
}
pub(super) use checked_stack;

impl Stack {
    pub(crate) fn new(base: *mut c_void, length: usize) -> Option<Self> {
        let end = base.addr().checked_add(length)?;
        let top = base.with_addr(end & !(STACK_ALIGN - 1)).cast();
        (!base.is_null() && length >= STACK_MIN).then_some(Self { base: base.cast(), top })
    }
}

impl Coro {
    #[inline]
    pub(crate) fn current() -> Option<Ptr<Coro>> {
        current().get()
    }
}

/// The step function of every coroutine.
#[cfg(not(windows))]
const STEP: StepFn = step_fn(step);
#[cfg(windows)]
use super::windows::STEP;

#[cfg_attr(windows, allow(dead_code))]
unsafe extern "C" fn step(mach: Ptr<Mach>, value: usize) -> Outcome {
    // SAFETY: this step function is only ever given to a coroutine.
    unsafe { container_of!(mach, Coro, base) }.resume(value)
}

/// A function that ends in `resume`, as a machine's step function.
#[cfg_attr(windows, allow(dead_code))]
pub(crate) const fn step_fn(step: unsafe extern "C" fn(Ptr<Mach>, usize) -> Outcome) -> StepFn {
    // SAFETY: an `Outcome` is returned exactly as a `StepResult` is.
    unsafe { core::mem::transmute(step) }
}

impl Ptr<Coro> {
    /// Makes this a new coroutine, whose first step calls `entry(argument, value)` on `stack`.
    ///
    /// # Safety
    /// The coroutine is not in use, and the stack is its alone for as long as it is stepped.
    #[inline(never)]
    pub(crate) unsafe fn init(self, stack: Stack, entry: Entry, argument: *mut c_void) {
        // SAFETY: the caller's contract.
        unsafe {
            if tools::present() {
                self.init_watched(stack, entry, argument);
            } else {
                self.init_on(stack, entry, argument, None);
            }
        }
    }

    /// # Safety
    /// As for `init`.
    #[cold]
    #[inline(never)]
    unsafe fn init_watched(self, stack: Stack, entry: Entry, argument: *mut c_void) {
        let start = stack.base.addr();
        // SAFETY: a `Stack` has room for the record too.
        unsafe {
            let watch = Ptr::from_raw(stack.top.cast::<StackRecord>().sub(1));
            watch.begin(Region { start, length: stack.top.addr() - start });
            let below = Stack { top: watch.as_raw().cast(), ..stack };
            self.init_on(below, entry, argument, Some(watch));
        }
    }

    /// # Safety
    /// As for `init`.
    #[inline]
    unsafe fn init_on(
        self,
        stack: Stack,
        entry: Entry,
        argument: *mut c_void,
        watch: Option<Ptr<StackRecord>>,
    ) {
        // SAFETY: a `Stack` has room for the first frame, and the coroutine is not in use.
        unsafe {
            let context = platform::prepare(
                stack.top,
                entry,
                argument,
                #[cfg(windows)]
                stack.base,
            );
            field!(self, base).write(Mach::new(STEP));
            field!(self, private.other).write(Cell::new(context));
            field!(self, private.parent).write(Cell::new(None));
            field!(self, private.watch).write(watch);
        }
    }

    #[inline(always)]
    pub(super) fn prepare_to_enter(self) {
        let status = self.base.status.get();
        if status == XCO_STEP_RUNNING || status == XCO_STEP_DEAD {
            cannot_resume(status == XCO_STEP_RUNNING);
        }
        self.base.set_status(XCO_STEP_RUNNING);
        self.private.parent.set(current().replace(Some(self)));
    }

    /// Runs the coroutine until it suspends or finishes.
    #[inline]
    pub(crate) fn resume(self, value: usize) -> Outcome {
        self.prepare_to_enter();
        match self.private.watch {
            None => self.switch_in(value),
            Some(watch) => self.switch_in_watched(value, watch),
        }
    }

    /// `extern "C"`, like the switch, so that `resume` reaches either by a tail call.
    #[cold]
    #[inline(never)]
    extern "C" fn switch_in_watched(self, value: usize, watch: Ptr<StackRecord>) -> Outcome {
        let outcome = watch.around(|| self.switch_in(value));
        if outcome.status == XCO_STEP_DEAD as usize {
            watch.end();
        }
        outcome
    }

    #[inline]
    fn switch_in(self, value: usize) -> Outcome {
        let other = self.private.other.as_ptr();
        // SAFETY: a new or suspended coroutine has its own context in `other`.
        unsafe { platform::resume(other, value, *other) }
    }

    /// Returns `value` to the resumer. `self` is the current coroutine.
    #[inline]
    pub(crate) fn suspend(self, value: usize) -> usize {
        self.leave(value, XCO_STEP_SUSPENDED)
    }

    /// Returns `value` to the resumer for the last time. `self` is the current coroutine.
    #[inline]
    pub(crate) fn finish(self, value: usize) -> ! {
        self.leave(value, XCO_STEP_DEAD);
        cannot_resume(false)
    }

    #[inline]
    pub(super) fn prepare_to_leave(self, status: MachStatus) -> *mut Context {
        self.base.set_status(status);
        current().set(self.private.parent.get());
        self.private.other.as_ptr()
    }

    #[inline]
    fn leave(self, value: usize, status: MachStatus) -> usize {
        let other = self.prepare_to_leave(status);
        // SAFETY: a running coroutine has its resumer's context in `other`.
        unsafe { platform::suspend(other, value, status as usize, *other) }
    }
}

#[cold]
#[inline(never)]
fn cannot_resume(is_running: bool) -> ! {
    if is_running {
        misuse!("xco_step", "the coroutine is already running");
    }
    misuse!("xco_step", "the coroutine is dead")
}
