//! Options
//!
//! In an options struct zero means the default, and `size` is its `sizeof`, so that fields can be
//! added. A size that is too small, or a field set that this library does not know, is `-EINVAL`.
//!
//! ```c
//! xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL};
//! ```

use core::ffi::c_char;

use crate::coro::cotask::CotaskFn;
use crate::ptr::{FromC, Size};
use crate::sched::driver::Choice;
use crate::sched::fiber::{ExecutorOptions, Name, Spawn};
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
}

/// Reads an options struct. Null stands for all zeros.
///
/// # Safety
/// `options` is null, or starts with its size and is that long. Any bytes are a valid `T`.
pub(crate) unsafe fn read<T>(options: *const T) -> Result<T> {
    // SAFETY: the caller's contract.
    unsafe {
        if options.is_null() {
            return Ok(core::mem::zeroed());
        }
        let extra =
            options.cast::<usize>().read().checked_sub(size_of::<T>()).ok_or(Errno::INVAL)?;
        let end = options.add(1).cast::<u8>();
        let known = (0..extra).all(|index| *end.add(index) == 0);
        if known { Ok(options.read()) } else { Err(Errno::INVAL) }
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

    pub(super) fn driver(&self) -> Result<Choice> {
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
    pub(crate) unsafe fn read(options: *const Self, body: CotaskFn, arg: usize) -> Result<Spawn> {
        // SAFETY: the caller's contract.
        unsafe {
            let Self { stack_size, name, discard, .. } = read(options)?;
            Ok(Spawn { body, arg, stack_size, name: Name::new(name), discard })
        }
    }
}
