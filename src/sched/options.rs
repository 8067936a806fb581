//! Options
//!
//! In an options struct zero means the default, and `size` is its `sizeof`, so that fields can be
//! added. A size that is too small, or a field set that this library does not know, is `-EINVAL`.
//!
//! ```c
//! xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL};
//! ```

use core::ffi::{CStr, c_char, c_uint};

use super::os::{Errno, Result, page_size};
use crate::ptr::Size;

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[allow(dead_code)] // C constructs them
pub enum Clock {
    /// `CLOCK_MONOTONIC`.
    #[default]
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
#[derive(Clone, Copy, Default)]
pub struct SchedOptions {
    pub size: Size,
    pub clock: Clock,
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
#[derive(Clone, Copy, Default)]
pub struct FiberOptions {
    pub size: Size,
    /// The scheduler's, by default.
    pub stack_size: Size,
    /// For reports. It is copied.
    pub name: *const c_char,
    /// Called in place of the fiber's function if that never runs.
    pub discard: Option<unsafe extern "C" fn(arg: usize)>,
}

/// # Safety
/// `options` is null, or starts with its size and is that long. Its bytes are a valid `T`.
unsafe fn read<T: Default>(options: *const T) -> Result<T> {
    if options.is_null() {
        return Ok(T::default());
    }
    // SAFETY: the caller's contract.
    unsafe {
        let extra =
            options.cast::<usize>().read().checked_sub(size_of::<T>()).ok_or(Errno::INVAL)?;
        let end = options.add(1).cast::<u8>();
        let known = (0..extra).all(|index| *end.add(index) == 0);
        if known { Ok(options.read()) } else { Err(Errno::INVAL) }
    }
}

impl SchedOptions {
    /// Checks the options and fills in the defaults.
    ///
    /// # Safety
    /// `options` is null, or starts with its size and is that long.
    pub(super) unsafe fn read(options: *const Self) -> Result<Self> {
        // SAFETY: the caller's contract. `clock` is checked before it is read as an enum.
        let options = unsafe {
            if !options.is_null()
                && (*options).size >= size_of::<Self>()
                && *(&raw const (*options).clock).cast::<c_uint>() > Clock::XCO_CLOCK_VIRTUAL as _
            {
                return Err(Errno::INVAL);
            }
            read(options)?
        };
        if options.flags & !(XCO_SCHED_QUIET | XCO_SCHED_READINESS | XCO_SCHED_IO_URING) != 0 {
            return Err(Errno::INVAL);
        }
        let or = |size, default| if size == 0 { default } else { size };
        Ok(Self {
            stack_size: whole_pages(or(options.stack_size, 256 << 10))?,
            guard_size: whole_pages(or(options.guard_size, 64 << 10))?,
            ..options
        })
    }
}

impl FiberOptions {
    /// # Safety
    /// `options` is null, or starts with its size and is that long.
    pub(super) unsafe fn read(options: *const Self) -> Result<Self> {
        // SAFETY: the caller's contract; any bytes are valid.
        unsafe { read(options) }
    }
}

pub(super) fn whole_pages(size: usize) -> Result<usize> {
    size.checked_next_multiple_of(page_size()).ok_or(Errno::NOMEM)
}

/// An environment variable, unless it is unset or empty. To be used at once.
pub(super) fn setting(name: &CStr) -> Option<&CStr> {
    // SAFETY: `getenv` returns null or a string.
    let value = unsafe { libc::getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) };
    value.filter(|value| !value.is_empty())
}
