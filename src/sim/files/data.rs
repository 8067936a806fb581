//! The calls on a file's contents: reads and writes at an offset, lengths and syncs.

use std::ffi::{c_char, c_int, c_uint};
use std::rc::Rc;

use libc::{AT_FDCWD, iovec, off_t};

use super::file::DiskFile;
use super::{Cost, disk_after, disk_file, node_at, outcome, path_call};
use crate::sim::define::{bytes_of, fail_if, offset_of, readable, writable};
use crate::sim::{Access, Errno, File, Process, Result};

/// The open file, once the time that the access takes has passed. A descriptor that is not on the
/// disk has no offsets, and nothing to sync.
fn file_after(process: &'static Process, fd: c_int, access: Access) -> Result<Rc<DiskFile>> {
    let otherwise = if access == Access::Sync { libc::EINVAL } else { libc::ESPIPE };
    let latency = disk_file(process, fd, otherwise)?.latency(access);
    process.delay(latency);
    disk_file(process, fd, otherwise)
}

/// # Safety
/// `parts` has `count` elements.
unsafe fn parts_of<'a>(parts: *const iovec, count: c_int) -> Result<&'a [iovec]> {
    fail_if(!(0..=libc::UIO_MAXIOV).contains(&count), libc::EINVAL)?;
    // SAFETY: the caller's contract.
    unsafe { readable(parts, count as usize) }
}

/// Calls `transfer` with each part and the bytes moved before it, until one falls short.
fn each_part(
    parts: &[iovec],
    mut transfer: impl FnMut(&iovec, u64) -> Result<usize>,
) -> Result<usize> {
    let mut total = 0;
    for part in parts {
        match transfer(part, total as u64) {
            Ok(count) if count == part.iov_len => total += count,
            Ok(count) => return Ok(total + count),
            Err(_) if total > 0 => break,
            Err(error) => return Err(error),
        }
    }
    Ok(total)
}

fn note(process: &Process, what: &'static str, fd: c_int, offset: u64, result: &Result<usize>) {
    process.host.note(what, [fd.into(), offset as i64, outcome(result, |&count| count as i64)]);
}

/// # Safety
/// As `preadv`.
pub(super) unsafe fn read(
    process: &'static Process,
    fd: c_int,
    parts: *const iovec,
    count: c_int,
    offset: off_t,
) -> Result<usize> {
    let (offset, file) = (offset_of(offset)?, file_after(process, fd, Access::Read)?);
    fail_if(!file.can_read(), libc::EBADF)?;
    // SAFETY: the caller's contract.
    let parts = unsafe { parts_of(parts, count) }?;
    let result = each_part(parts, |part, before| {
        // SAFETY: the caller's contract.
        let into = unsafe { writable(part.iov_base.cast(), part.iov_len) }?;
        file.read_at(into, offset + before)
    });
    note(process, "pread({}, at {}) = {r}", fd, offset, &result);
    result
}

/// # Safety
/// As `pwritev`.
pub(super) unsafe fn write(
    process: &'static Process,
    fd: c_int,
    parts: *const iovec,
    count: c_int,
    offset: off_t,
) -> Result<usize> {
    let (offset, file) = (offset_of(offset)?, file_after(process, fd, Access::Write)?);
    fail_if(!file.can_write(), libc::EBADF)?;
    // SAFETY: the caller's contract.
    let parts = unsafe { parts_of(parts, count) }?;
    let result = each_part(parts, |part, before| {
        // SAFETY: the caller's contract.
        let from = unsafe { readable(part.iov_base.cast(), part.iov_len) }?;
        process.host.world.journal.mix_bytes(from);
        file.write_at(from, offset + before)
    });
    note(process, "pwrite({}, at {}) = {r}", fd, offset, &result);
    result
}

pub(super) fn sync_file(process: &'static Process, fd: c_int) -> Result<()> {
    let result = file_after(process, fd, Access::Sync)?.sync();
    process.host.note("fsync({}) = {r}", [fd.into(), outcome(&result, |()| 0), 0]);
    result
}

/// As `sendfile`. With no `start` it uses and moves the file's position.
pub(super) fn send(
    process: &'static Process,
    to: c_int,
    from: c_int,
    start: Option<u64>,
    length: usize,
) -> Result<usize> {
    let source = || disk_file(process, from, libc::EINVAL);
    let first = start.unwrap_or(source()?.position.get());
    let mut buffer = [0; 4096];
    let mut sent = 0;
    while sent < length {
        let wanted = (length - sent).min(buffer.len());
        let read =
            source().and_then(|file| file.read_at(&mut buffer[..wanted], first + sent as u64));
        match read.and_then(|count| process.write(to, &buffer[..count])) {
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

fn truncate_open_file(process: &'static Process, fd: c_int, length: off_t) -> Result<()> {
    let new_length = offset_of(length)?;
    let disk = disk_after(process, Cost::Write)?;
    let file = disk_file(process, fd, libc::EINVAL)?;
    fail_if(!file.can_write(), libc::EINVAL)?;
    let result = disk.truncate(&file.node, new_length);
    process.host.note("ftruncate({}, {}) = {r}", [fd.into(), length, outcome(&result, |()| 0)]);
    result
}

fn allocate(process: &'static Process, fd: c_int, offset: off_t, length: off_t) -> Result<()> {
    let disk = disk_after(process, Cost::Write)?;
    let file = disk_file(process, fd, libc::ESPIPE)?;
    fail_if(length == 0, libc::EINVAL)?;
    fail_if(!file.can_write(), libc::EBADF)?;
    let result = disk.reserve(&file.node, offset_of(offset)?, offset_of(length)?);
    process.host.note("fallocate({}, {}) = {r}", [fd.into(), length, outcome(&result, |()| 0)]);
    result
}

fn sync_everything(process: &'static Process) -> Result<()> {
    disk_after(process, Cost::Sync)?.sync_everything();
    process.host.note("sync()", [0; 3]);
    Ok(())
}

/// For the `posix_` calls, which return their error.
fn error_number(result: Result<()>) -> Result<c_int> {
    Ok(result.err().map_or(0, |Errno(errno)| errno))
}

simulated! {
    fn lseek(fd: c_int, offset: off_t, whence: c_int) -> off_t, also lseek64 {
        |process| disk_file(process, fd, libc::ESPIPE)?.seek(offset, whence)
    }
    fn ftruncate(fd: c_int, length: off_t) -> c_int, also ftruncate64 {
        |process| truncate_open_file(process, fd, length)
    }
    fn truncate(path: *const c_char, length: off_t) -> c_int, also truncate64 {
        |process| {
            let (path, length) = (bytes_of(path)?, offset_of(length)?);
            path_call(process, Cost::Write, "truncate({s}) = {r}", path, |disk| {
                disk.truncate(&*node_at(process, AT_FDCWD, path, 0)?, length)
            })
        }
    }
    fn fallocate(fd: c_int, mode: c_int, offset: off_t, length: off_t) -> c_int, also fallocate64 {
        |process| {
            fail_if(mode != 0, libc::EOPNOTSUPP)?;
            allocate(process, fd, offset, length)
        }
    }
    fn posix_fallocate(fd: c_int, offset: off_t, length: off_t) -> c_int, also posix_fallocate64 {
        |process| error_number(allocate(process, fd, offset, length))
    }
    fn posix_fadvise(fd: c_int, offset: off_t, length: off_t, advice: c_int) -> c_int,
        also posix_fadvise64
    {
        |process| error_number(disk_file(process, fd, libc::ESPIPE).map(drop))
    }
    fn readahead(fd: c_int, offset: off_t, length: usize) -> isize {
        |process| disk_file(process, fd, libc::EINVAL).map(|_| 0_usize)
    }
    // It promises nothing about a crash on Linux, and so it saves nothing here.
    fn sync_file_range(fd: c_int, offset: off_t, length: off_t, flags: c_uint) -> c_int {
        |process| disk_file(process, fd, libc::ESPIPE).map(drop)
    }
    fn syncfs(fd: c_int) -> c_int {
        |process| {
            process.descriptors.get(fd)?;
            sync_everything(process)
        }
    }
    fn sync() -> () {
        |process| sync_everything(process)
    }
}
