//! Allocation that can fail.

use core::cell::Cell;
use core::ffi::c_int;
use core::ptr::null_mut;
use std::alloc::{Layout, alloc};

use super::{Errno, Result, c, check, plain};
use crate::ptr::{Out, Ptr};

/// Room for a `T`, which the caller writes and later passes to `free`.
pub(crate) fn allocate<T>() -> Result<Out<T>> {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: the size is not zero, and the pointer is checked.
    unsafe {
        let raw = alloc(Layout::new::<T>());
        if raw.is_null() { Err(Errno::NOMEM) } else { Ok(Out::from_raw(raw.cast())) }
    }
}

/// # Safety
/// `object` came from `allocate`, has been written, and is not used again.
pub(crate) unsafe fn free<T>(object: Ptr<T>) {
    // SAFETY: the caller's contract; `allocate` uses the layout that `Box` does.
    drop(unsafe { Box::from_raw(object.as_raw()) });
}

/// # Safety
/// `memory` came from `allocate`.
pub(crate) unsafe fn free_unwritten<T>(memory: Out<T>) {
    // SAFETY: the caller's contract. Nothing is dropped.
    unsafe { free(memory.address().cast::<core::mem::MaybeUninit<T>>()) }
}

pub(crate) fn page_size() -> usize {
    plain::sysconf(c::_SC_PAGESIZE).map_or(4096, |size| size as usize)
}

pub(crate) fn whole_pages(size: usize) -> Result<usize> {
    size.checked_next_multiple_of(page_size()).ok_or(Errno::NOMEM)
}

/// How a stack's guard is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum GuardKind {
    /// `MADV_GUARD_INSTALL`, not yet seen to work.
    Untried,
    /// Markers in the page table, which cost no mapping.
    Marker,
    /// `mprotect`, which splits the mapping at every guard.
    Protection,
}

/// Anonymous memory for stacks, committed only as it is touched.
pub(crate) struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    pub(crate) fn new(length: usize) -> Result<Self> {
        #[cfg(target_os = "linux")]
        const STACK: c_int = c::MAP_STACK | c::MAP_NORESERVE;
        #[cfg(not(target_os = "linux"))]
        const STACK: c_int = 0;

        let access = c::PROT_READ | c::PROT_WRITE;
        let flags = c::MAP_PRIVATE | c::MAP_ANON | STACK;
        // SAFETY: a new mapping disturbs nothing.
        let start = unsafe { c::mmap(null_mut(), length, access, flags, -1, 0) };
        if start == c::MAP_FAILED {
            return Err(Errno::NOMEM);
        }
        let mapping = Self { start: start.cast(), length };
        // One touch must not commit a huge page. This fails only where there are none.
        #[cfg(target_os = "linux")]
        // SAFETY: the mapping holds nothing yet.
        let _ = unsafe { mapping.advise(0, length, c::MADV_NOHUGEPAGE) };
        Ok(mapping)
    }

    /// The memory stays until `from_raw` takes it back.
    pub(crate) fn into_raw(self) -> *mut u8 {
        core::mem::ManuallyDrop::new(self).start
    }

    /// # Safety
    /// `start` came from `into_raw`, for a mapping of this length.
    pub(crate) unsafe fn from_raw(start: *mut u8, length: usize) -> Self {
        Self { start, length }
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn length(&self) -> usize {
        self.length
    }

    /// Gives every page its memory now, where the system can. That is faster than a fault for each.
    pub(crate) fn commit(&self) {
        #[cfg(target_os = "linux")]
        // SAFETY: this advice changes no contents.
        let _ = unsafe { self.advise(0, self.length, c::MADV_POPULATE_WRITE) };
    }

    /// Whether `discard` may be given a part that has guards in it.
    pub(crate) const DISCARD_KEEPS_GUARDS: bool = cfg!(target_os = "linux");

    /// Gives the memory of a part back to the system. If that fails, as it does for locked memory,
    /// the pages just stay.
    ///
    /// # Safety
    /// As for `advise`.
    pub(crate) unsafe fn discard(&self, offset: usize, length: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            if Self::DISCARD_KEEPS_GUARDS {
                let _ = self.advise(offset, length, c::MADV_DONTNEED);
            } else {
                self.replace(offset, length);
            }
        }
    }

    /// Maps new pages over a part. This is for macOS, where `MADV_DONTNEED` frees nothing.
    ///
    /// # Safety
    /// As for `advise`.
    unsafe fn replace(&self, offset: usize, length: usize) {
        let access = c::PROT_READ | c::PROT_WRITE;
        let flags = c::MAP_PRIVATE | c::MAP_ANON | c::MAP_FIXED;
        // SAFETY: the caller's contract.
        unsafe { c::mmap(self.start.add(offset).cast(), length, access, flags, -1, 0) };
    }

    /// # Safety
    /// The part lies inside the mapping, and nothing uses it.
    pub(crate) unsafe fn advise(&self, offset: usize, length: usize, advice: c_int) -> Result<()> {
        debug_assert!(offset + length <= self.length);
        // SAFETY: the caller's contract.
        check(unsafe { c::madvise(self.start.add(offset).cast(), length, advice) }).map(drop)
    }

    /// Makes a part inaccessible in the cheapest way that works, and notes in `kind` which that is.
    ///
    /// # Safety
    /// As for `advise`.
    pub(crate) unsafe fn guard(
        &self,
        at: usize,
        length: usize,
        kind: &Cell<GuardKind>,
    ) -> Result<()> {
        const MADV_POPULATE_READ: c_int = 22;
        const MADV_GUARD_INSTALL: c_int = 102;

        // SAFETY: the caller's contract.
        let (advise, forbid) =
            unsafe { (|advice| self.advise(at, length, advice), || self.forbid(at, length)) };
        if kind.get() == GuardKind::Protection {
            return forbid();
        }
        // An emulator may accept advice that it does not know, so see once that the guard is there.
        let works = || advise(MADV_POPULATE_READ) == Err(Errno(c::EFAULT));
        match advise(MADV_GUARD_INSTALL) {
            Err(Errno::NOMEM) => forbid(),
            Ok(()) if kind.get() == GuardKind::Marker || works() => {
                kind.set(GuardKind::Marker);
                Ok(())
            }
            _ => {
                kind.set(GuardKind::Protection);
                forbid()
            }
        }
    }

    /// Makes a part inaccessible with `mprotect`.
    ///
    /// # Safety
    /// As for `advise`.
    pub(crate) unsafe fn forbid(&self, offset: usize, length: usize) -> Result<()> {
        debug_assert!(offset + length <= self.length);
        // SAFETY: the caller's contract.
        let result = unsafe { c::mprotect(self.start.add(offset).cast(), length, c::PROT_NONE) };
        check(result).map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { c::munmap(self.start.cast(), self.length) };
    }
}

/// The index of the first such byte. libc looks at many in each step.
#[inline]
pub(crate) fn find_byte(bytes: &[u8], byte: u8) -> Option<usize> {
    // SAFETY: that many bytes are readable.
    let found = unsafe { c::memchr(bytes.as_ptr().cast(), byte.into(), bytes.len()) };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

#[cfg(test)]
mod tests {
    use super::{Mapping, page_size};

    #[test]
    fn both_ways_to_discard_drop_the_part_and_nothing_else() {
        let page = page_size();
        for discard in [Mapping::discard, Mapping::replace] {
            let Ok(memory) = Mapping::new(3 * page) else { panic!("no memory") };
            // SAFETY: all of this lies in the mapping.
            let edges = unsafe {
                memory.start().write_bytes(1, 3 * page);
                discard(&memory, page, page);
                [page - 1, page, 2 * page - 1, 2 * page].map(|at| memory.start().add(at).read())
            };
            assert_eq!(edges, [1, 0, 0, 1]);
        }
    }
}
