//! The file calls that xco-hook defines. In a simulation it hands them to these functions, which
//! have libc's signatures and contracts.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libc::{AT_FDCWD, iovec, off_t};

use super::data;
use super::open::open_at;
use super::{disk_file, locks};
use crate::sim::Result;
use crate::sim::define::{bytes_of, fail_if, offset_of};

fn one_part(buffer: *const c_void, length: usize) -> iovec {
    iovec { iov_base: buffer.cast_mut(), iov_len: length }
}

/// The callers of `preadv2` and `pwritev2` expect that a file system may not know a flag.
fn check_flags(flags: c_int) -> Result<()> {
    fail_if(flags & !libc::RWF_HIPRI != 0, libc::EOPNOTSUPP)
}

diverted! {
    fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        |process| open_at(process, AT_FDCWD, bytes_of(path)?, flags, mode)
    }
    fn openat(at: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        |process| open_at(process, at, bytes_of(path)?, flags, mode)
    }
    fn pread(fd: c_int, buffer: *mut c_void, length: usize, offset: off_t) -> isize {
        |process| data::read(process, fd, &one_part(buffer, length), 1, offset)
    }
    fn preadv(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize {
        |process| data::read(process, fd, parts, count, offset)
    }
    fn preadv2(fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize {
        |process| {
            check_flags(flags)?;
            match offset {
                -1 => process.read_vector(fd, parts, count),
                _ => data::read(process, fd, parts, count, offset),
            }
        }
    }
    fn pwrite(fd: c_int, buffer: *const c_void, length: usize, offset: off_t) -> isize {
        |process| data::write(process, fd, &one_part(buffer, length), 1, offset)
    }
    fn pwritev(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize {
        |process| data::write(process, fd, parts, count, offset)
    }
    fn pwritev2(
        fd: c_int,
        parts: *const iovec,
        count: c_int,
        offset: off_t,
        flags: c_int,
    ) -> isize {
        |process| {
            let syncs = libc::RWF_SYNC | libc::RWF_DSYNC;
            check_flags(flags & !syncs)?;
            let written = match offset {
                -1 => process.write_vector(fd, parts, count)?,
                _ => data::write(process, fd, parts, count, offset)?,
            };
            if flags & syncs != 0 && disk_file(process, fd, 0).is_ok_and(|it| it.node.is_file()) {
                data::sync_file(process, fd)?;
            }
            Ok(written)
        }
    }
    fn sendfile(to: c_int, from: c_int, offset: *mut off_t, length: usize) -> isize {
        |process| {
            let start = offset.as_ref().copied().map(offset_of).transpose()?;
            let sent = data::send(process, to, from, start, length)?;
            if let Some(offset) = offset.as_mut() {
                *offset += sent as off_t;
            }
            Ok(sent)
        }
    }
    fn fsync(fd: c_int) -> c_int {
        |process| data::sync_file(process, fd)
    }
    fn fdatasync(fd: c_int) -> c_int {
        |process| data::sync_file(process, fd)
    }
    fn flock(fd: c_int, operation: c_int) -> c_int {
        |process| locks::lock_file(process, fd, operation)
    }
    fn lockf(fd: c_int, command: c_int, length: off_t) -> c_int {
        |process| locks::lock_section(process, fd, command, length)
    }
}
