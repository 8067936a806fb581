//! The system calls on paths and disks, on the calling process's host.
//!
//! A call first lets simulated time pass, and then takes effect all at once.

mod between;
mod contents;
mod copy;
mod directories;
mod faults;
mod locks;
mod mapping;
mod names;
mod open;
mod open_file;
mod status;

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use std::rc::Rc;

use self::open_file::DiskFile;
use super::{Host, Process, as_number};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::disk::{Disk, Follow, Node, Place};
use crate::sim::model::fail_if;

pub use self::between::pump;
pub use self::copy::{copy_in, make_directories};
pub use self::directories::{Listed, directory_entry};
pub use self::faults::chaos;
pub use self::mapping::{Mappings, forget_retired};
pub use self::status::extended_status;

/// What a process has of its own, apart from descriptors.
pub struct ProcessState {
    /// None stands for the root, so that a host that uses no files need not make one.
    working_directory: RefCell<Option<Rc<Node>>>,
    umask: Cell<u32>,
}

impl Default for ProcessState {
    fn default() -> Self {
        Self { working_directory: RefCell::default(), umask: Cell::new(0o022) }
    }
}

/// The kinds of disk call, by how long they take.
#[derive(Clone, Copy)]
enum Cost {
    /// Reads data or looks a name up.
    Read,
    /// Changes data or names, in the kernel's cache.
    Write,
    Sync,
}

impl Cost {
    fn draw(self, host: &Host) -> u64 {
        let (least, most) = match self {
            Self::Read => (2_000, 20_000),
            Self::Write => (10_000, 100_000),
            Self::Sync => (200_000, 2_000_000),
        };
        let time = host.chance.delays.between(least, most);
        if let Self::Sync = self {
            host.before_sync.take().into_iter().for_each(|trigger| trigger(host, time));
        }
        time
    }
}

fn disk_of(host: &Host) -> &Disk {
    host.disk.set_time(host.calendar(), host.world.now());
    &host.disk
}

impl Process {
    /// The disk, for a call that takes no time. EIO if the process has been killed.
    fn disk_now(&self) -> Result<&Disk> {
        fail_if(self.is_dead(), libc::EIO)?;
        Ok(disk_of(&self.host))
    }

    /// The disk, once the time that a call takes has passed.
    fn disk_after(&self, cost: Cost) -> Result<&Disk> {
        self.delay(cost.draw(&self.host));
        self.disk_now()
    }

    /// Fails with `otherwise` if the descriptor is open but not on the disk, like a socket.
    fn disk_file(&self, fd: c_int, otherwise: c_int) -> Result<Rc<DiskFile>> {
        self.disk_now()?;
        self.descriptors.get_as(fd)?.ok_or(Errno(otherwise))
    }

    /// `disk_file`, for the calls that a descriptor with `O_PATH` does not allow.
    fn opened_file(&self, fd: c_int, otherwise: c_int) -> Result<Rc<DiskFile>> {
        let file = self.disk_file(fd, otherwise)?;
        fail_if(file.has(libc::O_PATH), libc::EBADF).map(|()| file)
    }

    /// `opened_file`, for the calls to which a FIFO is a pipe.
    fn seekable_file(&self, fd: c_int, otherwise: c_int) -> Result<Rc<DiskFile>> {
        let file = self.opened_file(fd, otherwise)?;
        fail_if(file.fifo.is_some(), otherwise).map(|()| file)
    }

    /// Where relative paths start for the `at` calls' first argument.
    fn start_of(&self, at: c_int) -> Result<Rc<Node>> {
        if at != libc::AT_FDCWD {
            return Ok(Rc::clone(&self.disk_file(at, libc::ENOTDIR)?.node));
        }
        let chosen = self.files.working_directory.borrow().clone();
        Ok(chosen.unwrap_or_else(|| Rc::clone(self.host.disk.root())))
    }

    fn find(&self, at: c_int, path: &[u8], follow: Follow) -> Result<Place> {
        let at = if path.starts_with(b"/") { libc::AT_FDCWD } else { at };
        self.disk_now()?.find(&self.start_of(at)?, path, follow)
    }

    /// The node that an `at` call means, by its `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH` flags.
    fn node_at(&self, at: c_int, path: &[u8], flags: c_int) -> Result<Rc<Node>> {
        if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
            return self.start_of(at);
        }
        // A slash at the end asks for the directory that a link leads to.
        let stays = flags & libc::AT_SYMLINK_NOFOLLOW != 0 && !path.ends_with(b"/");
        self.find(at, path, if stays { Follow::No } else { Follow::Yes })?.existing().cloned()
    }

    /// If the disk has nothing at this path, the absolute path to which its directories and links
    /// lead. It takes no time.
    pub fn missing_path(&self, at: c_int, path: &[u8], follows: bool) -> Option<Vec<u8>> {
        let at = if path.starts_with(b"/") { libc::AT_FDCWD } else { at };
        let follow = if follows { Follow::Yes } else { Follow::No };
        let is_there = self.find(at, path, follow).is_ok_and(|place| place.node.is_some());
        let start = self.start_of(at).ok().filter(|_| !is_there)?;
        self.host.disk.missing(&start, path, follow).ok()?
    }

    /// Makes a call on a path after its time has passed, and records it. `what` is a template for
    /// `Host::note_text`.
    fn path_call<T>(
        &self,
        cost: Cost,
        what: &'static str,
        path: &[u8],
        call: impl FnOnce(&Disk) -> Result<T>,
    ) -> Result<T> {
        let result = call(self.disk_after(cost)?);
        self.host.note_text(what, path, [as_number(&result, |_| 0), 0, 0]);
        result
    }

    /// Lets the time of a write pass, for libc's streams, which must not wait in the middle of one.
    pub fn wait_as_for_a_write(&self) {
        self.delay(Cost::Write.draw(&self.host));
    }
}
