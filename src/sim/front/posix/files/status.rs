//! The calls that tell about a file or the file system: `stat`, `access`, `statfs` and
//! `pathconf`.

use core::ffi::{c_char, c_int, c_long};
use core::mem::zeroed;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{bytes_of, store};
use crate::sim::model::disk::{BLOCK, MAX_NAME};

fn portable(all: libc::statfs) -> libc::statvfs {
    // SAFETY: all zeros is a valid `statvfs`.
    let mut out: libc::statvfs = unsafe { zeroed() };
    (out.f_bsize, out.f_frsize) = (all.f_bsize as _, all.f_frsize as _);
    (out.f_blocks, out.f_bfree, out.f_bavail) = (all.f_blocks, all.f_bfree, all.f_bavail);
    out.f_namemax = all.f_namelen as _;
    out
}

/// What `pathconf` says of every file.
fn limit(name: c_int) -> Result<u64> {
    match name {
        libc::_PC_NAME_MAX => Ok(MAX_NAME as u64),
        libc::_PC_MAX_CANON | libc::_PC_MAX_INPUT => Ok(255),
        libc::_PC_PATH_MAX => Ok(libc::PATH_MAX as u64),
        libc::_PC_PIPE_BUF => Ok(libc::PIPE_BUF as u64),
        libc::_PC_FILESIZEBITS => Ok(64),
        libc::_PC_CHOWN_RESTRICTED | libc::_PC_NO_TRUNC | libc::_PC_2_SYMLINKS => Ok(1),
        libc::_PC_VDISABLE => Ok(0),
        libc::_PC_REC_MIN_XFER_SIZE | libc::_PC_REC_XFER_ALIGN | libc::_PC_ALLOC_SIZE_MIN => {
            Ok(BLOCK)
        }
        // There is no such limit, which C sees as -1 with `errno` left alone.
        0..libc::_PC_2_SYMLINKS => Ok(u64::MAX),
        _ => Err(Errno(libc::EINVAL)),
    }
}

forwarded! {
    stat(path, out) -> c_int, also stat64;
    lstat(path, out) -> c_int, also lstat64;
    fstat(fd, out) -> c_int, also fstat64;
    statx(at, path, flags, mask, out) -> c_int;
    access(path, mode) -> c_int, also eaccess euidaccess;
    statfs(path, out) -> c_int, also statfs64;
    fstatfs(fd, out) -> c_int, also fstatfs64;
}

simulated! {
    fn pathconf(path: *const c_char, name: c_int) -> c_long {
        |process| process.fstatat(AT_FDCWD, bytes_of(path)?, 0).and(limit(name))
    }
    fn fpathconf(fd: c_int, name: c_int) -> c_long { |process| process.fstat(fd).and(limit(name)) }
    fn fstatat(at: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int) -> c_int,
        also fstatat64
    {
        |process| system_call!(process, newfstatat(at, path, out, flags))
    }
    fn faccessat(at: c_int, path: *const c_char, mode: c_int, flags: c_int) -> c_int {
        |process| system_call!(process, faccessat2(at, path, mode, flags))
    }
    fn statvfs(path: *const c_char, out: *mut libc::statvfs) -> c_int, also statvfs64 {
        |process| store(out, portable(process.statfs(bytes_of(path)?)?))
    }
    fn fstatvfs(fd: c_int, out: *mut libc::statvfs) -> c_int, also fstatvfs64 {
        |process| store(out, portable(process.fstatfs(fd)?))
    }
}

/// The spellings in libraries that were built against a glibc older than 2.33. The first argument
/// is the version of `struct stat`, of which a 64-bit system has only one. They make the system
/// call themselves, since an old libc has no `stat` to call and a new one hides these from `dlsym`.
mod before_2_33 {
    use super::*;

    /// # Safety
    /// As `fstatat`.
    unsafe fn status(at: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int) -> c_int {
        // SAFETY: the caller's contract.
        unsafe { libc::syscall(libc::SYS_newfstatat, at, path, out, flags) as c_int }
    }

    macro_rules! spellings {
        ($($name:ident $name64:ident($($argument:ident: $type:ty),*) => $call:expr;)*) => {
            hooks! {$(
                fn $name(_version: c_int, $($argument: $type),*) -> c_int { forward $call }
                fn $name64(_version: c_int, $($argument: $type),*) -> c_int { forward $call }
            )*}
        };
    }

    spellings! {
        __xstat __xstat64(path: *const c_char, out: *mut libc::stat)
            => status(AT_FDCWD, path, out, 0);
        __lxstat __lxstat64(path: *const c_char, out: *mut libc::stat)
            => status(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
        __fxstat __fxstat64(fd: c_int, out: *mut libc::stat)
            => status(fd, c"".as_ptr(), out, AT_EMPTY_PATH);
        __fxstatat __fxstatat64(at: c_int, path: *const c_char, out: *mut libc::stat, flags: c_int)
            => status(at, path, out, flags);
    }
}
