//! The calls on a range of addresses, of which any part may show a simulated file.

use core::ffi::c_int;
use core::ops::Range;

use libc::{MAP_FAILED, MREMAP_DONTUNMAP, MREMAP_FIXED, MREMAP_MAYMOVE, MS_ASYNC, MS_SYNC};

use super::pages;
use super::table::{Mapping, Mappings};
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::files::Cost;
use crate::sim::kernel::{Process, as_number, outside};
use crate::sim::model::disk::{Allocation, overlap};
use crate::sim::model::fail_if;

/// Linux's `MADV_COLLAPSE`.
const COLLAPSE: c_int = 25;

impl Mappings {
    /// Calls `on_file` for the parts of a range that show files, and `on_other` with the address
    /// and length of what lies between. It goes upwards, and stops at an error.
    fn for_each_part(
        &self,
        (address, length): (usize, usize),
        mut on_other: impl FnMut(usize, usize) -> Result<()>,
        mut on_file: impl FnMut(Mapping) -> Result<()>,
    ) -> Result<()> {
        let Range { start: mut at, end } = pages(address, length);
        let parts = self.within(&(at..end));
        if parts.is_empty() {
            return on_other(address, length);
        }
        for part in parts {
            if at < part.addresses.start {
                on_other(at, part.addresses.start - at)?;
            }
            at = part.addresses.end;
            on_file(part)?;
        }
        if at < end { on_other(at, end - at) } else { Ok(()) }
    }
}

fn really(call: impl FnOnce() -> c_int) -> Result<()> {
    check(outside(call)).map(drop)
}

impl Process {
    /// # Safety
    /// As for `munmap`.
    pub unsafe fn munmap(&self, address: usize, length: usize) -> Result<()> {
        // SAFETY: the caller's contract.
        let unmap = || really(|| unsafe { libc::munmap(address as _, length) });
        self.host.world.mappings.replacing(pages(address, length), unmap)
    }

    /// # Safety
    /// As for `mprotect`.
    pub unsafe fn mprotect(&self, address: usize, length: usize, protection: c_int) -> Result<()> {
        let mappings = &self.host.world.mappings;
        // SAFETY: the caller's contract.
        let protect = |at, size| really(|| unsafe { libc::mprotect(at as _, size, protection) });
        mappings.for_each_part((address, length), protect, |old| {
            let new = Mapping { protection, ..old };
            fail_if(new.is_writable() && !new.description.can_write(), libc::EACCES)?;
            let Range { start, end } = new.addresses;
            mappings.replacing(start..end, || protect(start, end - start))?;
            mappings.insert(new);
            Ok(())
        })
    }

    /// # Safety
    /// As for `madvise`.
    pub unsafe fn madvise(&self, address: usize, length: usize, advice: c_int) -> Result<()> {
        let mut result = Ok(());
        // SAFETY: the caller's contract.
        let advise = |at, size| really(|| unsafe { libc::madvise(at as _, size, advice) });
        let on_other = |at, size| defer_gap(advise(at, size), &mut result);
        self.host.world.mappings.for_each_part(
            (address, length),
            on_other,
            |part| match advice {
                libc::MADV_REMOVE => {
                    fail_if(!part.description.can_write(), libc::EACCES)?;
                    part.description.allocate(
                        (part.offset, part.addresses.len() as u64),
                        Allocation::Punch,
                        false,
                    )
                }
                libc::MADV_NORMAL..=libc::MADV_WILLNEED | libc::MADV_HUGEPAGE | COLLAPSE => Ok(()),
                _ => {
                    // It may take pages out of the mapping, which hides that they were touched.
                    part.file.collect_from(&part);
                    advise(part.addresses.start, part.addresses.len())
                }
            },
        )?;
        result
    }

    pub fn msync(&self, address: usize, length: usize, flags: c_int) -> Result<()> {
        let (mappings, mut result) = (&self.host.world.mappings, Ok(()));
        let is_known = flags & !(MS_SYNC | MS_ASYNC | libc::MS_INVALIDATE) == 0;
        fail_if(!is_known || flags & MS_SYNC != 0 && flags & MS_ASYNC != 0, libc::EINVAL)?;
        let saves = flags & MS_SYNC != 0 && !mappings.within(&pages(address, length)).is_empty();
        if saves {
            self.disk_after(Cost::Sync)?;
        }
        // SAFETY: it changes no memory.
        let sync = |at, size| really(|| unsafe { libc::msync(at as _, size, flags) });
        let on_other = |at, size| defer_gap(sync(at, size), &mut result);
        mappings.for_each_part((address, length), on_other, |part| {
            // As on Linux, a mapping of a file that was opened only for reading saves nothing.
            if !saves || !part.description.can_write() {
                return Ok(());
            }
            let result = part.description.sync_range(part.bytes());
            let numbers =
                [part.addresses.len() as i64, part.offset as i64, as_number(&result, |()| 0)];
            self.host.note("msync({} bytes, at {}) = {r}", numbers);
            result
        })?;
        result
    }

    /// A mapping of a file that grows and may move always does, so the run does not depend on what
    /// lies behind it.
    ///
    /// # Safety
    /// As for `mremap`.
    pub unsafe fn mremap(
        &self,
        address: usize,
        old_length: usize,
        new_length: usize,
        flags: c_int,
        target: usize,
    ) -> Result<usize> {
        let (mappings, has) = (&self.host.world.mappings, |flag| flags & flag != 0);
        let replaced = pages(target, if has(MREMAP_FIXED) { new_length } else { 0 });
        let Some(first) = mappings.within(&pages(address, 1)).pop() else {
            return mappings.replacing(replaced, || {
                // SAFETY: the caller's contract.
                let new =
                    unsafe { libc::mremap(address as _, old_length, new_length, flags, target) };
                fail_if(new == MAP_FAILED, Errno::last().0).map(|()| new as usize)
            });
        };

        let (old, length) = (pages(address, old_length), pages(0, new_length).len());
        let must_move = has(MREMAP_FIXED | MREMAP_DONTUNMAP);
        let is_wrong = has(!(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP))
            || length == 0
            || must_move && !has(MREMAP_MAYMOVE)
            || has(MREMAP_DONTUNMAP) && old.len() != length
            || has(MREMAP_FIXED) && (replaced.is_empty() || overlap(&old, &replaced).is_some());
        fail_if(is_wrong, libc::EINVAL)?;
        let unmap = |range: Range<usize>| match range.len() {
            0 => Ok(()),
            // SAFETY: the caller's contract.
            size => unsafe { self.munmap(range.start, size) },
        };
        if length <= old.len() && !must_move {
            return unmap(address + length..old.end).map(|()| address);
        }

        let kept = address..address + old.len().min(length);
        let parts = mappings.within(&kept);
        let is_whole = parts.last().is_none_or(|last| last.addresses.end == kept.end)
            && parts.windows(2).all(|pair| pair[0].is_continued_by(&pair[1]));
        fail_if(!is_whole, libc::EFAULT)?;
        if !has(MREMAP_MAYMOVE) {
            let addresses = old.end..address.checked_add(length).ok_or(Errno::NOMEM)?;
            let more = Mapping { addresses, offset: first.offset + old.len() as u64, ..first };
            // SAFETY: it replaces nothing.
            let grown = unsafe { mappings.map(more, libc::MAP_FIXED_NOREPLACE) };
            return grown.map(|_| address).map_err(|_| Errno::NOMEM);
        }
        let (addresses, placement) =
            if has(MREMAP_FIXED) { (replaced, libc::MAP_FIXED) } else { (0..length, 0) };
        // SAFETY: the caller's contract.
        let new = unsafe { mappings.map(Mapping { addresses, ..first }, placement) }?;
        if has(MREMAP_DONTUNMAP) { Ok(new) } else { unmap(old).map(|()| new) }
    }
}

/// `msync` and `madvise` go on past addresses where nothing is mapped, and report them at the end.
fn defer_gap(result: Result<()>, deferred: &mut Result<()>) -> Result<()> {
    if result == Err(Errno::NOMEM) {
        *deferred = result;
        return Ok(());
    }
    result
}
