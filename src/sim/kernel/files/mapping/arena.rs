//! The real memory behind shared mappings.
//!
//! It is one sparse file in memory, in which each mapped file has a slot. So every mapping of a
//! file shows the same pages, and one real descriptor serves any number of files.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use core::ops::Range;

use libc::{MAP_FAILED, MAP_SHARED, off_t};

use crate::hook::real;
use crate::sched::sys::{Errno, Result, check, page_size};
use crate::sim::kernel::{FIRST, is_real, outside};
use crate::sim::model::fail_if;

/// How much of a file can be mapped. It is the size of the largest file on ext4.
pub const SLOT: u64 = 1 << 44;
/// The arena's size. A page that is mapped from beyond this gives `SIGBUS`.
pub const END: u64 = 1 << 62;

/// A real descriptor, with a number that the program cannot reach.
struct Real(c_int);

impl Real {
    fn new(open: &dyn Fn() -> c_int) -> Result<Self> {
        let this = Self(check(outside(open))?);
        fail_if(this.0 >= FIRST, libc::ENFILE)?;
        if is_real(this.0) { Self::new(open) } else { Ok(this) }
    }

    fn in_memory(size: u64) -> Result<Self> {
        // SAFETY: the name is a C string.
        let this =
            Self::new(&|| unsafe { libc::memfd_create(c"xco-sim".as_ptr(), libc::MFD_CLOEXEC) })?;
        // SAFETY: it takes only numbers.
        check(outside(|| unsafe { libc::ftruncate(this.0, size as off_t) })).map(|_| this)
    }

    fn for_reading(path: &CStr) -> Result<Self> {
        // SAFETY: the path is a C string.
        Self::new(&|| unsafe { real::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC, 0) })
    }

    /// Returns how many bytes it has read.
    fn read(&self, at: u64, into: &mut [u8]) -> Option<usize> {
        // SAFETY: the buffer is a slice.
        unsafe { real::pread(self.0, into.as_mut_ptr().cast(), into.len(), at as off_t) }
            .try_into()
            .ok()
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's.
        unsafe { real::close(self.0) };
    }
}

pub struct Arena {
    memory: Real,
    /// Tells which pages of a mapping have been touched, if that can be relied on.
    page_map: Option<Real>,
    /// Where the slots start that have never been used, and those that are free again. There
    /// is none at 0: when Linux punches a hole inside a file's first page, it takes all other pages
    /// out of the file's mappings, which hides that they were touched.
    unused: Cell<u64>,
    free: RefCell<Vec<u64>>,
}

/// The start of one of the real kernel's files. It is empty if there is no such file.
fn setting(path: &CStr) -> String {
    let mut text = [0; 256];
    let length = Real::for_reading(path).ok().and_then(|file| file.read(0, &mut text));
    String::from_utf8_lossy(&text[..length.unwrap_or(0)]).into()
}

/// A kernel that swaps, or splits huge pages, may take a touched page out of a mapping by itself.
fn open_page_map() -> Option<Real> {
    let swaps = setting(c"/proc/swaps").lines().count() > 1;
    let huge = setting(c"/sys/kernel/mm/transparent_hugepage/shmem_enabled");
    let is_huge = ["[always]", "[within_size]", "[force]"].iter().any(|it| huge.contains(it));
    Real::for_reading(c"/proc/self/pagemap").ok().filter(|_| !swaps && !is_huge)
}

/// Makes a private mapping of the bytes that `fill` writes. Unlike anonymous memory, a page that the
/// program discards has them again.
///
/// # Safety
/// The addresses are the caller's to replace.
pub unsafe fn map_copy(
    (address, length): (usize, usize),
    protection: c_int,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<()> {
    let copy = Real::in_memory(length as u64)?;
    let map = |protection, kind| {
        let flags = kind | libc::MAP_FIXED | libc::MAP_NORESERVE;
        // SAFETY: the caller's contract.
        let start =
            outside(|| unsafe { libc::mmap(address as _, length, protection, flags, copy.0, 0) });
        fail_if(start == MAP_FAILED, Errno::last().0)
    };
    map(libc::PROT_READ | libc::PROT_WRITE, MAP_SHARED)?;
    // SAFETY: they have just been mapped.
    fill(unsafe { core::slice::from_raw_parts_mut(address as _, length) })?;
    map(protection, libc::MAP_PRIVATE)
}

impl Arena {
    pub fn new() -> Result<Self> {
        Ok(Self {
            memory: Real::in_memory(END)?,
            page_map: open_page_map(),
            unused: Cell::new(SLOT),
            free: RefCell::default(),
        })
    }

    /// Returns where the slot starts. It reads as zeros.
    pub fn take_slot(&self) -> Result<u64> {
        self.free.borrow_mut().pop().map(Ok).unwrap_or_else(|| {
            fail_if(self.unused.get() == END, libc::ENOMEM)?;
            Ok(self.unused.replace(self.unused.get() + SLOT))
        })
    }

    pub fn free_slot(&self, start: u64) {
        self.clear(start..start + SLOT);
        self.free.borrow_mut().push(start);
    }

    pub fn read(&self, at: u64, into: &mut [u8]) {
        assert_eq!(self.memory.read(at, into), Some(into.len()), "cannot read a mapped file");
    }

    pub fn write(&self, at: u64, from: &[u8]) {
        // SAFETY: the buffer is a slice.
        let count =
            unsafe { real::pwrite(self.memory.0, from.as_ptr().cast(), from.len(), at as off_t) };
        assert_eq!(count, from.len() as isize, "no memory for a mapped file");
    }

    /// Makes a range read as zeros, and frees its pages.
    pub fn clear(&self, range: Range<u64>) {
        let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        let (start, length) = (range.start as off_t, (range.end - range.start) as off_t);
        // SAFETY: it takes only numbers.
        let result = outside(|| unsafe { libc::fallocate(self.memory.0, punch, start, length) });
        assert_eq!(result, 0, "cannot clear a mapped file");
    }

    /// The first place from `at` on that has ever been written or touched.
    pub fn next_used(&self, at: u64) -> Option<u64> {
        // SAFETY: it takes only numbers.
        outside(|| unsafe { libc::lseek(self.memory.0, at as off_t, libc::SEEK_DATA) })
            .try_into()
            .ok()
    }

    /// Maps the arena from `at` on, and returns the address.
    ///
    /// # Safety
    /// As for `mmap`, whose flags `placement` adds to.
    pub unsafe fn map(
        &self,
        (address, length): (usize, usize),
        protection: c_int,
        placement: c_int,
        at: u64,
    ) -> Result<usize> {
        let (flags, fd) = (MAP_SHARED | placement, self.memory.0);
        // SAFETY: the caller's contract.
        outside(|| unsafe {
            let start = libc::mmap(address as _, length, protection, flags, fd, at as off_t);
            fail_if(start == MAP_FAILED, Errno::last().0)?;
            // Valgrind takes that flag for a hint.
            if placement == libc::MAP_FIXED_NOREPLACE && start as usize != address {
                libc::munmap(start, length);
                return Err(Errno(libc::EEXIST));
            }
            Ok(start as usize)
        })
    }

    /// Tells for each page of a mapping of the arena whether the program may have touched it since
    /// the last such call. The real kernel adds a page to a mapping at the first access, so this
    /// looks which are there, and takes them out again. Their bytes stay in the arena.
    pub fn take_touched(&self, pages: Range<usize>) -> Vec<bool> {
        const ENTRY: usize = size_of::<u64>();
        const PRESENT_OR_MOVING: u64 = 0b11 << 62;
        let mut entries = vec![0; pages.len() / page_size() * ENTRY];
        let at = (pages.start / page_size() * ENTRY) as u64;
        if self.page_map.as_ref().and_then(|it| it.read(at, &mut entries)) != Some(entries.len()) {
            return vec![true; entries.len() / ENTRY];
        }
        let is_touched = |&entry| u64::from_ne_bytes(entry) & PRESENT_OR_MOVING != 0;
        let touched = Vec::from_iter(entries.as_chunks().0.iter().map(is_touched));
        if touched.contains(&true) {
            // SAFETY: a shared mapping loses nothing by this.
            outside(|| unsafe {
                libc::madvise(pages.start as _, pages.len(), libc::MADV_DONTNEED)
            });
        }
        touched
    }
}
