//! The calls that make, remove and change names.

use core::ffi::{c_char, c_int, c_uint};

use libc::{AT_FDCWD, S_IFIFO, dev_t, mode_t};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::files::At;
use crate::sim::kernel::{bytes_of, writable};

/// # Safety
/// As `bytes_of`.
unsafe fn here<'a>(path: *const c_char) -> Result<At<'a>> {
    // SAFETY: the caller's contract.
    Ok((AT_FDCWD, unsafe { bytes_of(path) }?))
}

simulated! {
    fn mkdir(path: *const c_char, mode: mode_t) -> c_int {
        |process| process.mkdirat(here(path)?, mode)
    }
    fn mkdirat(at: c_int, path: *const c_char, mode: mode_t) -> c_int {
        |process| process.mkdirat((at, bytes_of(path)?), mode)
    }
    fn mkfifo(path: *const c_char, mode: mode_t) -> c_int {
        |process| process.mknodat(here(path)?, mode | S_IFIFO)
    }
    fn mkfifoat(at: c_int, path: *const c_char, mode: mode_t) -> c_int {
        |process| process.mknodat((at, bytes_of(path)?), mode | S_IFIFO)
    }
    fn mknod(path: *const c_char, mode: mode_t, device: dev_t) -> c_int {
        |process| process.mknodat(here(path)?, mode)
    }
    fn mknodat(at: c_int, path: *const c_char, mode: mode_t, device: dev_t) -> c_int {
        |process| process.mknodat((at, bytes_of(path)?), mode)
    }
    fn rmdir(path: *const c_char) -> c_int {
        |process| process.unlinkat(here(path)?, libc::AT_REMOVEDIR)
    }
    fn unlink(path: *const c_char) -> c_int { |process| process.unlinkat(here(path)?, 0) }
    fn unlinkat(at: c_int, path: *const c_char, flags: c_int) -> c_int {
        |process| process.unlinkat((at, bytes_of(path)?), flags)
    }
    fn remove(path: *const c_char) -> c_int {
        |process| match process.unlinkat(here(path)?, 0) {
            Err(Errno(libc::EISDIR)) => process.unlinkat(here(path)?, libc::AT_REMOVEDIR),
            result => result,
        }
    }
    fn rename(from: *const c_char, to: *const c_char) -> c_int {
        |process| process.renameat2(here(from)?, here(to)?, 0)
    }
    fn renameat(from_at: c_int, from: *const c_char, to_at: c_int, to: *const c_char) -> c_int {
        |process| process.renameat2((from_at, bytes_of(from)?), (to_at, bytes_of(to)?), 0)
    }
    fn renameat2(
        from_at: c_int,
        from: *const c_char,
        to_at: c_int,
        to: *const c_char,
        flags: c_uint,
    ) -> c_int {
        |process| process.renameat2((from_at, bytes_of(from)?), (to_at, bytes_of(to)?), flags)
    }
    fn link(from: *const c_char, to: *const c_char) -> c_int {
        |process| process.linkat(here(from)?, here(to)?, 0)
    }
    fn linkat(
        from_at: c_int,
        from: *const c_char,
        to_at: c_int,
        to: *const c_char,
        flags: c_int,
    ) -> c_int {
        |process| process.linkat((from_at, bytes_of(from)?), (to_at, bytes_of(to)?), flags)
    }
    fn symlink(target: *const c_char, path: *const c_char) -> c_int {
        |process| process.symlinkat(bytes_of(target)?, here(path)?)
    }
    fn symlinkat(target: *const c_char, at: c_int, path: *const c_char) -> c_int {
        |process| process.symlinkat(bytes_of(target)?, (at, bytes_of(path)?))
    }
    fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize {
        |process| process.readlinkat(here(path)?, writable(buffer, size)?)
    }
    fn readlinkat(at: c_int, path: *const c_char, buffer: *mut u8, size: usize) -> isize {
        |process| process.readlinkat((at, bytes_of(path)?), writable(buffer, size)?)
    }
    // With too little room, libc's own function reports the overflow and aborts.
    fn __readlink_chk(path: *const c_char, buffer: *mut u8, size: usize, room: usize) -> isize {
        if size <= room, |process| process.readlinkat(here(path)?, writable(buffer, size)?)
    }
    fn __readlinkat_chk(
        at: c_int,
        path: *const c_char,
        buffer: *mut u8,
        size: usize,
        room: usize,
    ) -> isize {
        if size <= room,
        |process| process.readlinkat((at, bytes_of(path)?), writable(buffer, size)?)
    }
}
