//! An open file description: a node of the disk, with a position and flags.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use core::ops::Range;
use std::rc::Rc;

use super::directories::Entry;
use super::{Cost, disk_of, faults};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Host;
use crate::sim::model::disk::{
    Allocation, Body, Device, EVERYTHING, FifoEnd, Handle, Node, Owner, SECTOR,
};
use crate::sim::model::{Access, File, Signal, Subject, fail_if};

/// The flags of `open` that `F_GETFL` does not show.
const OPENING_FLAGS: c_int =
    libc::O_CREAT | libc::O_EXCL | libc::O_NOCTTY | libc::O_TRUNC | libc::O_CLOEXEC;

/// The flags that count beside `O_PATH`.
pub const PATH_FLAGS: c_int = libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW;

/// The kernel's `O_LARGEFILE`, which it adds to every file. A 64-bit libc defines the name as 0.
const LARGE_FILE: c_int = if cfg!(target_arch = "aarch64") { 0o400000 } else { 0o100000 };

pub struct DiskFile {
    host: Rc<Host>,
    pub node: Handle,
    /// The path by which it was opened.
    path: Subject,
    pub position: Cell<u64>,
    flags: Cell<c_int>,
    /// The owner of the locks that go with the last close.
    pub owner: Owner,
    /// Where the last write started.
    pub written_at: Cell<u64>,
    /// Of a directory, in the order of their positions.
    pub listing: RefCell<Vec<Entry>>,
    pub fifo: Option<FifoEnd>,
}

impl DiskFile {
    pub fn new(host: &Rc<Host>, node: Rc<Node>, path: &[u8], flags: c_int) -> Result<Self> {
        let is_path = flags & libc::O_PATH != 0;
        let flags = if is_path { flags & PATH_FLAGS } else { flags & !OPENING_FLAGS | LARGE_FILE };
        let mut this = Self {
            host: host.clone(),
            node: Handle::new(node),
            path: Subject::text(path),
            position: Cell::new(0),
            flags: Cell::new(flags),
            owner: host.disk.new_owner(),
            written_at: Cell::new(0),
            listing: RefCell::default(),
            fifo: None,
        };
        if let (Body::Fifo(fifo), false) = (&this.node.body, is_path) {
            let waits = !this.has(libc::O_NONBLOCK);
            this.fifo = Some(fifo.open(this.can_read(), this.can_write(), waits)?);
        }
        fail_if(this.has(libc::O_DIRECT) && !this.node.is_file(), libc::EINVAL)?;
        Ok(this)
    }

    pub fn has(&self, flag: c_int) -> bool {
        self.flags.get() & flag != 0
    }

    pub fn can_read(&self) -> bool {
        !self.has(libc::O_WRONLY | libc::O_PATH)
    }

    pub fn can_write(&self) -> bool {
        self.has(libc::O_WRONLY | libc::O_RDWR) && !self.has(libc::O_PATH)
    }

    pub fn seek(&self, offset: i64, whence: c_int) -> Result<u64> {
        let (disk, from, none) = (disk_of(&self.host), offset as u64, Errno(libc::ENXIO));
        let position = match whence {
            libc::SEEK_DATA => disk.next_data(&self.node, from).ok_or(none)?,
            libc::SEEK_HOLE => disk.next_hole(&self.node, from).ok_or(none)?,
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

    /// `O_DIRECT` moves whole sectors, to and from memory that is aligned to 512 bytes.
    fn check_alignment(&self, buffer: &[u8], offset: u64) -> Result<()> {
        let is_aligned = (offset | buffer.len() as u64)
            .is_multiple_of(self.host.disk.sector_size())
            && buffer.as_ptr().addr().is_multiple_of(SECTOR as usize);
        let is_direct = self.has(libc::O_DIRECT) && !buffer.is_empty();
        fail_if(is_direct && !is_aligned, libc::EINVAL)
    }

    pub fn allocate(&self, range: (u64, u64), how: Allocation, grows: bool) -> Result<()> {
        disk_of(&self.host).allocate(&self.node, range, how, grows)
    }

    pub fn sync_range(&self, bytes: Range<u64>) -> Result<()> {
        let disk = disk_of(&self.host);
        faults::maybe_fail(&self.host, Access::Sync)
            .inspect_err(|_| disk.fail_sync(&self.node, bytes.clone(), &self.host.chance.delays))?;
        disk.sync_range(&self.node, bytes)
    }

    fn read_device(&self, device: Device, into: &mut [u8]) -> usize {
        match device {
            Device::Null | Device::Output(_) => return 0,
            Device::Zero | Device::Full => into.fill(0),
            Device::Random => self.host.chance.entropy.fill(into),
        }
        into.len()
    }
}

fn write_device(host: &Host, device: Device, from: &[u8]) -> Result<usize> {
    match device {
        Device::Null | Device::Zero | Device::Random => {}
        Device::Full => return Err(Errno::NOSPC),
        Device::Output(_) if host.runs_executable() => {
            let lines = from.strip_suffix(b"\n").unwrap_or(from).split(|&byte| byte == b'\n');
            lines.for_each(|line| host.note_output(line));
        }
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
        if let Some(end) = &self.fifo {
            return fail_if(!self.can_read(), libc::EBADF).and_then(|()| end.read(into));
        }
        let count = self.read_at(into, self.position.get())?;
        self.position.set(self.position.get() + count as u64);
        Ok(count)
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        if let Some(end) = &self.fifo {
            return fail_if(!self.can_write(), libc::EBADF).and_then(|()| end.write(from));
        }
        let offset = self.write_offset(self.position.get());
        let count = self.write_at(from, offset)?;
        if count > 0 {
            self.position.set(offset + count as u64);
        }
        Ok(count)
    }

    fn read_at(&self, into: &mut [u8], offset: u64) -> Result<usize> {
        fail_if(i64::try_from(offset).is_err(), libc::EINVAL)?;
        fail_if(self.fifo.is_some(), libc::ESPIPE)?;
        fail_if(!self.can_read(), libc::EBADF)?;
        if let Body::Device(device) = self.node.body {
            return Ok(self.read_device(device, into));
        }
        if offset < self.node.length() {
            self.check_alignment(into, offset)?;
        }
        faults::maybe_fail(&self.host, Access::Read)?;
        disk_of(&self.host).read(&self.node, offset, into)
    }

    fn write_at(&self, from: &[u8], offset: u64) -> Result<usize> {
        fail_if(i64::try_from(offset).is_err(), libc::EINVAL)?;
        fail_if(self.fifo.is_some(), libc::ESPIPE)?;
        fail_if(!self.can_write(), libc::EBADF)?;
        if let Body::Device(device) = self.node.body {
            return write_device(&self.host, device, from);
        }
        let offset = self.write_offset(offset);
        self.check_alignment(from, offset)?;
        faults::maybe_fail(&self.host, Access::Write)?;
        let count = disk_of(&self.host).write(&self.node, offset, from)?;
        self.written_at.set(offset);
        // `O_SYNC` includes this flag.
        if self.has(libc::O_DSYNC) && count > 0 {
            self.sync_range(offset..offset + count as u64)?;
        }
        Ok(count)
    }

    fn sync(&self) -> Result<()> {
        fail_if(self.has(libc::O_PATH), libc::EBADF)?;
        fail_if(!self.node.is_file() && !self.node.is_directory(), libc::EINVAL)?;
        self.sync_range(EVERYTHING)
    }

    fn latency(&self, access: Access) -> u64 {
        let cost = match access {
            _ if matches!(self.node.body, Body::Device(_) | Body::Fifo(_)) => return 0,
            Access::Read => Cost::Read,
            Access::Write if !self.has(libc::O_DSYNC) => Cost::Write,
            Access::Write | Access::Sync => Cost::Sync,
        };
        cost.draw(&self.host)
    }

    fn ready(&self) -> c_short {
        self.fifo.as_ref().map_or(libc::POLLIN | libc::POLLOUT, FifoEnd::ready)
    }

    fn signal(&self) -> Option<&Signal> {
        self.fifo.as_ref().map(FifoEnd::signal)
    }

    fn unread(&self) -> Result<usize> {
        if let Some(end) = &self.fifo {
            return end.unread();
        }
        fail_if(!self.node.is_file(), libc::ENOTTY)?;
        Ok(self.node.length().saturating_sub(self.position.get()) as usize)
    }

    fn subject(&self) -> Subject {
        self.path.clone()
    }

    fn kind(&self) -> libc::mode_t {
        type_of(&self.node)
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    /// POSIX has a process lose its locks on a file when it closes any descriptor of that file.
    fn closed(&self) {
        if !self.has(libc::O_PATH) {
            self.node.record_locks.unlock_all(Owner::Process);
        }
    }
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        self.node.record_locks.unlock_all(self.owner);
        self.node.file_locks.unlock_all(self.owner);
    }
}

/// The `S_IFMT` bits.
pub fn type_of(node: &Node) -> u32 {
    match node.body {
        Body::File(_) => libc::S_IFREG,
        Body::Directory(_) => libc::S_IFDIR,
        Body::Symlink(_) => libc::S_IFLNK,
        Body::Socket => libc::S_IFSOCK,
        Body::Fifo(_) => libc::S_IFIFO,
        Body::Device(_) => libc::S_IFCHR,
    }
}
