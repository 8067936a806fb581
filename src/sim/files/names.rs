//! The calls that make, remove and change names.

use std::ffi::{c_char, c_int, c_uint};

use libc::{AT_FDCWD, mode_t};

use super::{Cost, disk_after, disk_now, find, node_at, outcome, path_call};
use crate::sim::define::{bytes_of, fail_if, writable};
use crate::sim::disk::{Body, Follow, Rename};
use crate::sim::{Errno, Process, Result};

/// A descriptor to start from, or `AT_FDCWD`, and a path.
type At<'a> = (c_int, &'a [u8]);

pub(super) fn make_directory(
    process: &'static Process,
    (at, path): At,
    mode: mode_t,
) -> Result<()> {
    path_call(process, Cost::Write, "mkdir({s}) = {r}", path, |disk| {
        let mode = mode & 0o1777 & !process.disk.umask.get();
        disk.create(&find(process, at, path, Follow::No)?, Body::directory(), mode).map(drop)
    })
}

fn remove_name(process: &'static Process, (at, path): At, flags: c_int) -> Result<()> {
    let place = || find(process, at, path, Follow::No);
    match flags {
        0 => path_call(process, Cost::Write, "unlink({s}) = {r}", path, |disk| {
            disk.unlink(&place()?)
        }),
        libc::AT_REMOVEDIR => path_call(process, Cost::Write, "rmdir({s}) = {r}", path, |disk| {
            disk.remove_directory(&place()?)
        }),
        _ => Err(Errno::INVAL),
    }
}

fn move_name(process: &'static Process, from: At, to: At, flags: c_uint) -> Result<()> {
    let how = match flags {
        0 => Rename::Replace,
        libc::RENAME_NOREPLACE => Rename::Refuse,
        libc::RENAME_EXCHANGE => Rename::Exchange,
        _ => return Err(Errno::INVAL),
    };
    let disk = disk_after(process, Cost::Write)?;
    let place = |(at, path): At| find(process, at, path, Follow::No);
    let result = place(from).and_then(|from| disk.rename(&from, &place(to)?, how));
    let paths = [from.1, b", ", to.1].concat();
    process.host.note_text("rename({s}) = {r}", &paths, [outcome(&result, |()| 0), 0, 0]);
    result
}

fn add_link(process: &'static Process, from: At, (at, path): At, flags: c_int) -> Result<()> {
    let follows = flags & libc::AT_SYMLINK_FOLLOW != 0;
    let flags = flags & libc::AT_EMPTY_PATH | if follows { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
    path_call(process, Cost::Write, "link to {s} = {r}", path, |disk| {
        disk.link(&node_at(process, from.0, from.1, flags)?, &find(process, at, path, Follow::No)?)
    })
}

fn add_symlink(process: &'static Process, target: &[u8], (at, path): At) -> Result<()> {
    fail_if(target.is_empty(), libc::ENOENT)?;
    path_call(process, Cost::Write, "symlink at {s} = {r}", path, |disk| {
        let place = find(process, at, path, Follow::No)?;
        disk.create(&place, Body::Symlink(target.into()), 0o777).map(drop)
    })
}

fn read_link(process: &'static Process, (at, path): At, into: &mut [u8]) -> Result<usize> {
    fail_if(into.is_empty(), libc::EINVAL)?;
    path_call(process, Cost::Read, "readlink({s}) = {r}", path, |_| {
        let node = node_at(process, at, path, libc::AT_SYMLINK_NOFOLLOW)?;
        let Body::Symlink(target) = &node.body else { return Err(Errno::INVAL) };
        let count = target.len().min(into.len());
        into[..count].copy_from_slice(&target[..count]);
        Ok(count)
    })
}

/// Makes the node of a Unix socket, and returns its inode number.
pub(crate) fn bind_socket(process: &'static Process, path: &[u8]) -> Result<u64> {
    let place = find(process, AT_FDCWD, path, Follow::No)?;
    fail_if(place.node.is_some(), libc::EADDRINUSE)?;
    Ok(disk_now(process)?.create(&place, Body::Socket, 0o777 & !process.disk.umask.get())?.number)
}

/// The inode number of the Unix socket at `path`.
pub(crate) fn find_socket(process: &'static Process, path: &[u8]) -> Result<u64> {
    let node = node_at(process, AT_FDCWD, path, 0)?;
    fail_if(!matches!(node.body, Body::Socket), libc::ECONNREFUSED)?;
    Ok(node.number)
}

/// # Safety
/// As `bytes_of`.
unsafe fn here<'a>(path: *const c_char) -> Result<At<'a>> {
    // SAFETY: the caller's contract.
    Ok((AT_FDCWD, unsafe { bytes_of(path) }?))
}

simulated! {
    fn mkdir(path: *const c_char, mode: mode_t) -> c_int {
        |process| make_directory(process, here(path)?, mode)
    }
    fn mkdirat(at: c_int, path: *const c_char, mode: mode_t) -> c_int {
        |process| make_directory(process, (at, bytes_of(path)?), mode)
    }
    fn rmdir(path: *const c_char) -> c_int {
        |process| remove_name(process, here(path)?, libc::AT_REMOVEDIR)
    }
    fn unlink(path: *const c_char) -> c_int {
        |process| remove_name(process, here(path)?, 0)
    }
    fn unlinkat(at: c_int, path: *const c_char, flags: c_int) -> c_int {
        |process| remove_name(process, (at, bytes_of(path)?), flags)
    }
    fn remove(path: *const c_char) -> c_int {
        |process| match remove_name(process, here(path)?, 0) {
            Err(Errno(libc::EISDIR)) => remove_name(process, here(path)?, libc::AT_REMOVEDIR),
            result => result,
        }
    }
    fn rename(from: *const c_char, to: *const c_char) -> c_int {
        |process| move_name(process, here(from)?, here(to)?, 0)
    }
    fn renameat(from_at: c_int, from: *const c_char, to_at: c_int, to: *const c_char) -> c_int {
        |process| move_name(process, (from_at, bytes_of(from)?), (to_at, bytes_of(to)?), 0)
    }
    fn renameat2(
        from_at: c_int,
        from: *const c_char,
        to_at: c_int,
        to: *const c_char,
        flags: c_uint,
    ) -> c_int {
        |process| move_name(process, (from_at, bytes_of(from)?), (to_at, bytes_of(to)?), flags)
    }
    fn link(from: *const c_char, to: *const c_char) -> c_int {
        |process| add_link(process, here(from)?, here(to)?, 0)
    }
    fn linkat(
        from_at: c_int,
        from: *const c_char,
        to_at: c_int,
        to: *const c_char,
        flags: c_int,
    ) -> c_int {
        |process| add_link(process, (from_at, bytes_of(from)?), (to_at, bytes_of(to)?), flags)
    }
    fn symlink(target: *const c_char, path: *const c_char) -> c_int {
        |process| add_symlink(process, bytes_of(target)?, here(path)?)
    }
    fn symlinkat(target: *const c_char, at: c_int, path: *const c_char) -> c_int {
        |process| add_symlink(process, bytes_of(target)?, (at, bytes_of(path)?))
    }
    fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize {
        |process| read_link(process, here(path)?, writable(buffer, size)?)
    }
    fn readlinkat(at: c_int, path: *const c_char, buffer: *mut u8, size: usize) -> isize {
        |process| read_link(process, (at, bytes_of(path)?), writable(buffer, size)?)
    }
    // With too little room, libc's own function reports the overflow and aborts.
    fn __readlink_chk(path: *const c_char, buffer: *mut u8, size: usize, room: usize) -> isize {
        if size <= room, |process| read_link(process, here(path)?, writable(buffer, size)?)
    }
    fn __readlinkat_chk(
        at: c_int,
        path: *const c_char,
        buffer: *mut u8,
        size: usize,
        room: usize,
    ) -> isize {
        if size <= room,
        |process| read_link(process, (at, bytes_of(path)?), writable(buffer, size)?)
    }
}
