//! What a file is, and changing its permissions, owner and time. A change takes no time, and no
//! crash undoes it.
//!
//! Every file seems to belong to the caller's effective user, so `chown` only checks that the file
//! exists. It leaves no mark on the run: SQLite calls it for the superuser only, and a seed must
//! replay for any user.

use core::ffi::{c_int, c_uint};
use core::mem::zeroed;
use std::rc::Rc;

use libc::{AT_EMPTY_PATH, AT_FDCWD, UTIME_NOW, UTIME_OMIT, mode_t, timespec};

use super::open_file::type_of;
use super::{Cost, DiskFile};
use crate::sched::sys::Result;
use crate::sim::kernel::Process;
use crate::sim::model::clock::SECOND;
use crate::sim::model::disk::{BLOCK, Body, Disk, MAX_NAME, Node, SECTOR};
use crate::sim::model::fail_if;

/// No real device has this major number, and no real file system this type.
const MARK: u32 = u32::from_be_bytes(*b"\0xco");

fn describe(disk: &Disk, node: &Node, [user, group]: [u32; 2]) -> libc::stat {
    // SAFETY: all zeros is a valid `stat`.
    let mut status = unsafe { zeroed::<libc::stat>() };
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

pub fn extended_status(sector_size: u64, status: libc::stat, mask: c_uint) -> libc::statx {
    // SAFETY: all zeros is a valid `statx`.
    let mut out: libc::statx = unsafe { zeroed() };
    out.stx_mask = libc::STATX_BASIC_STATS;
    out.stx_dev_major = libc::major(status.st_dev);
    out.stx_dev_minor = libc::minor(status.st_dev);
    out.stx_ino = status.st_ino;
    out.stx_mode = status.st_mode as u16;
    out.stx_nlink = status.st_nlink as _;
    (out.stx_uid, out.stx_gid) = (status.st_uid, status.st_gid);
    out.stx_size = status.st_size as u64;
    out.stx_blksize = status.st_blksize as u32;
    out.stx_blocks = status.st_blocks as u64;
    (out.stx_mtime.tv_sec, out.stx_mtime.tv_nsec) = (status.st_mtime, status.st_mtime_nsec as u32);
    (out.stx_atime, out.stx_ctime) = (out.stx_mtime, out.stx_mtime);
    if mask & libc::STATX_DIOALIGN != 0 && status.st_mode & libc::S_IFMT == libc::S_IFREG {
        out.stx_mask |= libc::STATX_DIOALIGN;
        (out.stx_dio_mem_align, out.stx_dio_offset_align) = (SECTOR as u32, sector_size as u32);
    }
    out
}

fn describe_disk(disk: &Disk) -> libc::statfs {
    // SAFETY: all zeros is a valid `statfs`.
    let mut out: libc::statfs = unsafe { zeroed() };
    (out.f_type, out.f_namelen) = (MARK as _, MAX_NAME as _);
    (out.f_bsize, out.f_frsize) = (BLOCK as _, BLOCK as _);
    (out.f_blocks, out.f_bfree) = (disk.capacity() / BLOCK, disk.free_bytes() / BLOCK);
    out.f_bavail = out.f_bfree;
    out
}

impl Process {
    pub fn fstat(&self, fd: c_int) -> Result<libc::stat> {
        let disk = self.disk_now()?;
        if let Some(file) = self.descriptors.get_as::<DiskFile>(fd)? {
            return Ok(describe(disk, &file.node, self.effective_ids()));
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
            Ok(describe(disk, &*self.node_at(at, path, flags)?, self.effective_ids()))
        })
    }

    pub fn statx(&self, at: c_int, path: &[u8], flags: c_int, mask: c_uint) -> Result<libc::statx> {
        let syncs_both_ways = flags & libc::AT_STATX_SYNC_TYPE == libc::AT_STATX_SYNC_TYPE;
        fail_if(syncs_both_ways || mask & libc::STATX__RESERVED as c_uint != 0, libc::EINVAL)?;
        self.fstatat(at, path, flags)
            .map(|status| extended_status(self.host.disk.sector_size(), status, mask))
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

    pub fn statfs(&self, path: &[u8]) -> Result<libc::statfs> {
        self.fstatat(AT_FDCWD, path, 0).map(|_| describe_disk(&self.host.disk))
    }

    pub fn fstatfs(&self, fd: c_int) -> Result<libc::statfs> {
        self.fstat(fd).map(|_| describe_disk(&self.host.disk))
    }

    pub fn umask(&self, mask: mode_t) -> mode_t {
        self.files.umask.replace(mask & 0o777)
    }

    /// With no path, the calls below mean the descriptor itself.
    fn subject(&self, at: c_int, path: Option<&[u8]>, flags: c_int) -> Result<Rc<Node>> {
        match path {
            Some(path) => self.node_at(at, path, flags),
            None => Ok(Rc::clone(&self.opened_file(at, libc::EINVAL)?.node)),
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

    /// Only the modification time, the second of `times`, is kept.
    pub fn utimensat(
        &self,
        at: c_int,
        path: Option<&[u8]>,
        times: Option<[timespec; 2]>,
        flags: c_int,
    ) -> Result<()> {
        let [accessed, changed] = times.map_or([UTIME_NOW; 2], |times| times.map(|it| it.tv_nsec));
        if [accessed, changed] == [UTIME_OMIT; 2] {
            return Ok(());
        }
        fail_if(flags & !(libc::AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) != 0, libc::EINVAL)?;
        let node = self.subject(at, path, flags)?;
        let is_valid = |part| matches!(part, 0..1_000_000_000 | UTIME_NOW | UTIME_OMIT);
        fail_if(!is_valid(accessed) || !is_valid(changed), libc::EINVAL)?;
        let seconds = times.map_or(0, |[_, changed]| changed.tv_sec.max(0) as u64);
        match changed {
            UTIME_OMIT => {}
            UTIME_NOW => node.modified.set(self.host.calendar()),
            _ => node.modified.set(seconds.saturating_mul(SECOND).saturating_add(changed as u64)),
        }
        Ok(())
    }
}
