//! Permissions, owners and times.

use core::ffi::{c_char, c_int};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, mode_t, timeval};

use crate::sim::front::table::from_timevals;
use crate::sim::kernel::{bytes_of, load};

forwarded! {
    umask(mask) -> u32;
    chmod(path, mode) -> c_int;
    fchmod(fd, mode) -> c_int;
    chown(path, user, group) -> c_int;
    lchown(path, user, group) -> c_int;
    fchown(fd, user, group) -> c_int;
    fchownat(at, path, user, group, flags) -> c_int;
    utime(path, times) -> c_int;
    utimes(path, times) -> c_int;
    futimesat(at, path, times) -> c_int;
    utimensat(at, path, times, flags) -> c_int;
}

simulated! {
    fn lchmod(path: *const c_char, mode: mode_t) -> c_int {
        |process| system_call!(process, fchmodat2(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW))
    }
    fn fchmodat(at: c_int, path: *const c_char, mode: mode_t, flags: c_int) -> c_int {
        |process| system_call!(process, fchmodat2(at, path, mode, flags))
    }
    fn lutimes(path: *const c_char, times: *const [timeval; 2]) -> c_int {
        |process| {
            let times = load(times).ok().map(from_timevals);
            process.utimensat(AT_FDCWD, Some(bytes_of(path)?), times, AT_SYMLINK_NOFOLLOW)
        }
    }
    fn futimes(fd: c_int, times: usize) -> c_int { |it| system_call!(it, futimesat(fd, 0, times)) }
    fn futimens(fd: c_int, times: usize) -> c_int { |it| system_call!(it, utimensat(fd, 0, times, 0)) }
}
