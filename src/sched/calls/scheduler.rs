//! Schedulers
//!
//! A scheduler runs many fibers on one OS thread. All calls on it, and all signalling of the events
//! that its fibers wait on, belong to that thread, except where a comment says otherwise. It may be
//! made on one thread and handed to another.

use core::ffi::{c_char, c_int};

use crate::ptr::{Out, Ptr, store};
use crate::runtime::Runtime;
use crate::sched::driver::Driver;
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::{self, SchedOptions};
use crate::sched::sys::{Errno, ToC};

/// Makes a scheduler and stores it in `out`, or NULL if that fails. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_new(
    out: Option<Out<Option<Ptr<Sched>>>>,
    options: *const SchedOptions,
) -> c_int {
    if out.is_none() {
        return Errno::INVAL.to_c();
    }
    // SAFETY: the caller's contract.
    let sched = unsafe { options::read(options) }.and_then(|options| Sched::new(&options));
    store(out, sched.ok());
    sched.map(drop).to_c()
}

/// The scheduler that is running on this thread, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_self() -> Option<Ptr<Sched>> {
    Sched::running()
}

/// The scheduler's runtime, with its timer source and its thread attached, for wakers, timers and
/// ops of your own. Leave running it to `xco_sched_run`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_runtime(sched: Ptr<Sched>) -> Ptr<Runtime> {
    field!(sched, executor.runtime)
}

/// Frees the scheduler, its fibers and their handles. NULL does nothing.
///
/// It first waits until the kernel, the pool and other threads have let go, cancels the scheduler's
/// ops, withdraws every `xco_fiber_` wait, discards the fibers that never started, and disarms all
/// timers. The other fibers are not unwound: their own selects and `xco_await`s stay linked. To let
/// them clean up, call `xco_sched_cancel_all` and run again first.
///
/// It may be called from an `atexit` handler although a fiber has called `exit`, and then does
/// nothing. It may also be called once a fiber has ended the thread with `pthread_exit`.
///
/// # Safety
/// Otherwise the scheduler is not running. Its timers, its ops and the events that its fibers wait
/// on still exist.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_free(sched: Option<Ptr<Sched>>) {
    if let Some(sched) = sched {
        // SAFETY: the caller's contract.
        unsafe { sched.free() }
    }
}

/// The back end in use: "epoll", "kqueue" or "io_uring". A flag in the options chooses it, or else
/// the environment variable `XCO_IO_BACKEND`, set to one of these names.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_backend(sched: &Sched) -> *const c_char {
    sched.reactor.driver.name().as_ptr()
}
