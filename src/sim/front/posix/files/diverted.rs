//! The file calls that xco-hook defines. In a simulation it hands them to these functions, which
//! have libc's signatures and contracts.

use core::ffi::{c_int, c_short};

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, off_t};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;
use crate::sim::model::fail_if;

cancellation_points! {
    open(path, flags, mode);
    openat(at, path, flags, mode);
    fsync(fd);
    fdatasync(fd);
}

handed_on! { flock(fd, operation); }

diverted! {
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
