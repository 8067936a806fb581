//! The calls on a file's contents: reads and writes at an offset, lengths and syncs.

use core::ffi::{c_int, c_short};
use std::rc::Rc;

use libc::{AT_FDCWD, iovec, off_t};

use super::{Cost, DiskFile};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Parts, Process, as_number};
use crate::sim::model::disk::Allocation;
use crate::sim::model::net::Received;
use crate::sim::model::{Access, File, fail_if};

pub fn offset_of(offset: libc::off_t) -> Result<u64> {
    u64::try_from(offset).map_err(|_| Errno::INVAL)
}

/// The callers of `preadv2` and `pwritev2` expect that a file system may not know a flag.
fn check_flags(flags: c_int) -> Result<()> {
    fail_if(flags & !libc::RWF_HIPRI != 0, libc::EOPNOTSUPP)
}

impl Process {
    /// The open file, once the time that the access takes has passed. A descriptor that is not on
    /// the disk has no offsets, and nothing to sync.
    fn file_after(&self, fd: c_int, access: Access) -> Result<Rc<DiskFile>> {
        let otherwise = if access == Access::Sync { libc::EINVAL } else { libc::ESPIPE };
        let latency = self.seekable_file(fd, otherwise)?.latency(access);
        self.delay(latency);
        self.seekable_file(fd, otherwise)
    }

    /// Linux looks at the descriptor first, so bad buffers count only after that.
    pub fn pread(&self, fd: c_int, parts: Result<Parts>, offset: off_t) -> Result<usize> {
        let (offset, file) = (offset_of(offset)?, self.file_after(fd, Access::Read)?);
        fail_if(!file.can_read(), libc::EBADF)?;
        let read = |into: &mut [u8]| self.try_read_at((fd, &*file), into, offset);
        Ok(parts?.scatter(0, |into| read(into).map(Received::bytes))?.count)
    }

    pub fn pwrite(&self, fd: c_int, parts: Result<Parts>, offset: off_t) -> Result<usize> {
        let (offset, file) = (offset_of(offset)?, self.file_after(fd, Access::Write)?);
        fail_if(!file.can_write(), libc::EBADF)?;
        self.try_write_at((fd, &*file), &parts?.gather(0), offset)
    }

    pub fn fsync(&self, fd: c_int) -> Result<()> {
        self.try_sync((fd, &*self.file_after(fd, Access::Sync)?))
    }

    pub fn ftruncate(&self, fd: c_int, length: off_t) -> Result<()> {
        let new_length = offset_of(length)?;
        let disk = self.disk_after(Cost::Write)?;
        let file = self.opened_file(fd, libc::EINVAL)?;
        fail_if(!file.can_write(), libc::EINVAL)?;
        let result = disk.truncate(&file.node, new_length);
        self.host.note_about(
            "ftruncate({f}, {}) = {r}",
            file.subject(),
            [fd.into(), length, as_number(&result, |()| 0)],
        );
        result
    }

    pub fn fallocate(&self, fd: c_int, mode: c_int, offset: off_t, length: off_t) -> Result<()> {
        self.disk_after(Cost::Write)?;
        let file = self.opened_file(fd, libc::ESPIPE)?;
        fail_if(offset < 0 || length <= 0, libc::EINVAL)?;
        let grows = mode & libc::FALLOC_FL_KEEP_SIZE == 0;
        let how = match mode & !libc::FALLOC_FL_KEEP_SIZE {
            0 => Allocation::Reserve,
            libc::FALLOC_FL_ZERO_RANGE => Allocation::Zero,
            libc::FALLOC_FL_PUNCH_HOLE if !grows => Allocation::Punch,
            _ => return Err(Errno(libc::EOPNOTSUPP)),
        };
        fail_if(!file.can_write(), libc::EBADF)?;
        fail_if(file.fifo.is_some(), libc::ESPIPE)?;
        fail_if(!file.node.is_file(), libc::ENODEV)?;
        let result = file.allocate((offset as u64, length as u64), how, grows);
        self.host.note_about(
            "fallocate({f}, {}) = {r}",
            file.subject(),
            [fd.into(), length, as_number(&result, |()| 0)],
        );
        result
    }

    pub fn sync(&self) -> Result<()> {
        self.disk_after(Cost::Sync)?.sync_everything();
        self.host.note("sync()", [0; 3]);
        Ok(())
    }

    /// # Safety
    /// As for `preadv2`.
    pub unsafe fn preadv2(
        &self,
        fd: c_int,
        parts: *const iovec,
        count: c_int,
        offset: off_t,
        flags: c_int,
    ) -> Result<usize> {
        check_flags(flags)?;
        // SAFETY: the caller's contract.
        unsafe {
            if offset == -1 {
                self.readv(fd, parts, count)
            } else {
                self.pread(fd, Parts::from_c(parts, count as usize), offset)
            }
        }
    }

    /// # Safety
    /// As for `pwritev2`.
    pub unsafe fn pwritev2(
        &self,
        fd: c_int,
        parts: *const iovec,
        count: c_int,
        offset: off_t,
        flags: c_int,
    ) -> Result<usize> {
        let syncs = libc::RWF_SYNC | libc::RWF_DSYNC;
        check_flags(flags & !syncs)?;
        // SAFETY: the caller's contract.
        let written = unsafe {
            if offset == -1 {
                self.writev(fd, parts, count)
            } else {
                self.pwrite(fd, Parts::from_c(parts, count as usize), offset)
            }
        }?;
        if flags & syncs != 0 && written > 0 {
            self.sync_last_write(fd, written as u64)?;
        }
        Ok(written)
    }

    /// Saves the bytes that have just been written to a descriptor, if it is a regular file's.
    fn sync_last_write(&self, fd: c_int, count: u64) -> Result<()> {
        let regular = || self.disk_file(fd, 0).ok().filter(|file| file.node.is_file());
        let Some(start) = regular().map(|file| file.written_at.get()) else { return Ok(()) };
        self.disk_after(Cost::Sync)?;
        let result = regular().ok_or(Errno::BADF)?.sync_range(start..start + count);
        self.note_on("sync of a write({f}) = {r}", fd, [as_number(&result, |()| 0), 0]);
        result
    }

    pub fn lseek(&self, fd: c_int, offset: off_t, whence: c_int) -> Result<u64> {
        self.seekable_file(fd, libc::ESPIPE)?.seek(offset, whence)
    }

    pub fn truncate(&self, path: &[u8], length: off_t) -> Result<()> {
        let length = offset_of(length)?;
        self.path_call(Cost::Write, "truncate({s}) = {r}", path, |disk| {
            disk.truncate(&*self.node_at(AT_FDCWD, path, 0)?, length)
        })
    }

    /// All that a hint such as `posix_fadvise` does. `otherwise` is its error for a pipe or a
    /// socket.
    pub fn advise(&self, fd: c_int, otherwise: c_int) -> Result<()> {
        self.seekable_file(fd, otherwise).map(drop)
    }

    pub fn syncfs(&self, fd: c_int) -> Result<()> {
        self.descriptors.serial(fd).and_then(|_| self.sync())
    }

    /// A `read` that takes no time and lets no other thread run, for libc's streams. `None` if the
    /// descriptor is not on the disk, and the call may have to wait.
    pub fn read_at_once(&self, fd: c_int, into: &mut [u8]) -> Option<Result<usize>> {
        self.at_once(fd, libc::POLLIN, |file| Ok(self.try_read((fd, file), into, None)?.count))
    }

    /// As `read_at_once`.
    pub fn write_at_once(&self, fd: c_int, from: &[u8]) -> Option<Result<usize>> {
        self.at_once(fd, libc::POLLOUT, |file| self.try_write((fd, file), from, None))
    }

    fn at_once(
        &self,
        fd: c_int,
        event: c_short,
        attempt: impl FnOnce(&dyn File) -> Result<usize>,
    ) -> Option<Result<usize>> {
        match self.disk_now().and_then(|_| self.descriptors.get(fd)) {
            Ok(file) if file.is_real() => None,
            Ok(file) if file.signal().is_none() => Some(attempt(&*file)),
            Ok(file) if file.ready() & (event | libc::POLLERR | libc::POLLHUP) == event => {
                // The ordinary call deals with the end of a stream, and raises `SIGPIPE`.
                Some(attempt(&*file))
                    .filter(|it| !matches!(it, Ok(0) | Err(Errno::AGAIN | Errno::PIPE)))
            }
            Ok(_) => None,
            Err(error) => Some(Err(error)),
        }
    }
}
