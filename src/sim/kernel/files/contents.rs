//! The calls on a file's contents: reads and writes at an offset, lengths and syncs.

use core::ffi::c_int;
use std::rc::Rc;

use libc::{AT_FDCWD, iovec, off_t};

use super::{Cost, DiskFile};
use crate::sched::sys::{Errno, Result, page_size};
use crate::sim::kernel::{Parts, Process, as_number};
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
        let latency = self.disk_file(fd, otherwise)?.latency(access);
        self.delay(latency);
        self.disk_file(fd, otherwise)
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

    /// As `sendfile`. With no `start` it uses and moves the file's position.
    pub fn sendfile(
        &self,
        to: c_int,
        from: c_int,
        start: Option<off_t>,
        length: usize,
    ) -> Result<usize> {
        let source = || self.disk_file(from, libc::EINVAL);
        let first = start.map(offset_of).transpose()?.unwrap_or(source()?.position.get());
        let mut buffer = [0; 4096];
        let mut sent = 0;
        while sent < length {
            let wanted = (length - sent).min(buffer.len());
            let read =
                source().and_then(|file| file.read_at(&mut buffer[..wanted], first + sent as u64));
            match read.and_then(|count| self.write_from(to, &buffer[..count])) {
                Ok(0) => break,
                Ok(count) => sent += count,
                Err(_) if sent > 0 => break,
                Err(error) => return Err(error),
            }
        }
        if let (None, Ok(file)) = (start, source()) {
            file.position.set(first + sent as u64);
        }
        Ok(sent)
    }

    pub fn ftruncate(&self, fd: c_int, length: off_t) -> Result<()> {
        let new_length = offset_of(length)?;
        let disk = self.disk_after(Cost::Write)?;
        let file = self.disk_file(fd, libc::EINVAL)?;
        fail_if(!file.can_write(), libc::EINVAL)?;
        let result = disk.truncate(&file.node, new_length);
        self.host.note("ftruncate({}, {}) = {r}", [fd.into(), length, as_number(&result, |()| 0)]);
        result
    }

    pub fn fallocate(&self, fd: c_int, offset: off_t, length: off_t) -> Result<()> {
        let disk = self.disk_after(Cost::Write)?;
        let file = self.disk_file(fd, libc::ESPIPE)?;
        fail_if(length == 0, libc::EINVAL)?;
        fail_if(!file.can_write(), libc::EBADF)?;
        let result = disk.reserve(&file.node, offset_of(offset)?, offset_of(length)?);
        self.host.note("fallocate({}, {}) = {r}", [fd.into(), length, as_number(&result, |()| 0)]);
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
        if flags & syncs != 0 && self.disk_file(fd, 0).is_ok_and(|it| it.node.is_file()) {
            self.fsync(fd)?;
        }
        Ok(written)
    }

    pub fn lseek(&self, fd: c_int, offset: off_t, whence: c_int) -> Result<u64> {
        self.disk_file(fd, libc::ESPIPE)?.seek(offset, whence)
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
        self.disk_file(fd, otherwise).map(drop)
    }

    pub fn syncfs(&self, fd: c_int) -> Result<()> {
        self.descriptors.serial(fd).and_then(|_| self.sync())
    }

    /// `mmap` of a file, whose private mapping is a copy. `map` makes anonymous memory for that.
    pub fn mmap<'a>(
        &self,
        fd: c_int,
        flags: c_int,
        offset: off_t,
        map: impl FnOnce() -> Result<&'a mut [u8]>,
    ) -> Result<()> {
        self.disk_after(Cost::Read)?;
        let file = self.disk_file(fd, libc::ENODEV)?;
        if flags & libc::MAP_TYPE != libc::MAP_PRIVATE {
            return Err(self.refuse("mmap of a file with MAP_SHARED"));
        }
        fail_if(!file.can_read(), libc::EACCES)?;
        fail_if(file.node.is_directory(), libc::ENODEV)?;
        let offset = offset_of(offset)?;
        fail_if(offset % page_size() as u64 != 0, libc::EINVAL)?;
        file.read_at(map()?, offset).map(drop)
    }

    /// `read` of a file on the disk that takes no time, for libc's streams. `None` for any other.
    pub fn read_at_once(&self, fd: c_int, into: &mut [u8]) -> Option<Result<usize>> {
        Some(self.file_at_once(fd)?.and_then(|it| Ok(self.try_read((fd, &*it), into, None)?.count)))
    }

    /// As `read_at_once`.
    pub fn write_at_once(&self, fd: c_int, from: &[u8]) -> Option<Result<usize>> {
        Some(self.file_at_once(fd)?.and_then(|file| self.try_write((fd, &*file), from, None)))
    }

    fn file_at_once(&self, fd: c_int) -> Option<Result<Rc<DiskFile>>> {
        self.disk_now().and_then(|_| self.descriptors.get_as(fd)).transpose()
    }
}
