//! The file calls that xco-hook defines. In a simulation it hands them to these functions, which
//! have libc's signatures and contracts.

use core::ffi::{c_int, c_short};

use libc::{AT_FDCWD, F_RDLCK, F_UNLCK, F_WRLCK, off_t};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Parts, Process, bytes_of, one_part};
use crate::sim::model::fail_if;

diverted! {
    fn open(path, flags, mode) { |process| process.openat(AT_FDCWD, bytes_of(path)?, flags, mode) }
    fn openat(at, path, flags, mode) { |process| process.openat(at, bytes_of(path)?, flags, mode) }
    fn pread(fd, buffer, length, offset) {
        |process| process.pread(fd, Parts::new(&one_part(buffer, length)), offset)
    }
    fn preadv(fd, parts, count, offset) {
        |process| process.pread(fd, Parts::from_c(parts, count as usize), offset)
    }
    fn preadv2(fd, parts, count, offset, flags) {
        |process| process.preadv2(fd, parts, count, offset, flags)
    }
    fn pwrite(fd, buffer, length, offset) {
        |process| process.pwrite(fd, Parts::new(&one_part(buffer, length)), offset)
    }
    fn pwritev(fd, parts, count, offset) {
        |process| process.pwrite(fd, Parts::from_c(parts, count as usize), offset)
    }
    fn pwritev2(fd, parts, count, offset, flags) {
        |process| process.pwritev2(fd, parts, count, offset, flags)
    }
    fn sendfile(to, from, offset, length) {
        |process| process.sendfile(to, from, offset.as_mut(), length)
    }
    fn fsync(fd), also fdatasync { |process| process.fsync(fd) }
    fn flock(fd, operation) { |process| process.flock(fd, operation) }
    fn lockf(fd, command, length) { |process| lock_section(process, fd, command, length) }
}

/// As `lockf`.
fn lock_section(process: &Process, fd: c_int, command: c_int, length: off_t) -> Result<()> {
    let (command, kind) = match command {
        libc::F_LOCK => (libc::F_SETLKW, F_WRLCK),
        libc::F_TLOCK => (libc::F_SETLK, F_WRLCK),
        libc::F_ULOCK => (libc::F_SETLK, F_UNLCK),
        libc::F_TEST => (libc::F_GETLK, F_RDLCK),
        _ => return Err(Errno::INVAL),
    };
    let mut request = libc::flock {
        l_type: kind as c_short,
        l_whence: libc::SEEK_CUR as c_short,
        l_start: 0,
        l_len: length,
        l_pid: 0,
    };
    process.lock_range(fd, command, &mut request)?;
    fail_if(command == libc::F_GETLK && c_int::from(request.l_type) != F_UNLCK, libc::EACCES)
}
