//! Opening and creating files.

use core::ffi::c_int;
use std::rc::Rc;

use super::{Cost, DiskFile};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, as_number};
use crate::sim::model::disk::{Body, Follow, Node};
use crate::sim::model::fail_if;

impl Process {
    pub fn open_latency(&self) -> u64 {
        Cost::Write.draw(&self.host)
    }

    /// `openat` for the driver, which has let the `open_latency` pass.
    pub fn open_now(&self, at: c_int, path: &[u8], flags: c_int, mode: u32) -> Result<c_int> {
        let file = DiskFile::new(self, self.open_node(at, path, flags, mode)?, flags);
        self.descriptors.insert(Rc::new(file), flags & libc::O_CLOEXEC != 0)
    }

    pub fn openat(&self, at: c_int, path: &[u8], flags: c_int, mode: u32) -> Result<c_int> {
        self.disk_after(Cost::Write)?;
        let result = self.open_now(at, path, flags, mode);
        self.host.note_text("open({s}) = {r}", path, [as_number(&result, |&fd| fd.into()), 0, 0]);
        result
    }

    fn open_node(&self, at: c_int, path: &[u8], flags: c_int, mode: u32) -> Result<Rc<Node>> {
        let has = |wanted| flags & wanted == wanted;
        let writes = flags & libc::O_ACCMODE != libc::O_RDONLY;
        let exclusive = has(libc::O_CREAT | libc::O_EXCL);
        let mode = mode & !self.files.umask.get();
        fail_if(has(libc::O_CREAT | libc::O_DIRECTORY), libc::EINVAL)?;
        fail_if(has(libc::O_TMPFILE) && !writes, libc::EINVAL)?;

        let disk = self.disk_now()?;
        // A slash at the end asks for the directory that a link leads to, which cannot be created.
        let stays = if path.ends_with(b"/") {
            has(libc::O_CREAT)
        } else {
            exclusive || has(libc::O_NOFOLLOW)
        };
        let place = self.find(at, path, if stays { Follow::No } else { Follow::Yes })?;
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
}
