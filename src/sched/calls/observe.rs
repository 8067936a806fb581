//! Observing a scheduler
//!
//! A scheduler can keep a timeline for Perfetto, report a fiber that stalls its thread, time its
//! steps and measure its stacks. A step is one turn of a fiber or a state machine. These times are
//! real, even on the virtual clock. Environment variables turn on the same things with no change
//! to the program: see docs/debugging.md.

use core::ffi::{c_char, c_int};
use core::mem::offset_of;

use crate::ptr::{Ptr, Size};
use crate::sched::observe::Settings;
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::{self, Options};
use crate::sched::sys::{Errno, Result, ToC, keeping_errno};

/// Flag: time the steps, for `xco_sched_counters`. Observing anything else does that too.
pub const XCO_SCHED_OBSERVE_TIMES: u64 = 1;
/// Flag: measure stacks, for `xco_sched_stack_use`. Each fiber then costs a few system calls.
pub const XCO_SCHED_OBSERVE_STACKS: u64 = 2;

#[repr(C)]
pub struct SchedObserveOptions {
    pub size: Size,
    pub flags: u64,
    /// Keep a timeline of the last this many steps and sleeps, at 128 bytes each.
    pub trace_events: Size,
    /// Report on stderr, with a backtrace, each step that holds the thread for this long. It starts
    /// a thread and installs a handler for `SIGURG`. Except on Linux, it gives `-ENOSYS`.
    pub stall_limit: u64,
}

#[repr(C)]
pub struct SchedCounters {
    /// The caller sets this to the struct's `sizeof`.
    pub size: Size,
    /// Fibers that have not ended.
    pub alive: u64,
    /// Those of them that wait only for their turn.
    pub ready: u64,
    /// Fibers since the scheduler was made.
    pub spawned: u64,
    /// Jobs that wait for a thread of the pool.
    pub pool_queue: u64,
    /// The sizes of the stacks that fibers have, in bytes. Only what they touched takes memory.
    pub stacks_in_use: u64,
    /// The sizes of the stacks that are kept, with their memory, for later fibers.
    pub stacks_spare: u64,
    /// Steps. This and the times below advance only while the scheduler is observed.
    pub switches: u64,
    /// The time in steps.
    pub busy: u64,
    pub longest_step: u64,
    /// The time for which `xco_sched_run` slept.
    pub idle: u64,
    /// The time from ready to running, summed over the steps. It may wrap around.
    pub delay: u64,
    pub longest_delay: u64,
}

#[repr(C)]
pub struct SchedStackUse {
    /// The caller sets this to the struct's `sizeof`.
    pub size: Size,
    pub name: [c_char; 32],
    /// Fibers with no name are told apart by the address of their function. For others this is 0.
    pub function: usize,
    /// The most that any fiber of this name has used, in bytes, as whole pages.
    pub deepest: Size,
    /// The size of that fiber's stack.
    pub stack_size: Size,
}

impl Options for SchedObserveOptions {
    const FIRST_SIZE: usize = offset_of!(Self, stall_limit) + size_of::<u64>();
}

impl Options for SchedCounters {
    const FIRST_SIZE: usize = offset_of!(Self, longest_delay) + size_of::<u64>();
}

impl Options for SchedStackUse {
    const FIRST_SIZE: usize = offset_of!(Self, stack_size) + size_of::<usize>();
}

/// Fills a struct of any release with what `make` gives for its size. The fields of a later release
/// become zero.
///
/// # Safety
/// `out` is null, or starts with its size and is that long.
unsafe fn fill<T: Options>(out: *mut T, make: impl FnOnce(usize) -> Result<T>) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe {
        let size = out.cast::<usize>().as_ref().copied().filter(|&size| size >= T::FIRST_SIZE);
        let (size, out) = (size.ok_or(Errno::INVAL)?, out.cast::<u8>());
        let ours = make(size)?;
        out.write_bytes(0, size);
        out.copy_from_nonoverlapping((&raw const ours).cast(), size.min(size_of::<T>()));
    }
    Ok(())
}

/// Sets what is observed from now on, in place of what an earlier call set. NULL stands for
/// nothing. What the environment has turned on stays on. A change of `trace_events` empties the
/// timeline.
///
/// If it fails, nothing has changed. In a simulation it gives `-ENOSYS`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_observe(
    sched: Ptr<Sched>,
    options: *const SchedObserveOptions,
) -> c_int {
    let observe = || {
        // SAFETY: the caller's contract.
        let SchedObserveOptions { flags, trace_events, stall_limit, .. } =
            unsafe { options::read(options) }?;
        if flags & !(XCO_SCHED_OBSERVE_TIMES | XCO_SCHED_OBSERVE_STACKS) != 0 {
            return Err(Errno::INVAL);
        }
        field!(sched, observer).request(Settings {
            times_steps: flags & XCO_SCHED_OBSERVE_TIMES != 0,
            measures_stacks: flags & XCO_SCHED_OBSERVE_STACKS != 0,
            events: trace_events,
            stall_limit,
        })
    };
    keeping_errno(observe).to_c()
}

/// Writes the timeline to `fd` as a Perfetto trace, and empties it. It blocks the thread meanwhile.
/// Traces can be joined end to end, so later calls and other schedulers may append to one file.
/// Without a timeline it gives `-EINVAL`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_write_trace(sched: Ptr<Sched>, fd: c_int) -> c_int {
    keeping_errno(|| sched.observer.write_trace(fd)).to_c()
}

/// Fills in `out`, whose `size` the caller has set. It looks at each fiber that is ready. In a
/// simulation, `stacks_spare` and the fields after it are 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_counters(sched: &Sched, out: *mut SchedCounters) -> c_int {
    let make = |size| {
        let (census, totals) = (sched.observer.census(), sched.observer.totals());
        Ok(SchedCounters {
            size,
            alive: census.alive,
            ready: census.ready,
            spawned: census.spawned,
            pool_queue: census.pool_queue,
            stacks_in_use: census.stacks_in_use,
            stacks_spare: census.stacks_spare,
            switches: totals.switches.get(),
            busy: totals.busy.get(),
            longest_step: totals.longest_step.get(),
            idle: totals.idle.get(),
            delay: totals.delay.get(),
            longest_delay: totals.longest_delay.get(),
        })
    };
    // SAFETY: the caller's contract.
    unsafe { fill(out, make) }.to_c()
}

/// Fills in `out`, whose `size` the caller has set, for the fiber name with this index. Count up
/// from 0 until the result is `-ENOENT`. A fiber is measured when it ends, and those that are alive
/// are measured at index 0. After 1,024 names, the rest share the entry "(all others)".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_stack_use(
    sched: &Sched,
    index: Size,
    out: *mut SchedStackUse,
) -> c_int {
    let make = |size| {
        let stack_use = sched.observer.stack_use();
        if index == 0 {
            stack_use.note_live(&sched.executor);
        }
        let entry = stack_use.entry(index).ok_or(Errno::NOENT)?;
        let (function, deepest, stack_size) = (entry.function, entry.deepest, entry.stack_size);
        let name = entry.name.bytes().map(|byte| byte as c_char);
        Ok(SchedStackUse { size, name, function, deepest, stack_size })
    };
    // SAFETY: the caller's contract.
    unsafe { fill(out, make) }.to_c()
}
