//! `mmap` and the other calls on mappings. Memory that shows no simulated file is the real
//! kernel's, and a private mapping of a file is such a mapping of a copy.
//!
//! A shared mapping is a real one, of a copy of the file in the `arena`. A write to the file goes
//! to both. A store goes only to the copy, and becomes an unsynced write when something depends on
//! it: a read, a write or a sync of that range, or the end of the mapping or of its process. The
//! bytes are compared for that, so the run does not depend on how the real kernel handles pages.

mod arena;
mod calls;
mod mirror;
mod retired;
mod table;

use core::ffi::c_int;
use core::ops::Range;
use std::rc::Rc;

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, PROT_WRITE, off_t};

use self::mirror::MappedFile;
use self::table::Mapping;
use super::{Cost, DiskFile, faults};
use crate::sched::sys::{Errno, Result, page_size};
use crate::sim::kernel::{Process, as_number, outside};
use crate::sim::model::disk::{Body, Device, EVERYTHING, Mirror};
use crate::sim::model::{Access, fail_if};

pub use self::retired::forget_retired;
pub use self::table::Mappings;

/// The whole pages that a call means. There are none if the real kernel would refuse the range.
fn pages(address: usize, length: usize) -> Range<usize> {
    let end = address.checked_add(length).and_then(|it| it.checked_next_multiple_of(page_size()));
    address..end.filter(|_| address.is_multiple_of(page_size())).unwrap_or(address)
}

impl Mappings {
    /// Makes a real call that, if it succeeds, takes away whatever was at these addresses.
    fn replacing<T>(&self, addresses: Range<usize>, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let parts = self.within(&addresses);
        parts.iter().for_each(|part| part.file.collect_from(part));
        outside(call).inspect(|_| parts.iter().for_each(|part| self.remove(part)))
    }

    /// Makes a mapping like `model`, whose addresses are a wish unless `flags` say otherwise.
    ///
    /// # Safety
    /// As for `mmap`.
    unsafe fn map(&self, model: Mapping, flags: c_int) -> Result<usize> {
        fail_if(model.bytes().end > arena::SLOT, libc::ENOMEM)?;
        let (wish, length) = (model.addresses.start, model.addresses.len());
        let placement = flags & (MAP_FIXED | libc::MAP_FIXED_NOREPLACE);
        let (arena, nowhere) = (&model.file.arena, arena::END + model.offset);
        // SAFETY: the caller's contract.
        let start = self.replacing(replaced_by_mmap(wish, length, flags), || unsafe {
            arena.map((wish, length), model.protection, placement, nowhere)
        })?;
        let mapping = Mapping { addresses: start..start + length, ..model };
        if let Some(part) = mapping.showing(&(0..mapping.file.end_of_pages())) {
            // SAFETY: nothing knows of the new pages yet.
            let undo = |_: &Errno| _ = outside(|| unsafe { libc::munmap(start as _, length) });
            part.connect(true).inspect_err(undo)?;
        }
        mapping.file.load(mapping.bytes());
        self.insert(mapping);
        Ok(start)
    }

    /// # Safety
    /// As for `mmap`.
    unsafe fn map_anonymous(
        &self,
        (address, length): (usize, usize),
        protection: c_int,
        flags: c_int,
    ) -> Result<usize> {
        self.replacing(replaced_by_mmap(address, length, flags), || {
            // SAFETY: the caller's contract.
            let start = unsafe {
                libc::mmap(address as _, length, protection, flags | MAP_ANONYMOUS, -1, 0)
            };
            fail_if(start == MAP_FAILED, Errno::last().0).map(|()| start as usize)
        })
    }
}

fn replaced_by_mmap(address: usize, length: usize, flags: c_int) -> Range<usize> {
    pages(address, if flags & MAP_FIXED != 0 { length } else { 0 })
}

impl Process {
    /// # Safety
    /// As for `mmap`.
    pub unsafe fn mmap(
        &self,
        address: usize,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: off_t,
    ) -> Result<usize> {
        fail_if(!(offset as usize).is_multiple_of(page_size()), libc::EINVAL)?;
        if flags & MAP_ANONYMOUS != 0 {
            // SAFETY: the caller's contract.
            return unsafe {
                self.host.world.mappings.map_anonymous((address, length), protection, flags)
            };
        }
        self.disk_after(Cost::Read)?;
        let result = self.opened_file(fd, libc::ENODEV).and_then(|file| {
            // SAFETY: the caller's contract.
            unsafe { self.map_file(file, (address, length), protection, flags, offset as u64) }
        });
        self.note_on("mmap({f}, at {}) = {r}", fd, [offset, as_number(&result, |_| 0)]);
        result
    }

    /// # Safety
    /// As for `mmap`.
    unsafe fn map_file(
        &self,
        description: Rc<DiskFile>,
        (address, length): (usize, usize),
        protection: c_int,
        flags: c_int,
        offset: u64,
    ) -> Result<usize> {
        let (mappings, node) = (&self.host.world.mappings, &*description.node);
        fail_if(length == 0, libc::EINVAL)?;
        let length = length.checked_next_multiple_of(page_size()).ok_or(Errno::NOMEM)?;
        let end = address.checked_add(length).ok_or(Errno::NOMEM)?;
        fail_if(offset.saturating_add(length as u64) > i64::MAX as u64, libc::EOVERFLOW)?;
        let is_shared = match flags & libc::MAP_TYPE {
            libc::MAP_PRIVATE => false,
            // That flag is for memory that keeps its contents through a power cut.
            libc::MAP_SHARED_VALIDATE if flags & libc::MAP_SYNC != 0 => {
                return Err(Errno(libc::EOPNOTSUPP));
            }
            libc::MAP_SHARED | libc::MAP_SHARED_VALIDATE => true,
            _ => return Err(Errno::INVAL),
        };
        let writes = is_shared && protection & PROT_WRITE != 0;
        fail_if(!description.can_read() || writes && !description.can_write(), libc::EACCES)?;

        // SAFETY: the caller's contract. The pages of a copy are ours until we return.
        unsafe {
            match node.body {
                Body::Device(Device::Zero) => {
                    mappings.map_anonymous((address, length), protection, flags)
                }
                Body::File(_) if is_shared => {
                    let (file, addresses) = (MappedFile::of(&self.host, node)?, address..end);
                    mappings
                        .map(Mapping { addresses, offset, protection, file, description }, flags)
                }
                Body::File(_) => {
                    faults::maybe_fail(&self.host, Access::Read)?;
                    let copy = mappings.map_anonymous((address, length), libc::PROT_NONE, flags)?;
                    let fill =
                        |into: &mut [u8]| self.disk_now()?.read(node, offset, into).map(drop);
                    arena::map_copy((copy, length), protection, fill)
                        .inspect_err(|_| _ = self.munmap(copy, length))
                        .map(|()| copy)
                }
                _ => Err(Errno(libc::ENODEV)),
            }
        }
    }

    /// For a process that has been killed. Its stores become unsynced writes, and its mappings lose
    /// their tie to the disk.
    pub fn retire_mappings(&self) {
        let files =
            Vec::from_iter(self.host.disk.mirrors().into_iter().filter_map(MappedFile::behind));
        // libc's list of robust mutexes must not lead into a mapping that has gone. Only a kernel
        // that still has power marks them in the file.
        let free_mutexes = || self.host.world.locks.abandon_all_robust(self);
        self.host.has_power.get().then(free_mutexes);
        files.iter().for_each(|file| file.collect(EVERYTHING));
        free_mutexes();
        for file in files {
            for mapping in file.mappings() {
                self.host.world.mappings.remove(&mapping);
                // SAFETY: a disk's files are mapped only by its host's process.
                unsafe { retired::retire(mapping.addresses) };
            }
        }
    }
}
