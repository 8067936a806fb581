//! Allocation that can fail.

use core::ffi::c_int;
use core::ptr::null_mut;
use std::alloc::{Layout, alloc};

use super::{Errno, Result, check};
use crate::ptr::Ptr;

/// Room for a `T`, which the caller writes and later passes to `free`.
pub(crate) fn allocate<T>() -> Result<Ptr<T>> {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: the size is not zero, and the pointer is checked.
    unsafe {
        let raw = alloc(Layout::new::<T>());
        if raw.is_null() { Err(Errno::NOMEM) } else { Ok(Ptr::from_raw(raw.cast())) }
    }
}

/// # Safety
/// `object` came from `allocate`, has been written, and is not used again.
pub(crate) unsafe fn free<T>(object: Ptr<T>) {
    // SAFETY: the caller's contract; `allocate` uses the layout that `Box` does.
    drop(unsafe { Box::from_raw(object.as_raw()) });
}

pub(crate) fn page_size() -> usize {
    // SAFETY: no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Keeps what one thread writes off the cache lines that another does.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Apart<T>(pub(crate) T);

/// Anonymous memory for stacks, committed only as it is touched.
pub(crate) struct Mapping {
    pub(crate) start: *mut u8,
    pub(crate) length: usize,
}

impl Mapping {
    pub(crate) fn new(length: usize) -> Result<Self> {
        #[cfg(target_os = "linux")]
        const STACK: c_int = libc::MAP_STACK | libc::MAP_NORESERVE;
        #[cfg(not(target_os = "linux"))]
        const STACK: c_int = 0;

        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | STACK;
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe { libc::mmap(null_mut(), length, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(Errno::NOMEM);
        }
        let mapping = Self { start: start.cast(), length };
        // One touch must not commit a huge page. This fails only where there are none.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(0, length, libc::MADV_NOHUGEPAGE);
        Ok(mapping)
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        address.wrapping_sub(self.start.addr()) < self.length
    }

    /// `madvise`, on a part that holds nothing of value.
    pub(crate) fn advise(&self, offset: usize, length: usize, advice: c_int) -> Result<()> {
        debug_assert!(offset + length <= self.length);
        // SAFETY: the range is ours.
        check(unsafe { libc::madvise(self.start.add(offset).cast(), length, advice) }).map(drop)
    }

    /// Makes a part inaccessible.
    pub(crate) fn forbid(&self, offset: usize, length: usize) -> Result<()> {
        debug_assert!(offset + length <= self.length);
        // SAFETY: the range is ours.
        let result =
            unsafe { libc::mprotect(self.start.add(offset).cast(), length, libc::PROT_NONE) };
        check(result).map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}
