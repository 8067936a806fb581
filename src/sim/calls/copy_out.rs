//! Copying files from a host's disk to the real one.

use core::ffi::c_long;
use core::sync::atomic::Ordering::Relaxed;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use syscalls::Sysno;

use super::escapes::OWN_CALL;
use super::scoreboard::Scoreboard;
use crate::hook::real;
use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::{Host, outside};
use crate::sim::model::disk::{Body, Follow, Node};
use crate::sim::model::fail_if;

const CHUNK: u64 = 1 << 20;

/// Makes a call whose first arguments are `AT_FDCWD` and the path, in a way that the filter allows.
fn at_path(call: Sysno, path: &[u8], [a, b]: [usize; 2]) -> Result<c_long> {
    let (path, here) = (CString::new(path).map_err(|_| Errno::INVAL)?, libc::AT_FDCWD as usize);
    // `symlinkat` has its target first.
    let [first, second, third] = match call {
        Sysno::symlinkat => [a, here, path.as_ptr().addr()],
        _ => [here, path.as_ptr().addr(), a],
    };
    // SAFETY: the callers pass numbers, and for `symlinkat` a C string.
    check(unsafe { real::syscall(call.id().into(), first, second, third, b, 0, OWN_CALL as usize) })
}

fn make_directory(path: &[u8]) -> Result<()> {
    match at_path(Sysno::mkdirat, path, [0o777, 0]) {
        Err(Errno(libc::EEXIST)) => Ok(()),
        result => result.map(drop),
    }
}

pub fn copy_out(host: &Host, from: &[u8], to: &[u8]) -> Result<()> {
    let place = host.disk.find(host.disk.root(), from, Follow::Yes)?;
    let node = place.existing()?;
    fail_if(!node.is_file() && !node.is_directory(), libc::EINVAL)?;
    fail_if(to.is_empty(), libc::ENOENT)?;
    host.disk.collect_stores();
    // The runs of other seeds, and those that shrinking tries, would mix their files with these.
    if let Some(board) = Scoreboard::own().filter(|board| !board.may_copy.load(Relaxed)) {
        board.wants_copy.store(true, Relaxed);
        return Ok(());
    }
    outside(|| {
        let ends_a_name = |&at: &usize| to[at] == b'/' && to[at..].iter().any(|&it| it != b'/');
        (1..to.len()).filter(ends_a_name).try_for_each(|at| make_directory(&to[..at]))?;
        copy(node, to)
    })
}

fn copy(node: &Node, to: &[u8]) -> Result<()> {
    match &node.body {
        Body::File(_) => copy_file(node, to),
        Body::Directory(_) => {
            make_directory(to)?;
            node.entries().into_iter().try_for_each(|(name, child)| {
                let path = [to, b"/", &name].concat();
                // A link that an earlier copy has left must not lead this one out of the tree.
                match at_path(Sysno::unlinkat, &path, [0; 2]) {
                    Ok(_) | Err(Errno(libc::ENOENT | libc::EISDIR)) => copy(&child, &path),
                    Err(error) => Err(error),
                }
            })
        }
        Body::Symlink(target) => {
            let target = CString::new(&**target).map_err(|_| Errno::INVAL)?;
            at_path(Sysno::symlinkat, to, [target.as_ptr().addr(), 0]).map(drop)
        }
        Body::Socket | Body::Fifo(_) | Body::Device(_) => Ok(()),
    }
}

/// Holes stay holes. The owner may always read and write the copy.
fn copy_file(node: &Node, to: &[u8]) -> Result<()> {
    let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_CLOEXEC;
    let mode = node.permissions.get() & 0o777 | 0o600;
    let fd = at_path(Sysno::openat, to, [flags as usize, mode as usize])?;
    // SAFETY: the descriptor is new.
    let (file, mut buffer) = (unsafe { File::from_raw_fd(fd as _) }, Vec::new());
    let mut next = node.peek_data(0);
    while let Some(start) = next {
        let end = node.peek_hole(start).unwrap_or(node.length());
        for offset in (start..end).step_by(CHUNK as usize) {
            buffer.resize(CHUNK.min(end - offset) as usize, 0);
            node.peek(offset, &mut buffer)?;
            file.write_all_at(&buffer, offset)?;
        }
        next = node.peek_data(end);
    }
    Ok(file.set_len(node.length())?)
}
