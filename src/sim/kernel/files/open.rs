//! Opening and creating files.

use core::ffi::c_int;
use std::rc::Rc;

use super::open_file::PATH_FLAGS;
use super::{Cost, DiskFile};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Wait, as_number};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::disk::{Body, Follow, Node};
use crate::sim::model::fail_if;

fn awaits_peer(node: &Node, flags: c_int) -> bool {
    matches!(node.body, Body::Fifo(_))
        && flags & (libc::O_NONBLOCK | libc::O_PATH | libc::O_RDWR) == 0
}

impl Process {
    pub fn open_latency(&self) -> u64 {
        Cost::Write.draw(&self.host)
    }

    /// `openat` for the driver, which has let the `open_latency` pass. Where it would wait for the
    /// other end of a FIFO, it gives EINPROGRESS and has done nothing.
    pub fn open_now(&self, at: c_int, path: &[u8], flags: c_int, mode: u32) -> Result<c_int> {
        let node = self.open_node(at, path, flags, mode)?;
        fail_if(awaits_peer(&node, flags), libc::EINPROGRESS)?;
        self.install_node(node, path, flags)
    }

    pub fn openat(&self, at: c_int, path: &[u8], flags: c_int, mode: u32) -> Result<c_int> {
        self.disk_after(Cost::Write)?;
        let result = self.open_node(at, path, flags, mode).and_then(|node| {
            let (waits, fd) = (awaits_peer(&node, flags), self.install_node(node, path, flags)?);
            if waits { self.await_peer(fd) } else { Ok(fd) }
        });
        self.host.note_text("open({s}) = {r}", path, [as_number(&result, |&fd| fd.into()), 0, 0]);
        result
    }

    fn install_node(&self, node: Rc<Node>, path: &[u8], flags: c_int) -> Result<c_int> {
        let file = DiskFile::new(&self.host, node, path, flags)?;
        self.descriptors.insert(Rc::new(file), flags & libc::O_CLOEXEC != 0)
    }

    /// Whether the other side of a FIFO has been open at any time since this descriptor has.
    pub fn has_met_peer(&self, fd: c_int) -> Result<bool> {
        Ok(self.disk_file(fd, libc::EBADF)?.fifo.as_ref().is_some_and(|end| end.has_met_peer()))
    }

    /// The new end waits in the table of descriptors, where a kill finds it.
    fn await_peer(&self, fd: c_int) -> Result<c_int> {
        let serial = self.descriptors.serial(fd)?;
        while !self.has_met_peer(fd)? {
            let slept = self.sleep(Wait::Descriptor("open", fd), FOREVER, |it| self.watch(fd, it));
            self.descriptors.get_same(fd, serial)?;
            slept.inspect_err(|_| drop(self.descriptors.remove(fd)))?;
        }
        Ok(fd)
    }

    fn open_node(&self, at: c_int, path: &[u8], flags: c_int, mode: u32) -> Result<Rc<Node>> {
        let flags = if flags & libc::O_PATH != 0 { flags & PATH_FLAGS } else { flags };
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
        if has(libc::O_CREAT) {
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
            Body::File(_) | Body::Fifo(_) | Body::Device(_) => {}
            Body::Directory(_) => {
                fail_if(writes || has(libc::O_CREAT) || has(libc::O_TRUNC), libc::EISDIR)?;
            }
            Body::Symlink(_) => return Err(Errno(libc::ELOOP)),
            Body::Socket => return Err(Errno(libc::ENXIO)),
        }
        Ok(Rc::clone(node))
    }
}
