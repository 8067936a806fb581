//! An open file description: a node of the disk, with a position and flags.

use core::cell::Cell;
use core::ffi::c_int;
use std::rc::Rc;

use super::{Cost, disk_of, faults};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Host, Process};
use crate::sim::model::disk::{Body, Device, Handle, Node, Owner};
use crate::sim::model::{Access, File, Signal, fail_if};

/// The flags of `open` that `F_GETFL` does not show.
const OPENING_FLAGS: c_int =
    libc::O_CREAT | libc::O_EXCL | libc::O_NOCTTY | libc::O_TRUNC | libc::O_CLOEXEC;

/// The kernel's `O_LARGEFILE`, which it adds to every file. A 64-bit libc defines the name as 0.
const LARGE_FILE: c_int = if cfg!(target_arch = "aarch64") { 0o400000 } else { 0o100000 };

pub struct DiskFile {
    host: Rc<Host>,
    pub node: Handle,
    pub position: Cell<u64>,
    flags: Cell<c_int>,
    lock_released: Rc<Signal>,
}

impl DiskFile {
    pub fn new(process: &Process, node: Rc<Node>, flags: c_int) -> Self {
        Self {
            host: process.host.clone(),
            node: Handle::new(node),
            position: Cell::new(0),
            flags: Cell::new(flags & !OPENING_FLAGS | LARGE_FILE),
            lock_released: Rc::clone(&process.files.lock_released),
        }
    }

    fn has(&self, flag: c_int) -> bool {
        self.flags.get() & flag != 0
    }

    pub fn can_read(&self) -> bool {
        !self.has(libc::O_WRONLY | libc::O_PATH)
    }

    pub fn can_write(&self) -> bool {
        self.has(libc::O_WRONLY | libc::O_RDWR) && !self.has(libc::O_PATH)
    }

    /// The owner of the locks that go with the last close.
    pub fn as_owner(&self) -> Owner {
        Owner::Description(std::ptr::from_ref(self).addr())
    }

    pub fn seek(&self, offset: i64, whence: c_int) -> Result<u64> {
        let length = self.node.length();
        let inside = || u64::try_from(offset).ok().filter(|&offset| offset < length);
        let position = match whence {
            // As on a file system that does not tell where its holes are.
            libc::SEEK_DATA => inside().ok_or(Errno(libc::ENXIO))?,
            libc::SEEK_HOLE => inside().map(|_| length).ok_or(Errno(libc::ENXIO))?,
            _ => self.offset_from(whence, offset)?,
        };
        self.position.set(position);
        Ok(position)
    }

    pub fn offset_from(&self, whence: c_int, offset: i64) -> Result<u64> {
        let base = match whence {
            libc::SEEK_SET => 0,
            libc::SEEK_CUR => self.position.get(),
            libc::SEEK_END => self.node.length(),
            _ => return Err(Errno::INVAL),
        };
        (base as i64).checked_add(offset).and_then(|sum| sum.try_into().ok()).ok_or(Errno::INVAL)
    }

    /// As on Linux, `O_APPEND` overrides even the offset of a `pwrite`.
    fn write_offset(&self, asked: u64) -> u64 {
        if self.has(libc::O_APPEND) { self.node.length() } else { asked }
    }

    fn read_device(&self, device: Device, into: &mut [u8]) -> usize {
        match device {
            Device::Null | Device::Output(_) => return 0,
            Device::Zero | Device::Full => into.fill(0),
            Device::Random => self.host.world.random.fill(into),
        }
        into.len()
    }
}

fn write_device(device: Device, from: &[u8]) -> Result<usize> {
    match device {
        Device::Null | Device::Zero | Device::Random => {}
        Device::Full => return Err(Errno::NOSPC),
        Device::Output(fd) => {
            // SAFETY: the bytes are readable. The result is ignored, so that the run does not
            // depend on where the output goes.
            unsafe { crate::hook::real::write(fd, from.as_ptr().cast(), from.len()) };
        }
    }
    Ok(from.len())
}

impl File for DiskFile {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        let count = self.read_at(into, self.position.get())?;
        self.position.set(self.position.get() + count as u64);
        Ok(count)
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        let offset = self.write_offset(self.position.get());
        let count = self.write_at(from, offset)?;
        self.position.set(offset + count as u64);
        Ok(count)
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> Result<usize> {
        fail_if(i64::try_from(offset).is_err(), libc::EINVAL)?;
        fail_if(!self.can_read(), libc::EBADF)?;
        if let Body::Device(device) = self.node.body {
            return Ok(self.read_device(device, into));
        }
        faults::maybe_fail(&self.host, Access::Read)?;
        self.node.read(offset, into)
    }

    fn write_at(&self, from: &[u8], offset: u64) -> Result<usize> {
        fail_if(i64::try_from(offset).is_err(), libc::EINVAL)?;
        fail_if(!self.can_write(), libc::EBADF)?;
        if let Body::Device(device) = self.node.body {
            return write_device(device, from);
        }
        faults::maybe_fail(&self.host, Access::Write)?;
        let count = disk_of(&self.host).write(&self.node, self.write_offset(offset), from)?;
        // `O_SYNC` includes this flag.
        if self.has(libc::O_DSYNC) {
            self.sync()?;
        }
        Ok(count)
    }

    fn sync(&self) -> Result<()> {
        fail_if(self.has(libc::O_PATH), libc::EBADF)?;
        let disk = &self.host.disk;
        faults::maybe_fail(&self.host, Access::Sync)
            .inspect_err(|_| disk.fail_sync(&self.node, &self.host.world.random))?;
        disk.sync(&self.node)
    }

    fn latency(&self, access: Access) -> u64 {
        let cost = match access {
            _ if matches!(self.node.body, Body::Device(_)) => return 0,
            Access::Read => Cost::Read,
            Access::Write if !self.has(libc::O_DSYNC) => Cost::Write,
            Access::Write | Access::Sync => Cost::Sync,
        };
        cost.draw(&self.host)
    }

    fn unread(&self) -> Result<usize> {
        fail_if(!self.node.is_file(), libc::ENOTTY)?;
        Ok(self.node.length().saturating_sub(self.position.get()) as usize)
    }

    fn kind(&self) -> libc::mode_t {
        type_of(&self.node)
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    /// POSIX has a process lose its locks on a file when it closes any descriptor of that file.
    fn closed(&self) {
        self.node.record_locks.unlock_all(Owner::Process);
        self.lock_released.notify();
    }
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        self.node.record_locks.unlock_all(Owner::Process);
        self.node.record_locks.unlock_all(self.as_owner());
        self.node.file_locks.unlock_all(self.as_owner());
        self.lock_released.notify();
    }
}

/// The `S_IFMT` bits.
pub fn type_of(node: &Node) -> u32 {
    match node.body {
        Body::File(_) => libc::S_IFREG,
        Body::Directory(_) => libc::S_IFDIR,
        Body::Symlink(_) => libc::S_IFLNK,
        Body::Socket => libc::S_IFSOCK,
        Body::Device(_) => libc::S_IFCHR,
    }
}
