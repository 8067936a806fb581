//! The calls that make, remove and change names.

use core::ffi::{c_int, c_uint};

use libc::{AT_FDCWD, mode_t};

use super::Cost;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, as_number};
use crate::sim::model::disk::{Body, Follow, Rename};
use crate::sim::model::fail_if;
use crate::sim::model::net::Paths;

/// A descriptor to start from, or `AT_FDCWD`, and a path.
pub type At<'a> = (c_int, &'a [u8]);

impl Process {
    pub fn mkdirat(&self, (at, path): At, mode: mode_t) -> Result<()> {
        self.path_call(Cost::Write, "mkdir({s}) = {r}", path, |disk| {
            let mode = mode & 0o1777 & !self.files.umask.get();
            disk.create(&self.find(at, path, Follow::No)?, Body::directory(), mode).map(drop)
        })
    }

    /// A device cannot be made, as for a user without privileges.
    pub fn mknodat(&self, (at, path): At, mode: mode_t) -> Result<()> {
        let body: fn() -> Body = match mode & libc::S_IFMT {
            0 | libc::S_IFREG => Body::file,
            libc::S_IFIFO => Body::fifo,
            libc::S_IFSOCK => || Body::Socket,
            libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => return Err(Errno(libc::EPERM)),
            _ => return Err(Errno::INVAL),
        };
        self.path_call(Cost::Write, "mknod({s}) = {r}", path, |disk| {
            let mode = mode & !self.files.umask.get();
            disk.create(&self.find(at, path, Follow::No)?, body(), mode).map(drop)
        })
    }

    pub fn unlinkat(&self, (at, path): At, flags: c_int) -> Result<()> {
        let place = || self.find(at, path, Follow::No);
        match flags {
            0 => self
                .path_call(Cost::Write, "unlink({s}) = {r}", path, |disk| disk.unlink(&place()?)),
            libc::AT_REMOVEDIR => self.path_call(Cost::Write, "rmdir({s}) = {r}", path, |disk| {
                disk.remove_directory(&place()?)
            }),
            _ => Err(Errno::INVAL),
        }
    }

    pub fn renameat2(&self, from: At, to: At, flags: c_uint) -> Result<()> {
        let how = match flags {
            0 => Rename::Replace,
            libc::RENAME_NOREPLACE => Rename::Refuse,
            libc::RENAME_EXCHANGE => Rename::Exchange,
            _ => return Err(Errno::INVAL),
        };
        let disk = self.disk_after(Cost::Write)?;
        let place = |(at, path): At| self.find(at, path, Follow::No);
        let result = place(from).and_then(|from| disk.rename(&from, &place(to)?, how));
        let paths = [from.1, b", ", to.1].concat();
        self.host.note_text("rename({s}) = {r}", &paths, [as_number(&result, |()| 0), 0, 0]);
        result
    }

    pub fn linkat(&self, from: At, (at, path): At, flags: c_int) -> Result<()> {
        let follows = flags & libc::AT_SYMLINK_FOLLOW != 0;
        let flags =
            flags & libc::AT_EMPTY_PATH | if follows { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
        self.path_call(Cost::Write, "link to {s} = {r}", path, |disk| {
            disk.link(&self.node_at(from.0, from.1, flags)?, &self.find(at, path, Follow::No)?)
        })
    }

    pub fn symlinkat(&self, target: &[u8], (at, path): At) -> Result<()> {
        fail_if(target.is_empty(), libc::ENOENT)?;
        self.path_call(Cost::Write, "symlink at {s} = {r}", path, |disk| {
            let place = self.find(at, path, Follow::No)?;
            disk.create(&place, Body::Symlink(target.into()), 0o777).map(drop)
        })
    }

    pub fn readlinkat(&self, (at, path): At, into: &mut [u8]) -> Result<usize> {
        fail_if(into.is_empty(), libc::EINVAL)?;
        self.path_call(Cost::Read, "readlink({s}) = {r}", path, |_| {
            let node = self.node_at(at, path, libc::AT_SYMLINK_NOFOLLOW)?;
            let Body::Symlink(target) = &node.body else { return Err(Errno::INVAL) };
            let count = target.len().min(into.len());
            into[..count].copy_from_slice(&target[..count]);
            Ok(count)
        })
    }

    pub fn chdir(&self, at: c_int, path: &[u8]) -> Result<()> {
        let node = self.node_at(at, path, 0)?;
        node.directory()?;
        self.files.working_directory.replace(Some(node));
        Ok(())
    }

    pub fn getcwd(&self) -> Result<Vec<u8>> {
        self.disk_now()?;
        self.start_of(AT_FDCWD)?.path()
    }

    /// The path from the root, with no symbolic link in it.
    pub fn realpath(&self, path: &[u8]) -> Result<Vec<u8>> {
        self.path_call(Cost::Read, "realpath({s}) = {r}", path, |_| {
            self.find(AT_FDCWD, path, Follow::Yes)?.real_path()
        })
    }
}

impl Paths for Process {
    fn make_socket(&self, path: &[u8]) -> Result<u64> {
        let place = self.find(AT_FDCWD, path, Follow::No)?;
        fail_if(place.node.is_some(), libc::EADDRINUSE)?;
        Ok(self.disk_now()?.create(&place, Body::Socket, 0o777 & !self.files.umask.get())?.number)
    }

    fn find_socket(&self, path: &[u8]) -> Result<u64> {
        let node = self.node_at(AT_FDCWD, path, 0)?;
        fail_if(!matches!(node.body, Body::Socket), libc::ECONNREFUSED)?;
        Ok(node.number)
    }
}
