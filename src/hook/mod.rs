//! Hooks
//!
//! # Implementation
//! This library defines libc's blocking functions, so the loader binds every caller in the process
//! to them. A hook first tries its call in a form that cannot block. If that is not enough, it
//! waits as a fiber does, and tries again.
//!
//! The hooks remember nothing about a descriptor, because libc can close one and reuse its number
//! without their seeing it. They ask the kernel for its type, flags and time-outs when they matter.
//!
//! | Part | Job |
//! |---|---|
//! | `define`, `errno` | The macro that defines a hook, and C's way of reporting errors |
//! | `scheduler` | All that the hooks use of the scheduler |
//! | `real` | libc's own functions, for the hooks and for the scheduler |
//! | `call`, `retry`, `buffers` | What every call shares: may it wait, and how it does |
//! | `transfer`, `socket`, `batch`, `stream`, `connection` | Sockets, pipes and terminals |
//! | `file`, `open`, `names`, `hostent` | Calls that run on the pool |
//! | `poll`, `sleep`, `finish` | Waiting for descriptors, time, processes and threads |
//! | `locks`, `once`, `signals` | Noticing where a fiber must not be left |
//! | `close`, `spellings`, `blocked` | Closing; other names for the calls; the debugging switch |

#[macro_use]
pub(crate) mod define;

mod batch;
mod blocked;
mod buffers;
pub(crate) mod call;
mod close;
mod connection;
pub(crate) mod errno;
mod file;
pub(crate) mod finish;
mod hostent;
mod locks;
mod names;
mod once;
mod open;
mod poll;
pub(crate) mod real;
mod retry;
pub(crate) mod scheduler;
pub(crate) mod signals;
pub(crate) mod sleep;
mod socket;
mod spellings;
mod stream;
mod transfer;

use core::cell::Cell;
use core::ffi::c_int;

use self::scheduler::{Caller, Sched};
use crate::ptr::Ptr;

/// What the hooks keep in each scheduler.
#[derive(Default)]
pub(crate) struct SchedState {
    is_enabled: Cell<bool>,
    blocked_calls: Cell<u64>,
}

/// What the hooks keep in each fiber.
#[derive(Default)]
pub(crate) struct FiberState {
    /// How many locks it holds, counting each C++ static that it is initialising.
    locks: Cell<u32>,
    /// How many calls of `xco_hook_pause` are in force.
    pauses: Cell<u32>,
    /// An address in the frame of its outermost `pthread_once` that has not returned, or 0.
    once_frame: Cell<usize>,
    /// How many calls it has made since the cancel or the deadline that `grace_for` identifies.
    grace_used: Cell<u32>,
    grace_for: Cell<u64>,
}

/// Makes the blocking calls of libc block only the fiber that makes them, for all fibers of `sched`
/// and from now on. It may be called again, and from one of those fibers.
///
/// It makes a trial call, and returns `-ENOSYS` if that does not reach the hooks, as when this
/// library was loaded with `dlopen`. It also returns `-ENOSYS` if `libxco-sched` made `sched`,
/// which happens when that library is linked before this one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_hook_enable(sched: Option<Ptr<Sched>>) -> c_int {
    let Some(sched) = sched else { return -libc::EINVAL };
    match scheduler::state_of(sched) {
        // In a simulation they are always on.
        #[cfg(feature = "sim")]
        Some(_) if crate::sim::seam::is_active() => 0,
        Some(state) if sleep::trial_call_arrives() => {
            state.is_enabled.set(true);
            0
        }
        _ => -libc::ENOSYS,
    }
}

/// Makes the calling fiber's libc calls block the thread again, until the matching
/// `xco_hook_resume`. Use it around code that must not let another fiber in, such as a library that
/// makes its own locks from atomics. Pauses nest. Outside a fiber it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn xco_hook_pause() {
    if let Some(caller) = Caller::current() {
        caller.state().pauses.update(|count| count.saturating_add(1));
    }
}

/// Ends one pause, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn xco_hook_resume() {
    if let Some(caller) = Caller::current() {
        caller.state().pauses.update(|count| count.saturating_sub(1));
    }
}

/// How many calls the fibers of `sched` have made that went straight to libc, and so could block
/// the thread, because the fiber held a lock. With `XCO_HOOK_DEBUG=1` in the environment, each
/// place that makes one is also written to stderr, once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_hook_blocked_calls(sched: Ptr<Sched>) -> u64 {
    scheduler::state_of(sched).map_or(0, |state| state.blocked_calls.get())
}
