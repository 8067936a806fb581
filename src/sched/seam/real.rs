//! The simulator's side of the seam, in a build without it. A function that gives `None` or false
//! leaves the work to its caller, as the simulator's own does outside a simulation.

use core::cell::RefCell;
use core::ffi::{CStr, c_int, c_void};
use core::ops::Deref;
use core::sync::atomic::AtomicU32;
use std::alloc::Layout;

use crate::ptr::Ptr;
use crate::runtime::Waker;
use crate::sched::driver::AnyDriver;
pub(crate) use crate::sched::driver::kernel as system;
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::SchedOptions;
use crate::sched::stack::Stacks;
use crate::sched::sys::guest::Steering;
use crate::sched::sys::{Result, c};

/// In a simulation, returns from a hook with the result of the simulated function of that name.
macro_rules! divert {
    ($name:ident $arguments:tt) => {};
}
pub(crate) use divert;

/// The driver of a simulated scheduler.
pub(crate) enum Simulated {}

impl Deref for Simulated {
    type Target = AnyDriver;

    fn deref(&self) -> &AnyDriver {
        match *self {}
    }
}

/// Whether the caller runs on a simulated host.
pub(crate) fn is_simulated() -> bool {
    false
}

/// Whether the caller's host has been stopped, so that no more of its program may run.
pub(crate) fn has_stopped() -> bool {
    false
}

/// Tells of a `longjmp` to this buffer, which may leave a simulated signal's handler.
///
/// # Safety
/// `setjmp` has filled the buffer in.
pub(crate) unsafe fn note_jump(_target: *const c_void) {}

/// The fiber that keeps the keys and libraries' thread-local variables of a simulated thread that
/// has no storage of its own.
#[inline(always)]
pub(crate) fn keeper_of_thread_state() -> Option<crate::ptr::Ptr<crate::sched::fiber::Fiber>> {
    None
}

/// Calls `body` as if no simulation were running, so that it reaches real files.
pub(crate) fn outside<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// `ENOSYS` in a simulation, for what the scheduler cannot do there.
pub(crate) fn refuse(_what: &'static str) -> Result<()> {
    Ok(())
}

/// `Sched::new`.
pub(crate) fn new_scheduler(_options: &SchedOptions) -> Option<Result<Ptr<Sched>>> {
    None
}

/// Calls `run`, which runs the scheduler.
pub(crate) fn run_scheduler<R>(_sched: Ptr<Sched>, run: impl FnOnce() -> Result<R>) -> Result<R> {
    run()
}

/// The stacks that an earlier simulated scheduler has left.
pub(crate) fn spare_stacks() -> Option<Stacks> {
    None
}

/// Takes the waker that is to have the next turn out of `candidates`.
pub(crate) fn next_turn(_candidates: &RefCell<Vec<Ptr<Waker>>>) -> Option<Ptr<Waker>> {
    None
}

/// Starts a thread of the scheduler's own.
///
/// # Safety
/// `body` may be called with `argument`.
pub(crate) unsafe fn start_thread(
    _body: extern "C" fn(*mut c_void) -> *mut c_void,
    _argument: *mut c_void,
) -> Option<Result<c::pthread_t>> {
    None
}

/// Waits for the end of a thread that `start_thread` has started.
pub(crate) fn join_thread(_thread: c::pthread_t) -> bool {
    false
}

/// `xco_sim_maybe` and `xco_sim_goal`.
pub(crate) fn steer<'a>(_name: impl FnOnce() -> &'a CStr, _call: Steering) -> Option<bool> {
    None
}

/// A block from the simulator's own heap, while that is in use.
#[inline(always)]
pub(crate) fn allocate_apart(_layout: Layout) -> Option<*mut u8> {
    None
}

/// Whether the block came from `allocate_apart`.
#[inline(always)]
pub(crate) fn is_apart(_block: *mut u8) -> bool {
    false
}

/// # Safety
/// The block came from `allocate_apart` with this layout.
#[inline(always)]
pub(crate) unsafe fn free_apart(_block: *mut u8, _layout: Layout) {}

/// Tells that a fiber has overflowed its stack, and that the process is about to end.
pub(crate) fn note_overflow() {}

/// Lets other simulated threads run, where a real one would spin.
pub(crate) fn give_way() -> bool {
    false
}

/// Writes part of a dump to a simulated descriptor, which must have room.
pub(crate) fn write_at_once(_fd: c_int, _bytes: &[u8]) -> Option<Result<()>> {
    None
}

/// The time on the timeline, if a simulation records one.
pub(crate) fn timeline_clock() -> Option<u64> {
    None
}

/// Where a descriptor lies in a scheduler's tables. The function is its own inverse.
pub(crate) fn table_index(fd: c_int) -> c_int {
    fd
}

/// Shows `action` the process's tag for a descriptor number. One that was never open has none.
pub(crate) fn with_tag<R>(_fd: c_int, _action: impl FnOnce(&AtomicU32) -> R) -> Option<Option<R>> {
    None
}

/// `xco_io_catch_signals`.
pub(crate) fn catch_signals(_set: u64) -> Option<Result<c_int>> {
    None
}
