//! The calls that make, remove and change names.

use core::ffi::c_int;

use libc::{S_IFIFO, mode_t};

use crate::sched::sys::Errno;

forwarded! {
    mkdir(path, mode) -> c_int;
    mkdirat(at, path, mode) -> c_int;
    mknod(path, mode, device) -> c_int;
    mknodat(at, path, mode, device) -> c_int;
    rmdir(path) -> c_int;
    unlink(path) -> c_int;
    unlinkat(at, path, flags) -> c_int;
    rename(from, to) -> c_int;
    renameat(from_at, from, to_at, to) -> c_int;
    renameat2(from_at, from, to_at, to, flags) -> c_int;
    link(from, to) -> c_int;
    linkat(from_at, from, to_at, to, flags) -> c_int;
    symlink(target, path) -> c_int;
    symlinkat(target, at, path) -> c_int;
    readlink(path, into, size) -> isize;
    readlinkat(at, path, into, size) -> isize;
}

simulated! {
    fn mkfifo(path: usize, mode: mode_t) -> c_int {
        |process| system_call!(process, mknod(path, mode | S_IFIFO, 0))
    }
    fn mkfifoat(at: c_int, path: usize, mode: mode_t) -> c_int {
        |process| system_call!(process, mknodat(at, path, mode | S_IFIFO, 0))
    }
    fn remove(path: usize) -> c_int {
        |process| match system_call!(process, unlink(path)) {
            Err(Errno(libc::EISDIR)) => system_call!(process, rmdir(path)),
            result => result,
        }
    }
    // With too little room, libc's own function reports the overflow and aborts.
    fn __readlink_chk(path: usize, into: usize, size: usize, room: usize) -> isize {
        if size <= room, |process| system_call!(process, readlink(path, into, size))
    }
    fn __readlinkat_chk(at: c_int, path: usize, into: usize, size: usize, room: usize) -> isize {
        if size <= room, |process| system_call!(process, readlinkat(at, path, into, size))
    }
}
