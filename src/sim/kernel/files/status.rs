//! What a file is, and changing its permissions, owner and time. A change takes no time, and no
//! crash undoes it.
//!
//! Every file belongs to the user who runs the test, so `chown` only checks that the file exists.
//! It also leaves no mark on the run: SQLite calls it for the superuser only, and a seed must
//! replay for any user.

use core::ffi::c_int;
use core::mem::zeroed;
use std::rc::Rc;

use libc::{AT_EMPTY_PATH, AT_FDCWD, mode_t};

use super::open_file::type_of;
use super::{Cost, DiskFile};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;
use crate::sim::model::clock::SECOND;
use crate::sim::model::disk::{Body, Disk, Node};
use crate::sim::model::fail_if;

/// No real device has this major number, and no real file system this type.
pub const MARK: u32 = u32::from_be_bytes(*b"\0xco");

pub const BLOCK: u64 = 4096;

fn describe(disk: &Disk, node: &Node) -> libc::stat {
    // SAFETY: all zeros is a valid `stat`, and the two calls have no preconditions.
    let (mut status, user, group) =
        unsafe { (zeroed::<libc::stat>(), libc::geteuid(), libc::getegid()) };
    status.st_dev = libc::makedev(MARK, disk.device());
    status.st_ino = node.number;
    status.st_mode = type_of(node) | node.permissions.get();
    status.st_nlink = node.links() as _;
    (status.st_uid, status.st_gid) = (user, group);
    status.st_size = node.length() as i64;
    status.st_blksize = BLOCK as _;
    status.st_blocks = node.sectors() as i64;
    let time = ((node.modified.get() / SECOND) as i64, (node.modified.get() % SECOND) as i64);
    (status.st_atime, status.st_atime_nsec) = time;
    (status.st_mtime, status.st_mtime_nsec) = time;
    (status.st_ctime, status.st_ctime_nsec) = time;
    status
}

impl Process {
    pub fn fstat(&self, fd: c_int) -> Result<libc::stat> {
        let disk = self.disk_now()?;
        if let Some(file) = self.descriptors.get_as::<DiskFile>(fd)? {
            return Ok(describe(disk, &file.node));
        }
        // SAFETY: the struct holds only numbers.
        let mut status: libc::stat = unsafe { zeroed() };
        (status.st_mode, status.st_nlink) = (self.descriptors.get(fd)?.kind() | 0o600, 1);
        status.st_blksize = BLOCK as _;
        Ok(status)
    }

    pub fn fstatat(&self, at: c_int, path: &[u8], flags: c_int) -> Result<libc::stat> {
        if path.is_empty() && flags & AT_EMPTY_PATH != 0 && at != AT_FDCWD {
            return self.fstat(at);
        }
        self.path_call(Cost::Read, "stat({s}) = {r}", path, |disk| {
            Ok(describe(disk, &*self.node_at(at, path, flags)?))
        })
    }

    /// Answers as for the superuser, whom only a file with no execute bit refuses anything.
    pub fn faccessat(&self, at: c_int, path: &[u8], mode: c_int, flags: c_int) -> Result<()> {
        fail_if(mode & !(libc::R_OK | libc::W_OK | libc::X_OK) != 0, libc::EINVAL)?;
        self.path_call(Cost::Read, "access({s}) = {r}", path, |_| {
            let node = self.node_at(at, path, flags)?;
            let executable = node.is_directory() || node.permissions.get() & 0o111 != 0;
            fail_if(mode & libc::X_OK != 0 && !executable, libc::EACCES)
        })
    }

    /// What `statfs` tells: the size of the disk and its free room, in blocks.
    pub fn disk_space(&self) -> Result<(u64, u64)> {
        self.disk_now().map(|disk| (disk.capacity() / BLOCK, disk.free_bytes() / BLOCK))
    }

    pub fn umask(&self, mask: mode_t) -> mode_t {
        self.files.umask.replace(mask & 0o777)
    }

    /// With no path, the calls below mean the descriptor itself.
    fn subject(&self, at: c_int, path: Option<&[u8]>, flags: c_int) -> Result<Rc<Node>> {
        match path {
            Some(path) => self.node_at(at, path, flags),
            None => Ok(Rc::clone(&self.disk_file(at, libc::EINVAL)?.node)),
        }
    }

    pub fn fchmodat(
        &self,
        at: c_int,
        path: Option<&[u8]>,
        mode: mode_t,
        flags: c_int,
    ) -> Result<()> {
        let node = self.subject(at, path, flags)?;
        fail_if(matches!(node.body, Body::Symlink(_)), libc::EOPNOTSUPP)?;
        node.permissions.set(mode & 0o7777);
        Ok(())
    }

    pub fn fchownat(&self, at: c_int, path: Option<&[u8]>, flags: c_int) -> Result<()> {
        match path {
            Some(path) => self.node_at(at, path, flags).map(drop),
            None => self.descriptors.serial(at).map(drop),
        }
    }

    /// Only the time of the last change is kept. It is in seconds and nanoseconds, and None is now.
    pub fn utimensat(
        &self,
        at: c_int,
        path: Option<&[u8]>,
        time: Option<(i64, i64)>,
        flags: c_int,
    ) -> Result<()> {
        self.subject(at, path, flags)?.modified.set(match time {
            None | Some((_, libc::UTIME_NOW)) => self.host.calendar(),
            Some((_, libc::UTIME_OMIT)) => return Ok(()),
            Some((seconds, nanoseconds @ 0..1_000_000_000)) => {
                (seconds.max(0) as u64).saturating_mul(SECOND).saturating_add(nanoseconds as u64)
            }
            Some(_) => return Err(Errno::INVAL),
        });
        Ok(())
    }
}
