//! What a new fiber is to do. A scope may keep this for a while, or send it to another thread.

use core::ffi::{c_int, c_void};

use super::Name;
use crate::coro::cotask::CotaskFn;
use crate::sched::seam;

pub(crate) type MemberFn = unsafe extern "C" fn(*mut c_void) -> c_int;

/// A fiber's function.
#[derive(Clone, Copy)]
pub(crate) enum Body {
    Cotask(CotaskFn),
    /// That of a scope's member or of `xco_sched_main`, which runs even if it is cancelled first.
    Member(MemberFn),
}

pub(crate) type DiscardFn = Option<unsafe extern "C" fn(usize)>;

/// # Safety
/// `discard` may be called with `arg`.
pub(super) unsafe fn discard_argument(discard: DiscardFn, arg: usize) {
    // SAFETY: the caller's contract.
    discard.filter(|_| !seam::has_stopped()).inspect(|discard| unsafe { discard(arg) });
}

/// A fiber's function with its argument.
///
/// # Invariants
/// Either `body` or `discard` may be called with `arg`, once.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(super) body: Body,
    pub(super) arg: usize,
    /// Called in place of `body` if that never runs.
    pub(super) discard: DiscardFn,
}

impl Call {
    /// # Safety
    /// The invariant of the type holds for as long as the spawn may take.
    #[inline(always)]
    pub(crate) unsafe fn new(body: Body, arg: usize, discard: DiscardFn) -> Self {
        Self { body, arg, discard }
    }
}

/// What a new fiber is to do.
#[derive(Clone, Copy)]
pub(crate) struct Spawn {
    pub(crate) call: Call,
    /// 0 for the executor's default.
    pub(crate) stack_size: usize,
    pub(crate) name: Name,
    /// Puts the fiber at the head of the ready queue. The spawner then calls `give_way`.
    pub(crate) runs_at_once: bool,
}

impl Spawn {
    #[inline(always)]
    pub(crate) fn new(call: Call) -> Self {
        Self { call, stack_size: 0, name: Name::default(), runs_at_once: false }
    }

    /// For a body that will never have a fiber.
    pub(crate) fn discard(self) {
        // SAFETY: the invariant of `Call`.
        unsafe { discard_argument(self.call.discard, self.call.arg) };
    }
}
