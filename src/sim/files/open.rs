//! Opening and creating files.

use std::ffi::{CStr, c_int};
use std::rc::Rc;

use super::file::DiskFile;
use super::{Cost, disk_after, disk_now, find, outcome};
use crate::sim::define::fail_if;
use crate::sim::disk::{Body, Follow, Node};
use crate::sim::{Errno, File, Process, Result};

pub(crate) fn open_latency(process: &'static Process) -> u64 {
    Cost::Write.draw(process.host)
}

/// For the driver, which does the waiting and makes the descriptor.
pub(crate) fn open(
    process: &'static Process,
    path: &CStr,
    flags: c_int,
    mode: u32,
) -> Result<Rc<dyn File>> {
    let node = open_node(process, libc::AT_FDCWD, path.to_bytes(), flags, mode)?;
    Ok(Rc::new(DiskFile::new(process, node, flags)))
}

/// As `openat`.
pub(super) fn open_at(
    process: &'static Process,
    at: c_int,
    path: &[u8],
    flags: c_int,
    mode: u32,
) -> Result<c_int> {
    disk_after(process, Cost::Write)?;
    let result = open_node(process, at, path, flags, mode).and_then(|node| {
        let file = Rc::new(DiskFile::new(process, node, flags));
        process.descriptors.insert(file, flags & libc::O_CLOEXEC != 0)
    });
    process.host.note_text("open({s}) = {r}", path, [outcome(&result, |&fd| fd.into()), 0, 0]);
    result
}

fn open_node(
    process: &'static Process,
    at: c_int,
    path: &[u8],
    flags: c_int,
    mode: u32,
) -> Result<Rc<Node>> {
    let has = |wanted| flags & wanted == wanted;
    let writes = flags & libc::O_ACCMODE != libc::O_RDONLY;
    let exclusive = has(libc::O_CREAT | libc::O_EXCL);
    let mode = mode & !process.disk.umask.get();
    fail_if(has(libc::O_CREAT | libc::O_DIRECTORY), libc::EINVAL)?;
    fail_if(has(libc::O_TMPFILE) && !writes, libc::EINVAL)?;

    let disk = disk_now(process)?;
    // A slash at the end asks for the directory that a link leads to, which cannot be created.
    let stays =
        if path.ends_with(b"/") { has(libc::O_CREAT) } else { exclusive || has(libc::O_NOFOLLOW) };
    let place = find(process, at, path, if stays { Follow::No } else { Follow::Yes })?;
    if has(libc::O_CREAT) && !has(libc::O_PATH) {
        fail_if(place.wants_directory, libc::EISDIR)?;
        if exclusive || place.node.is_none() {
            return disk.create(&place, Body::file(), mode);
        }
    }

    let node = place.existing()?;
    fail_if(has(libc::O_DIRECTORY) && !node.is_directory(), libc::ENOTDIR)?;
    match node.body {
        _ if has(libc::O_PATH) => {}
        _ if has(libc::O_TMPFILE) => return Ok(disk.create_unnamed(mode)),
        Body::File(_) if has(libc::O_TRUNC) => disk.truncate(node, 0)?,
        Body::File(_) | Body::Device(_) => {}
        Body::Directory(_) => {
            fail_if(writes || has(libc::O_CREAT) || has(libc::O_TRUNC), libc::EISDIR)?;
        }
        Body::Symlink(_) => return Err(Errno(libc::ELOOP)),
        Body::Socket => return Err(Errno(libc::ENXIO)),
    }
    Ok(Rc::clone(node))
}
