//! Options
//!
//! In an options struct zero means the default, and `size` is its `sizeof`, so that fields can be
//! added. The smaller struct of an older release is read as if padded with zeros. A size below the
//! first release's, or a field set that this library does not know, is `-EINVAL`.
//!
//! ```c
//! xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL};
//! ```

use core::ffi::{c_char, c_int, c_void};
use core::mem::offset_of;

use crate::ptr::{FromC, Size};
use crate::sched::driver::Choice;
use crate::sched::fiber::{Body, Call, ExecutorOptions, Name, Spawn};
use crate::sched::sys::{Errno, Result, whole_pages};

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// `CLOCK_MONOTONIC`.
    XCO_CLOCK_REAL,
    /// Starts at 0, and jumps to the next deadline whenever nothing else can happen: nothing is
    /// ready, no descriptor is ready, no pool job runs and nothing is held.
    XCO_CLOCK_VIRTUAL,
}

/// The body of `xco_sched_main`, or of a member of a scope. A negative result is a failure.
pub type FiberFn = Option<unsafe extern "C" fn(arg: *mut c_void) -> c_int>;

/// Flag: write no dump on deadlock.
pub const XCO_SCHED_QUIET: u64 = 1;
/// Flag: do I/O with epoll or kqueue.
pub const XCO_SCHED_READINESS: u64 = 256;
/// Flag: do I/O with io_uring, or fail.
pub const XCO_SCHED_IO_URING: u64 = 512;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SchedOptions {
    pub size: Size,
    pub clock: FromC<Clock>,
    /// Of each fiber: 256 KiB by default. It is rounded up to pages, and committed as touched.
    pub stack_size: Size,
    /// Below each stack: 64 KiB by default, so that a large frame cannot jump it.
    pub guard_size: Size,
    /// 0 runs what is ready in order. Any other value picks at random, and on the virtual clock,
    /// with no I/O or threads, the same value replays the same run.
    pub seed: u64,
    pub flags: u64,
}

/// Flag: the spawn switches to the new fiber, and returns when that first blocks or ends. A tree of
/// fibers is then walked depth first, on a few stacks. About one such spawn in 32 first lets the
/// other ready fibers run. It has no effect with a seed, or unless the caller is a fiber of the
/// same scheduler. Since 1.1.
pub const XCO_FIBER_AT_ONCE: u64 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct FiberOptions {
    pub size: Size,
    /// The scheduler's, by default.
    pub stack_size: Size,
    /// For reports. It is copied.
    pub name: *const c_char,
    /// Called in place of the fiber's function if that never runs.
    pub discard: Option<unsafe extern "C" fn(arg: usize)>,
    pub flags: u64,
}

/// An options struct. It starts with its size, and later releases add fields at its end.
pub(crate) trait Options {
    /// Its size in the release that introduced it. This never changes.
    const FIRST_SIZE: usize;
}

impl Options for SchedOptions {
    const FIRST_SIZE: usize = offset_of!(Self, flags) + size_of::<u64>();
}

impl Options for FiberOptions {
    const FIRST_SIZE: usize = offset_of!(Self, discard) + size_of::<usize>();
}

/// Reads an options struct of any release. Null stands for all zeros, and so do the fields that an
/// older struct lacks.
///
/// # Safety
/// `options` is null, or starts with its size and is that long. Any bytes are a valid `T`.
pub(crate) unsafe fn read<T: Options>(options: *const T) -> Result<T> {
    // SAFETY: the caller's contract.
    unsafe {
        let mut ours = core::mem::zeroed();
        if options.is_null() {
            return Ok(ours);
        }
        let (size, theirs) = (options.cast::<usize>().read(), options.cast::<u8>());
        if size < T::FIRST_SIZE || (size_of::<T>()..size).any(|at| *theirs.add(at) != 0) {
            return Err(Errno::INVAL);
        }
        if size >= size_of::<T>() {
            return Ok(options.read());
        }
        theirs.copy_to_nonoverlapping((&raw mut ours).cast(), size);
        Ok(ours)
    }
}

impl SchedOptions {
    pub(crate) fn check(&self) -> Result<()> {
        const FLAGS: u64 = XCO_SCHED_QUIET | XCO_SCHED_READINESS | XCO_SCHED_IO_URING;
        let is_known =
            self.clock == Clock::XCO_CLOCK_REAL || self.clock == Clock::XCO_CLOCK_VIRTUAL;
        if is_known && self.flags & !FLAGS == 0 { Ok(()) } else { Err(Errno::INVAL) }
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.flags & XCO_SCHED_QUIET != 0
    }

    pub(crate) fn driver(&self) -> Result<Choice> {
        match self.flags & (XCO_SCHED_READINESS | XCO_SCHED_IO_URING) {
            0 => Ok(Choice::Default),
            XCO_SCHED_READINESS => Ok(Choice::Readiness),
            XCO_SCHED_IO_URING => Ok(Choice::Uring),
            _ => Err(Errno::INVAL),
        }
    }

    pub(super) fn executor(&self) -> Result<ExecutorOptions> {
        let or = |size, default| if size == 0 { default } else { size };
        Ok(ExecutorOptions {
            has_virtual_clock: self.clock == Clock::XCO_CLOCK_VIRTUAL,
            stack_size: whole_pages(or(self.stack_size, 256 << 10))?,
            guard_size: whole_pages(or(self.guard_size, 64 << 10))?,
            seed: self.seed,
        })
    }
}

impl FiberOptions {
    /// # Safety
    /// `options` is null, or starts with its size and is that long. The rest is as for
    /// `xco_sched_spawn_with`.
    pub(crate) unsafe fn read(options: *const Self, body: Body, arg: usize) -> Result<Spawn> {
        // SAFETY: the caller's contract.
        unsafe {
            let Self { stack_size, name, discard, flags, .. } = read(options)?;
            if flags & !XCO_FIBER_AT_ONCE != 0 {
                return Err(Errno::INVAL);
            }
            let call = Call::new(body, arg, discard);
            Ok(Spawn { call, stack_size, name: Name::new(name), runs_at_once: flags != 0 })
        }
    }
}

#[cfg(test)]
mod tests;
