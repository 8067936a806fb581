//! Permissions, owners and times. Changing them takes no time, and no crash undoes it.
//!
//! Every file belongs to the user who runs the test, so `chown` only checks that the file exists.
//! It also leaves no mark on the run: SQLite calls it for the superuser only, and a seed must
//! replay for any user.

use std::ffi::{c_char, c_int};
use std::rc::Rc;

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, gid_t, mode_t, timespec, timeval, uid_t, utimbuf};

use super::{disk_file, node_at};
use crate::sim::define::{bytes_of, fail_if};
use crate::sim::disk::{Body, Node};
use crate::sim::{Errno, Process, Result};

fn open_node(process: &'static Process, fd: c_int) -> Result<Rc<Node>> {
    Ok(Rc::clone(&disk_file(process, fd, libc::EINVAL)?.node))
}

fn set_mode(node: Rc<Node>, mode: mode_t) -> Result<()> {
    fail_if(matches!(node.body, Body::Symlink(_)), libc::EOPNOTSUPP)?;
    node.permissions.set(mode & 0o7777);
    Ok(())
}

/// Only the time of the last change is kept. It is in seconds and nanoseconds, and None is now.
fn set_time(process: &'static Process, node: Rc<Node>, time: Option<(i64, i64)>) -> Result<()> {
    node.modified.set(match time {
        None | Some((_, libc::UTIME_NOW)) => process.host.calendar(),
        Some((_, libc::UTIME_OMIT)) => return Ok(()),
        Some((seconds, nanoseconds @ 0..1_000_000_000)) => {
            (seconds.max(0) as u64).saturating_mul(1_000_000_000).saturating_add(nanoseconds as u64)
        }
        Some(_) => return Err(Errno::INVAL),
    });
    Ok(())
}

fn from_timespecs(times: Option<&[timespec; 2]>) -> Option<(i64, i64)> {
    times.map(|[_, changed]| (changed.tv_sec, changed.tv_nsec))
}

fn from_timevals(times: Option<&[timeval; 2]>) -> Option<(i64, i64)> {
    times.map(|[_, changed]| (changed.tv_sec, changed.tv_usec.saturating_mul(1000)))
}

simulated! {
    fn umask(mask: mode_t) -> mode_t {
        |process| Ok(process.disk.umask.replace(mask & 0o777))
    }
    fn chmod(path: *const c_char, mode: mode_t) -> c_int {
        |process| set_mode(node_at(process, AT_FDCWD, bytes_of(path)?, 0)?, mode)
    }
    fn lchmod(path: *const c_char, mode: mode_t) -> c_int {
        |process| set_mode(node_at(process, AT_FDCWD, bytes_of(path)?, AT_SYMLINK_NOFOLLOW)?, mode)
    }
    fn fchmod(fd: c_int, mode: mode_t) -> c_int {
        |process| set_mode(open_node(process, fd)?, mode)
    }
    fn fchmodat(at: c_int, path: *const c_char, mode: mode_t, flags: c_int) -> c_int {
        |process| set_mode(node_at(process, at, bytes_of(path)?, flags)?, mode)
    }
    fn chown(path: *const c_char, user: uid_t, group: gid_t) -> c_int {
        |process| node_at(process, AT_FDCWD, bytes_of(path)?, 0).map(drop)
    }
    fn lchown(path: *const c_char, user: uid_t, group: gid_t) -> c_int {
        |process| node_at(process, AT_FDCWD, bytes_of(path)?, AT_SYMLINK_NOFOLLOW).map(drop)
    }
    fn fchown(fd: c_int, user: uid_t, group: gid_t) -> c_int {
        |process| process.descriptors.get(fd).map(drop)
    }
    fn fchownat(at: c_int, path: *const c_char, user: uid_t, group: gid_t, flags: c_int) -> c_int {
        |process| node_at(process, at, bytes_of(path)?, flags).map(drop)
    }
    fn utime(path: *const c_char, times: Option<&utimbuf>) -> c_int {
        |process| {
            let node = node_at(process, AT_FDCWD, bytes_of(path)?, 0)?;
            set_time(process, node, times.map(|times| (times.modtime, 0)))
        }
    }
    fn utimes(path: *const c_char, times: Option<&[timeval; 2]>) -> c_int {
        |process| {
            set_time(process, node_at(process, AT_FDCWD, bytes_of(path)?, 0)?, from_timevals(times))
        }
    }
    fn lutimes(path: *const c_char, times: Option<&[timeval; 2]>) -> c_int {
        |process| {
            let node = node_at(process, AT_FDCWD, bytes_of(path)?, AT_SYMLINK_NOFOLLOW)?;
            set_time(process, node, from_timevals(times))
        }
    }
    fn futimes(fd: c_int, times: Option<&[timeval; 2]>) -> c_int {
        |process| set_time(process, open_node(process, fd)?, from_timevals(times))
    }
    fn futimesat(at: c_int, path: *const c_char, times: Option<&[timeval; 2]>) -> c_int {
        |process| set_time(process, node_at(process, at, bytes_of(path)?, 0)?, from_timevals(times))
    }
    fn futimens(fd: c_int, times: Option<&[timespec; 2]>) -> c_int {
        |process| set_time(process, open_node(process, fd)?, from_timespecs(times))
    }
    fn utimensat(
        at: c_int,
        path: *const c_char,
        times: Option<&[timespec; 2]>,
        flags: c_int,
    ) -> c_int {
        |process| {
            set_time(process, node_at(process, at, bytes_of(path)?, flags)?, from_timespecs(times))
        }
    }
}
