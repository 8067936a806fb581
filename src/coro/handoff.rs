//! What a scheduler needs of a coroutine beyond stepping it.

use core::ffi::{c_int, c_void};

use super::Coro;
use super::switch::current;
use crate::mach::MachStatus::*;
use crate::platform;
use crate::ptr::Ptr;

impl Coro {
    /// Whether `hand_off` may be used in place of a suspend and a step.
    #[inline]
    pub(crate) fn can_hand_off() -> bool {
        !crate::tools::present()
    }
}

impl Ptr<Coro> {
    /// Suspends this, the current coroutine, and continues `next` with `value` in one switch.
    /// `next` inherits the resumer. It is new or suspended.
    #[inline]
    pub(crate) fn hand_off(self, next: Ptr<Coro>, value: c_int) -> c_int {
        self.base.status.set(XCO_STEP_SUSPENDED);
        next.base.status.set(XCO_STEP_RUNNING);
        next.private.parent.set(self.private.parent.get());
        current().set(Some(next));
        let target = next.private.other.replace(self.private.other.get());
        let (save, value) = (self.private.other.as_ptr(), value as usize);
        // Each direction takes its own copy of the switch. When two coroutines take turns, each
        // copy's final jump then has a single target, and is never mispredicted.
        // SAFETY: a suspended coroutine has its own context in `other`.
        unsafe {
            if self.as_raw() < next.as_raw() {
                platform::suspend_for_int(save, value, 0, target)
            } else {
                platform::resume_for_int(save, value, target)
            }
        }
    }

    /// `suspend`, for a coroutine that may be continued by `hand_off`.
    #[inline]
    pub(crate) fn hand_back(self) -> c_int {
        let other = self.prepare_to_leave(XCO_STEP_SUSPENDED);
        // SAFETY: a running coroutine has its resumer's context in `other`.
        unsafe { platform::suspend_for_int(other, 0, XCO_STEP_SUSPENDED as usize, *other) }
    }

    /// Calls `visit` in such a way that a backtrace taken there walks this coroutine's stack. Does
    /// nothing unless the coroutine is suspended.
    pub(crate) fn inspect(self, mut visit: &mut dyn FnMut()) {
        unsafe extern "C" fn call(visit: *mut c_void) {
            // SAFETY: this is the address of `visit`, which outlives the call.
            unsafe { (*visit.cast::<&mut dyn FnMut()>())() }
        }
        if self.base.status.get() == XCO_STEP_SUSPENDED {
            // SAFETY: a suspended coroutine has its own context in `other`.
            unsafe { platform::inspect((&raw mut visit).cast(), call, self.private.other.get()) }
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

    /// Where a suspended coroutine's registers lie.
    #[inline]
    pub(crate) fn stack_pointer(self) -> *mut u8 {
        self.private.other.get().stack_pointer()
    }
}
