//! Wakers
//!
//! A waker is the waiter that resumes a machine. When it fires it joins its runtime's ready queue,
//! and `xco_rt_run` steps the machine with the event's payload. It is detached again by then, so
//! one waker can serve a machine for life.

use core::cell::Cell;

use super::Runtime;
use crate::mach::Mach;
use crate::ptr::{Out, Ptr};
use crate::wait::Waiter;

/// Park `&waker.base`.
#[repr(C)]
pub struct Waker {
    pub base: Waiter,
    pub rt: Option<Ptr<Runtime>>,
    pub mach: Option<Ptr<Mach>>,
    /// The payload, from firing until the step.
    pub resume_value: Cell<usize>,
}

impl Waker {
    pub(crate) fn new(runtime: Option<Ptr<Runtime>>, mach: Option<Ptr<Mach>>) -> Self {
        let waker = Self { rt: runtime, mach, ..Self::calling(xco__waker_fire) };
        #[cfg(feature = "XCO_MT")]
        waker.base.home.set(runtime.and_then(|runtime| runtime.thread.get()));
        waker
    }

    /// A waker in shape only: it calls `fire`, on whichever thread signals.
    pub(crate) fn calling(fire: unsafe extern "C" fn(Ptr<Waiter>, usize)) -> Self {
        Self { base: Waiter::new(Some(fire)), rt: None, mach: None, resume_value: Cell::new(0) }
    }
}

impl Ptr<Waker> {
    #[inline]
    pub(crate) fn step(self) {
        let Some(mach) = self.mach else { misuse!("xco_rt_run", "a ready waker has no machine") };
        mach.step(self.resume_value.get());
    }
}

/// The callback of every waker. Not for direct use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco__waker_fire(waiter: Ptr<Waiter>, value: usize) {
    // SAFETY: this callback is only ever given to a waker.
    let waker = unsafe { container_of!(waiter, Waker, base) };
    let Some(runtime) = waker.rt else { misuse!("xco_waiter_fire", "the waker has no runtime") };
    waker.resume_value.set(value);
    runtime.enqueue(waiter);
}

/// Makes `waker` resume `mach` on `runtime`. Under `XCO_MT` its home is the runtime's thread, so
/// any thread may fire it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_waker_init(
    waker: Out<Waker>,
    runtime: Option<Ptr<Runtime>>,
    mach: Option<Ptr<Mach>>,
) {
    waker.write(Waker::new(runtime, mach));
}
