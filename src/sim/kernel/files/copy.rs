//! Copying real files onto a host's disk.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use super::disk_of;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Host, outside};
use crate::sim::model::disk::{Body, Disk, Follow, Node, Place};
use crate::sim::model::{Subject, fail_if};

pub fn copy_in(host: &Host, from: &Path, to: &[u8]) -> Result<()> {
    outside(|| {
        fs::metadata(from)?;
        let disk = disk_of(host);
        let last_letter = to.iter().rposition(|&byte| byte != b'/').unwrap_or(0);
        make_directories(
            host,
            &to[..to[..last_letter].iter().rposition(|&byte| byte == b'/').unwrap_or(0)],
        )?;
        copy(host, from, &disk.find(disk.root(), to, Follow::Yes)?)
    })
}

/// Makes the directory and those above it, unless they exist, and syncs their names.
pub fn make_directories(host: &Host, path: &[u8]) -> Result<()> {
    let disk = disk_of(host);
    let is_end_of_name =
        |&end: &usize| path[end - 1] != b'/' && path.get(end).is_none_or(|&it| it == b'/');
    (1..=path.len()).filter(is_end_of_name).try_for_each(|end| {
        let place = disk.find(disk.root(), &path[..end], Follow::Yes)?;
        node_for(disk, &place, Body::directory(), 0o755).map(drop)
    })
}

/// The node that is at the place, or else a new one. Either way its name is synced.
fn node_for(disk: &Disk, place: &Place, body: Body, mode: u32) -> Result<Rc<Node>> {
    let node = place.node.clone().map_or_else(|| disk.create(place, body, mode), Ok)?;
    disk.sync_name(place);
    Ok(node)
}

/// Symbolic links that lead in a circle end it with the kernel's own ELOOP.
fn copy(host: &Host, from: &Path, to: &Place) -> Result<()> {
    let (disk, status) = (&host.disk, fs::metadata(from)?);
    let mode = status.permissions().mode();
    if status.is_dir() {
        let directory = node_for(disk, to, Body::directory(), mode)?;
        let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name()));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        // The real order differs from one machine to the next, and would decide the inode numbers.
        names.sort();
        for name in names {
            match copy(
                host,
                &from.join(&name),
                &disk.find(&directory, name.as_bytes(), Follow::Yes)?,
            ) {
                // A symbolic link that leads nowhere.
                Err(Errno::NOENT) => {}
                result => result?,
            }
        }
        return Ok(());
    }

    fail_if(!status.is_file(), libc::EINVAL)?;
    fail_if(status.len() > disk.capacity(), libc::ENOSPC)?;
    let (bytes, file) = (fs::read(from)?, node_for(disk, to, Body::file(), mode)?);
    host.world.digest.mix_bytes(&bytes);
    host.note_transfer("copied in {} bytes", Subject::Nothing, [bytes.len() as i64, 0, 0], &bytes);
    disk.truncate(&file, 0)?;
    fail_if(disk.write(&file, 0, &bytes)? < bytes.len(), libc::ENOSPC)?;
    disk.sync(&file)
}
