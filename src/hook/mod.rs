//! Hooks
//!
//! # Implementation
//! This library defines libc's blocking functions, so the loader binds every caller in the process
//! to them. A hook first tries its call in a form that cannot block. If that is not enough, it
//! waits as a fiber does, and tries again.
//!
//! The hooks trust no memory of a descriptor, because libc can close one and reuse its number
//! without their seeing it. They ask the kernel for its type, flags and time-outs when they matter.
//!
//! Each group of modules below is a layer, and uses only those before it.

// The scheduler, the loader and libc's own functions, and how a hook is defined.
#[macro_use]
pub(crate) mod define;
pub(crate) mod errno;
pub(crate) mod modules;
mod own_thread;
pub(crate) mod real;
pub(crate) mod scheduler;

// Decoding arguments, and asking the kernel about a descriptor.
mod buffers;
mod descriptor;
pub(crate) mod times;

// What a library keeps for each thread, and noticing where a fiber must not be left.
pub(crate) mod allocator;
mod debug;
mod fork;
pub(crate) mod handlers;
pub(crate) mod signals;
pub(crate) mod state;

// Whether a call may wait, how it does, and what it gives after a cancel or a deadline.
pub(crate) mod call;
mod credentials;
pub(crate) mod interrupted;
mod retry;

// Waiting for time, events, locks and processes.
mod epoll;
mod file_lock;
mod finish;
pub(crate) mod locks;
pub(crate) mod poll;
mod reset;
mod sleep;

// Sockets, pipes, files and names.
mod batch;
mod close;
mod connection;
mod file;
mod hostent;
mod names;
mod open;
mod sendfile;
mod socket;
mod stream;
mod transfer;

// Other ways to make the same calls.
mod spellings;
mod syscall;

use core::cell::Cell;
use core::ffi::c_int;

use self::scheduler::{Caller, Sched, SignalMessage};
use crate::ptr::{Link, Ptr};

/// What the hooks keep in each scheduler.
#[derive(Default)]
pub(crate) struct SchedState {
    is_enabled: Cell<bool>,
    /// Whether each fiber but the first has its own keys and thread-local variables.
    separates_fibers: Cell<bool>,
    blocked_calls: Cell<u64>,
    signals: handlers::Signals,
    signal_message: SignalMessage,
    changes: credentials::Changes,
    files: file::RecentFiles,
}

/// What the hooks keep in each fiber.
#[derive(Default)]
pub(crate) struct FiberState {
    /// How many locks it holds that belong to the thread.
    thread_locks: Cell<u32>,
    /// How many calls of `xco_hook_pause` are in force.
    pauses: Cell<u32>,
    /// Counts the locks that it takes, and wraps.
    lock_count: Cell<u16>,
    /// Counts the short futex waits in which it has blocked the thread in this turn.
    naps: Cell<u8>,
    /// Whether the call in progress must not yield for fairness.
    is_never_fair: Cell<bool>,
    /// Whether its thread state is being changed.
    is_changing: Cell<bool>,
    /// Stands for the turn in which `lock_count` last came round.
    turn: Cell<isize>,
    /// The mutex that its allocator may be about to wait for, or 0.
    last_tried: Cell<usize>,
    /// Its `pthread_t`, or 0 if it has not asked.
    identity: Cell<libc::pthread_t>,
    /// Its innermost call of `pthread_once`.
    once: Link<locks::OnceFrame>,
    /// The last random number that a simulation has drawn for it, or 0.
    #[allow(dead_code, reason = "only the simulator uses it")]
    pub(crate) last_random: Cell<u64>,
    thread: state::Slot,
    interrupted: interrupted::Interrupted,
}

impl FiberState {
    /// Whether `clean_up` has anything to do.
    #[inline(always)]
    pub(crate) fn needs_clean_up(&self) -> bool {
        self.thread.get().is_some() | self.interrupted.owns_memory()
    }

    /// For a deadline that is no longer in force.
    #[inline]
    pub(crate) fn forget_deadline(&self, deadline: u64) {
        self.interrupted.forget(deadline);
    }
}

/// Ends what the running fiber has used as a thread would, once its function has returned.
pub(crate) fn clean_up() {
    if let Some(caller) = Caller::current() {
        state::end(caller);
        caller.state().interrupted.free_memory();
    }
}

/// Runs `body` with libc's calls blocking the thread.
fn paused<R>(body: impl FnOnce() -> R) -> R {
    xco_hook_pause();
    let result = body();
    xco_hook_resume();
    result
}

/// Makes the blocking calls of libc block only the fiber that makes them, for all fibers of `sched`
/// and from now on. It may be called again, and from one of those fibers.
///
/// It makes a trial call, and returns `-ENOSYS` if that does not reach the hooks, as when this
/// library was loaded with `dlopen`, or only a library of the program links it. It also returns
/// `-ENOSYS` if `libxco-sched` made `sched`, which happens when that library is linked before this
/// one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_hook_enable(sched: Option<Ptr<Sched>>) -> c_int {
    let Some(sched) = sched else { return -libc::EINVAL };
    match scheduler::state_of(sched) {
        // In a simulation every call is diverted already.
        Some(state) if scheduler::is_simulated() => {
            state.separates_fibers.set(true);
            0
        }
        Some(state) if state.is_enabled.get() => 0,
        Some(state) if sleep::trial_call_arrives() => {
            debug::read_switch();
            allocator::keep_away();
            state::name_inseparable();
            scheduler::expect_signals(sched);
            state.is_enabled.set(true);
            state.separates_fibers.set(true);
            0
        }
        _ => -libc::ENOSYS,
    }
}

/// Makes the calling fiber's libc calls block the thread again, until the matching
/// `xco_hook_resume`. Use it around code that must not let another fiber in, such as a library that
/// spins on an atomic. Pauses nest. Outside a fiber it does nothing.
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
/// the thread, because the fiber held a spin lock, a stream's `flockfile` or the guard of a C++
/// static. With `XCO_HOOK_DEBUG=1` in the environment, each
/// place that makes one is also written to stderr, once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_hook_blocked_calls(sched: Ptr<Sched>) -> u64 {
    scheduler::state_of(sched).map_or(0, |state| state.blocked_calls.get())
}
