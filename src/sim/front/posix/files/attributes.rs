//! Permissions, owners and times.

use core::ffi::{c_char, c_int};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, gid_t, mode_t, timespec, timeval, uid_t, utimbuf};

use crate::sim::kernel::bytes_of;

fn from_timevals(times: Option<&[timeval; 2]>) -> Option<[timespec; 2]> {
    let convert =
        |it: timeval| timespec { tv_sec: it.tv_sec, tv_nsec: it.tv_usec.saturating_mul(1000) };
    times.map(|times| times.map(convert))
}

simulated! {
    fn umask(mask: mode_t) -> mode_t { |process| Ok(process.umask(mask)) }
    fn chmod(path: *const c_char, mode: mode_t) -> c_int {
        |process| process.fchmodat(AT_FDCWD, Some(bytes_of(path)?), mode, 0)
    }
    fn lchmod(path: *const c_char, mode: mode_t) -> c_int {
        |process| process.fchmodat(AT_FDCWD, Some(bytes_of(path)?), mode, AT_SYMLINK_NOFOLLOW)
    }
    fn fchmod(fd: c_int, mode: mode_t) -> c_int { |process| process.fchmodat(fd, None, mode, 0) }
    fn fchmodat(at: c_int, path: *const c_char, mode: mode_t, flags: c_int) -> c_int {
        |process| process.fchmodat(at, Some(bytes_of(path)?), mode, flags)
    }
    fn chown(path: *const c_char, user: uid_t, group: gid_t) -> c_int {
        |process| process.fchownat(AT_FDCWD, Some(bytes_of(path)?), 0)
    }
    fn lchown(path: *const c_char, user: uid_t, group: gid_t) -> c_int {
        |process| process.fchownat(AT_FDCWD, Some(bytes_of(path)?), AT_SYMLINK_NOFOLLOW)
    }
    fn fchown(fd: c_int, user: uid_t, group: gid_t) -> c_int {
        |process| process.fchownat(fd, None, 0)
    }
    fn fchownat(at: c_int, path: *const c_char, user: uid_t, group: gid_t, flags: c_int) -> c_int {
        |process| process.fchownat(at, Some(bytes_of(path)?), flags)
    }
    fn utime(path: *const c_char, times: Option<&utimbuf>) -> c_int {
        |process| {
            let whole = |tv_sec| timespec { tv_sec, tv_nsec: 0 };
            let time = times.map(|times| [times.actime, times.modtime].map(whole));
            process.utimensat(AT_FDCWD, Some(bytes_of(path)?), time, 0)
        }
    }
    fn utimes(path: *const c_char, times: Option<&[timeval; 2]>) -> c_int {
        |process| {
            process.utimensat(AT_FDCWD, Some(bytes_of(path)?), from_timevals(times), 0)
        }
    }
    fn lutimes(path: *const c_char, times: Option<&[timeval; 2]>) -> c_int {
        |process| {
            let time = from_timevals(times);
            process.utimensat(AT_FDCWD, Some(bytes_of(path)?), time, AT_SYMLINK_NOFOLLOW)
        }
    }
    fn futimes(fd: c_int, times: Option<&[timeval; 2]>) -> c_int {
        |process| process.utimensat(fd, None, from_timevals(times), 0)
    }
    fn futimesat(at: c_int, path: *const c_char, times: Option<&[timeval; 2]>) -> c_int {
        |process| process.utimensat(at, Some(bytes_of(path)?), from_timevals(times), 0)
    }
    fn futimens(fd: c_int, times: Option<&[timespec; 2]>) -> c_int {
        |process| process.utimensat(fd, None, times.copied(), 0)
    }
    fn utimensat(
        at: c_int,
        path: *const c_char,
        times: Option<&[timespec; 2]>,
        flags: c_int,
    ) -> c_int {
        |process| {
            process.utimensat(at, Some(bytes_of(path)?), times.copied(), flags)
        }
    }
}
