//! Extension point: what a host with many coroutines can do with them beyond stepping. It can
//! switch straight from one to another, and take a backtrace of one that is suspended.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

use super::Coro;
use super::switch::current;
use crate::mach::MachStatus::{self, *};
use crate::mach::StepFn;
use crate::platform::{self, Context};
use crate::ptr::Ptr;

unsafe extern "C" {
    /// `resume` and `suspend`, for going from one coroutine's `suspend` to another's. Either will
    /// do for that. They return an `int` because a conversion would rule out a tail call.
    #[allow(clashing_extern_declarations)]
    #[link_name = "xco_platform_resume"]
    fn resume_for_int(save: *mut Context, value: usize, target: Context) -> c_int;

    #[allow(clashing_extern_declarations)]
    #[link_name = "xco_platform_suspend"]
    fn suspend_for_int(save: *mut Context, value: usize, status: usize, target: Context) -> c_int;

    /// Calls `visit(argument)` on this stack, but to an unwinder its caller is `context`.
    #[link_name = "xco_platform_inspect"]
    fn inspect(argument: *mut c_void, visit: unsafe extern "C" fn(*mut c_void), context: Context);
}

/// What `inspect` is given to call, with the address of a `&mut dyn FnMut()`.
unsafe extern "C" fn call(visit: *mut c_void) {
    // SAFETY: the closure outlives the call of `inspect`.
    unsafe { (*visit.cast::<&mut dyn FnMut()>())() }
}

impl Coro {
    /// A coroutine that cannot be resumed until it has been given a stack by `init`.
    pub(crate) fn without_stack(step: StepFn) -> Self {
        let mut coro = MaybeUninit::<Self>::zeroed();
        let place = coro.as_mut_ptr();
        // SAFETY: zero is right for every other field. Written as one value, the struct would be
        // built on the stack and read back across its padding, which stalls.
        unsafe {
            (&raw mut (*place).base.step).write(Cell::new(step));
            coro.assume_init()
        }
    }

    /// For a thread that has jumped out of all its coroutines, as `pthread_exit` does.
    pub(crate) fn forget_current() {
        current().set(None);
    }

    /// Calls `body` on the stack that ends at `top`. A backtrace taken there goes on to the caller.
    ///
    /// # Safety
    /// `top` is aligned, and nothing else uses the stack until this returns.
    pub(crate) unsafe fn call_on(top: *mut u8, body: &mut dyn FnMut()) {
        struct Start<'a> {
            body: &'a mut dyn FnMut(),
            caller: Context,
        }
        unsafe extern "C" fn enter(start: *mut c_void, _: usize) -> ! {
            // SAFETY: this is the address of `start`, into which the switch has saved the caller.
            unsafe {
                let start = start.cast::<Start>();
                inspect((&raw mut (*start).body).cast(), call, (*start).caller);
                let mut abandoned = Context(null_mut());
                platform::suspend(&raw mut abandoned, 0, 0, (*start).caller);
            }
            unreachable!()
        }
        let mut start = Start { body, caller: Context(null_mut()) };
        let start = &raw mut start;
        // SAFETY: the caller's contract.
        unsafe {
            let target = platform::prepare(top, enter, start.cast());
            platform::resume(&raw mut (*start).caller, 0, target);
        }
    }

    /// Whether `hand_off` may be used in place of a suspend and a step.
    #[inline]
    pub(crate) fn can_hand_off() -> bool {
        !crate::tools::present()
    }
}

impl Ptr<Coro> {
    /// Leaves this, the current coroutine, with `status`, and continues `next` with `value` in one
    /// switch. `next` inherits the resumer. It is new or suspended.
    #[inline(always)]
    pub(crate) fn hand_off(self, status: MachStatus, next: Ptr<Coro>, value: c_int) -> c_int {
        self.base.set_status(status);
        next.base.set_status(XCO_STEP_RUNNING);
        next.private.parent.set(self.private.parent.get());
        current().set(Some(next));
        let target = next.private.other.replace(self.private.other.get());
        let (save, value) = (self.private.other.as_ptr(), value as usize);
        // Each direction takes its own copy of the switch. When two coroutines take turns, each
        // copy's final jump then has a single target, and is never mispredicted.
        // SAFETY: a suspended coroutine has its own context in `other`.
        unsafe {
            if self.as_raw() < next.as_raw() {
                suspend_for_int(save, value, 0, target)
            } else {
                resume_for_int(save, value, target)
            }
        }
    }

    /// `suspend`, for a coroutine that may be continued by `hand_off`.
    #[inline]
    pub(crate) fn hand_back(self) -> c_int {
        let other = self.prepare_to_leave(XCO_STEP_SUSPENDED);
        // SAFETY: a running coroutine has its resumer's context in `other`.
        unsafe { suspend_for_int(other, 0, XCO_STEP_SUSPENDED as usize, *other) }
    }

    /// Calls `visit` in such a way that a backtrace taken there walks this coroutine's stack. Does
    /// nothing unless the coroutine is suspended.
    pub(crate) fn inspect(self, mut visit: &mut dyn FnMut()) {
        if self.base.status.get() == XCO_STEP_SUSPENDED {
            // SAFETY: a suspended coroutine has its own context in `other`.
            unsafe { inspect((&raw mut visit).cast(), call, self.private.other.get()) }
        }
    }

    /// Tells the tools that this coroutine will not be stepped again. Call it before its stack is
    /// unmapped. Does nothing if it has finished.
    pub(crate) fn abandon(self) {
        if let Some(watch) = self.private.watch
            && self.base.status.get() != XCO_STEP_DEAD
        {
            watch.end();
        }
    }

    /// Suspends this coroutine from any that is running inside it. They all go on when it is
    /// resumed.
    #[inline]
    pub(crate) fn suspend_from_within(self) {
        let innermost = current().get();
        match self.private.watch {
            None => self.suspend(0),
            Some(watch) => watch.around_inner(|| self.suspend(0)),
        };
        current().set(innermost);
    }

    /// The stack pointer of the outermost frame, for a coroutine whose stack ends at `top`.
    pub(crate) fn start_of_frames(self, top: usize) -> usize {
        self.private.watch.map_or(top, |watch| watch.as_raw().addr())
    }

    /// Where a suspended coroutine's registers lie.
    #[inline]
    pub(crate) fn stack_pointer(self) -> *mut u8 {
        self.private.other.get().0
    }
}
