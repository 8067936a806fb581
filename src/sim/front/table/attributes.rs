//! Extended attributes. The disk answers as a file system that has none.

use core::ffi::{c_char, c_int};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::bytes_of;

type Path = *const c_char;

system_calls! { |process|
    fn listxattr(path: Path) { process.fstatat(AT_FDCWD, bytes_of(path)?, 0).map(|_| 0) }
    fn llistxattr(path: Path) {
        process.fstatat(AT_FDCWD, bytes_of(path)?, AT_SYMLINK_NOFOLLOW).map(|_| 0)
    }
    fn flistxattr(fd: c_int) { process.fstat(fd).map(|_| 0) }
    fn getxattr(path: Path) { listxattr(process, path).and(UNSUPPORTED) }
    fn lgetxattr(path: Path) { llistxattr(process, path).and(UNSUPPORTED) }
    fn fgetxattr(fd: c_int) { flistxattr(process, fd).and(UNSUPPORTED) }
    fn setxattr(path: Path) { getxattr(process, path) }
    fn lsetxattr(path: Path) { lgetxattr(process, path) }
    fn fsetxattr(fd: c_int) { fgetxattr(process, fd) }
    fn removexattr(path: Path) { getxattr(process, path) }
    fn lremovexattr(path: Path) { lgetxattr(process, path) }
    fn fremovexattr(fd: c_int) { fgetxattr(process, fd) }
}

const UNSUPPORTED: Result<usize> = Err(Errno(libc::EOPNOTSUPP));
