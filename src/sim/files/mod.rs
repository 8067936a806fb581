//! libc's file, directory and stdio calls, on the current host's disk.
//!
//! A call first lets simulated time pass, and then takes effect all at once. A fiber that is killed
//! meanwhile never goes on, so nothing that needs dropping is held while it waits.

mod attributes;
mod copy;
mod data;
mod directory;
pub(crate) mod diverted;
mod exports;
mod faults;
mod file;
mod locks;
mod mapping;
mod names;
mod open;
mod refused;
mod search;
mod status;
mod stdio;
mod temporary;
mod working_directory;

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;

pub(crate) use faults::chaos;
pub(crate) use locks::record_lock;
pub(crate) use names::{bind_socket, find_socket};
pub(crate) use open::{open, open_latency};
pub(crate) use stdio::flush_streams;

use self::file::DiskFile;
use super::define::fail_if;
use super::disk::{Disk, Follow, Node, Place};
use super::{Errno, Host, Process, Result, Signal};

/// What a process has of its own, apart from descriptors.
pub(crate) struct ProcessState {
    /// None stands for the root, so that a host that uses no files need not make one.
    working_directory: RefCell<Option<Rc<Node>>>,
    umask: Cell<u32>,
    streams: stdio::Streams,
    lock_released: Rc<Signal>,
}

impl Default for ProcessState {
    fn default() -> Self {
        Self {
            working_directory: RefCell::default(),
            umask: Cell::new(0o022),
            streams: stdio::Streams::default(),
            lock_released: Rc::default(),
        }
    }
}

/// Ends what a process had to do with files, once its descriptors have been closed.
pub(crate) fn kill(process: &'static Process) {
    process.disk.streams.detach_all();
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
        host.world.random.between(least, most)
    }
}

fn disk_of(host: &Host) -> &Disk {
    host.disk.set_time(host.calendar());
    &host.disk
}

/// The disk, for a call that takes no time. EIO if the process has been killed.
fn disk_now(process: &'static Process) -> Result<&'static Disk> {
    fail_if(process.is_dead(), libc::EIO)?;
    Ok(disk_of(process.host))
}

/// The disk, once the time that a call takes has passed.
fn disk_after(process: &'static Process, cost: Cost) -> Result<&'static Disk> {
    process.delay(cost.draw(process.host));
    disk_now(process)
}

/// Fails with `otherwise` if the descriptor is open but not on the disk, like a socket.
fn disk_file(process: &'static Process, fd: c_int, otherwise: c_int) -> Result<Rc<DiskFile>> {
    disk_now(process)?;
    process.descriptors.get_as(fd)?.ok_or(Errno(otherwise))
}

/// Where relative paths start for the `at` calls' first argument.
fn start_of(process: &'static Process, at: c_int) -> Result<Rc<Node>> {
    if at != libc::AT_FDCWD {
        return Ok(Rc::clone(&disk_file(process, at, libc::ENOTDIR)?.node));
    }
    let chosen = process.disk.working_directory.borrow().clone();
    Ok(chosen.unwrap_or_else(|| Rc::clone(process.host.disk.root())))
}

fn find(process: &'static Process, at: c_int, path: &[u8], follow: Follow) -> Result<Place> {
    let at = if path.starts_with(b"/") { libc::AT_FDCWD } else { at };
    disk_now(process)?.find(&start_of(process, at)?, path, follow)
}

/// The node that an `at` call means, by its `AT_SYMLINK_NOFOLLOW` and `AT_EMPTY_PATH` flags.
fn node_at(process: &'static Process, at: c_int, path: &[u8], flags: c_int) -> Result<Rc<Node>> {
    if path.is_empty() && flags & libc::AT_EMPTY_PATH != 0 {
        return start_of(process, at);
    }
    // A slash at the end asks for the directory that a link leads to.
    let stays = flags & libc::AT_SYMLINK_NOFOLLOW != 0 && !path.ends_with(b"/");
    find(process, at, path, if stays { Follow::No } else { Follow::Yes })?.existing().cloned()
}

/// A result as the journal shows it: a count, or a negative errno.
fn outcome<T>(result: &Result<T>, count: impl FnOnce(&T) -> i64) -> i64 {
    result.as_ref().map_or_else(|error| -i64::from(error.0), count)
}

/// Makes a call on a path after its time has passed, and records it. `what` is a template for
/// `Host::note_text`.
fn path_call<T>(
    process: &'static Process,
    cost: Cost,
    what: &'static str,
    path: &[u8],
    call: impl FnOnce(&'static Disk) -> Result<T>,
) -> Result<T> {
    let result = call(disk_after(process, cost)?);
    process.host.note_text(what, path, [outcome(&result, |_| 0), 0, 0]);
    result
}
