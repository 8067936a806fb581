//! Reading and writing files on the scheduler's own thread, where that is only a copy from or to
//! the page cache.
//!
//! Linux can say whether a read would wait. Most file systems cannot say so of a write, so writes
//! are timed instead, and go to the pool for as long as they turn out slow.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::attempt::part_count;
use super::interface::Attempt;
use super::request::{Operation, Request, Route};
use super::table::Table;
use crate::sched::sys::io::{self, count, part};
use crate::sched::sys::native::{Direction, UNCACHED, times_slept, transfer_now};
use crate::sched::sys::storage::{Status, Storage};
use crate::sched::sys::{
    Errno, MILLISECOND, Result, c, coarse, despite_signals, monotonic, process,
};

/// Copying more than this would itself hold up the other fibers.
const LARGEST_WRITE: usize = 256 << 10;
const LARGEST_READ: usize = 1 << 20;
const SLOW_WRITE: u64 = MILLISECOND;
/// After a slow write, the pool is used for this many times as long as that took.
const CAUTION: u64 = 16;
/// Slow writes that take no longer than this together are forgiven.
const FORGIVEN: u64 = 4 * MILLISECOND;
/// A thread is seldom preempted for as long as this.
const SURELY_SLOW: u64 = 20 * MILLISECOND;
const LONGEST_CAUTION: u64 = 10_000 * MILLISECOND;

/// How long it takes to notice new flags on a descriptor, or a new limit on the size of files.
const NOTE_LIFETIME: u64 = 50 * MILLISECOND;

/// Until this time, the writes of every scheduler go to the pool.
static SLOW_UNTIL: AtomicU64 = AtomicU64::new(0);
/// Until this time, writes pay a system call to tell a slow disk from a busy CPU.
static WATCHED_UNTIL: AtomicU64 = AtomicU64::new(0);

/// Makes the system call for a read, a write or a sync, however long that takes.
pub(super) fn transfer(request: &Request) -> Result<usize> {
    use Operation::*;
    let fd = request.fd();
    let position = |offset: u64| offset.try_into().map_err(|_| Errno::INVAL);
    // SAFETY: the invariant of a request.
    let call = || unsafe {
        count(match request.operation() {
            Read { buffer, length } => c::read(fd, buffer, length),
            Write { buffer, length } => c::write(fd, buffer, length),
            WriteVectored { parts, count } => c::writev(fd, parts, part_count(count)?),
            ReadAt { buffer, length, offset } => c::pread(fd, buffer, length, position(offset)?),
            WriteAt { buffer, length, offset } => c::pwrite(fd, buffer, length, position(offset)?),
            Sync => c::fsync(fd) as isize,
            _ => unreachable!("this is not a call on a file"),
        })
    };
    despite_signals(call)
}

/// Does a write that ought to be quick, on any thread.
pub(super) fn timed_write(request: &Request, began: u64) -> Result<usize> {
    let is_watched = began < WATCHED_UNTIL.load(Relaxed).max(SLOW_UNTIL.load(Relaxed));
    let sleeps_before = is_watched.then(times_slept);
    let (result, now) = (transfer(request), monotonic());
    if now - began > SLOW_WRITE {
        let caution_from =
            |since: u64| (since + (now - began) * CAUTION).min(now + LONGEST_CAUTION);
        WATCHED_UNTIL.fetch_max(caution_from(now), Relaxed);
        if sleeps_before.map_or(now - began > SURELY_SLOW, |before| before != times_slept()) {
            let since = SLOW_UNTIL.load(Relaxed).max(now.saturating_sub(FORGIVEN * CAUTION));
            SLOW_UNTIL.store(caution_from(since), Relaxed);
        }
    }
    result
}

/// What has been found out about a file. That of a foreign descriptor lasts for one request.
#[derive(Default)]
struct Note {
    tag: Cell<u32>,
    expiry: Cell<u64>,
    flags: Cell<Option<c_int>>,
    storage: Cell<Option<Storage>>,
}

impl Note {
    fn has_no_flag(&self, fd: c_int, flags: c_int) -> bool {
        self.flags.update(|known| known.or_else(|| io::flags(fd).ok()));
        self.flags.get().is_some_and(|own| own & flags == 0)
    }

    /// `None` until a pool thread has learnt it. A file counts as remote if a write to it might
    /// raise `SIGXFSZ`, which the pool's threads block.
    fn storage(&self, fd: c_int) -> Option<Storage> {
        let look = || match Status::of(fd).ok()? {
            status if status.kind == c::S_IFREG && !process::has_file_size_limit() => {
                status.storage()
            }
            _ => Some(Storage::Remote),
        };
        self.storage.update(|known| known.or_else(look));
        self.storage.get()
    }
}

#[derive(Default)]
pub(super) struct Cached {
    notes: Table<Note>,
    /// How many requests of `Route::Large` the pool has. Each holds the kernel's lock on its file,
    /// for which a direct write would wait, through whichever descriptor.
    large_writes: Cell<usize>,
}

impl Cached {
    /// Does the request now, if that is likely to be quick. For a caller that may not wait, it does
    /// a large read too, and no write, since nothing can promise that a write will not wait.
    #[inline(always)]
    pub(super) fn attempt(&self, request: &Request, may_wait: bool) -> Attempt {
        use Operation::*;
        let note = || {
            let (note, tag) = (self.notes.get_or_add(request.fd()).ok()?, request.descriptor.tag);
            let now = coarse();
            if note.tag.replace(tag) != tag || tag == 0 || now >= note.expiry.get() {
                note.expiry.set(now + NOTE_LIFETIME);
                note.flags.set(None);
                note.storage.set(None);
            }
            Some(note)
        };
        match request.operation() {
            Read { length, .. } | ReadAt { length, .. }
                if may_wait && is_large_read(request.fd(), length) =>
            {
                None
            }
            Read { buffer, length } => read(request, &*note()?, buffer, length, None),
            ReadAt { buffer, length, offset } => {
                read(request, &*note()?, buffer, length, Some(offset.try_into().ok()?))
            }
            _ if !may_wait => None,
            Write { length, .. } | WriteAt { length, .. } => self.write(request, &*note()?, length),
            WriteVectored { parts, count: count @ 1..=1024 } if !parts.is_null() => {
                // SAFETY: the invariant of a request.
                let parts = unsafe { core::slice::from_raw_parts(parts, count) };
                let length = parts.iter().fold(0, |sum, part| part.iov_len.saturating_add(sum));
                self.write(request, &*note()?, length)
            }
            _ => None,
        }
    }

    fn write(&self, request: &Request, note: &Note, length: usize) -> Attempt {
        if length > LARGEST_WRITE {
            request.route.set(Route::Large);
            self.large_writes.update(|count| count + 1);
        }
        let is_copy = self.large_writes.get() == 0
            && note.storage(request.fd())? != Storage::Remote
            && note.has_no_flag(request.fd(), UNCACHED | c::O_DSYNC | c::O_SYNC);
        let now = is_copy.then(monotonic)?;
        request.route.set(Route::Timed);
        (now >= SLOW_UNTIL.load(Relaxed)).then(|| timed_write(request, now))
    }

    /// A request that `attempt` left to the pool has ended.
    pub(super) fn forget(&self, request: &Request) {
        if request.route.replace(Route::Usual) == Route::Large {
            self.large_writes.update(|count| count - 1);
        }
    }
}

#[inline(always)]
fn is_large_read(fd: c_int, length: usize) -> bool {
    length > LARGEST_READ && Status::of(fd).is_ok_and(|status| status.size > LARGEST_READ as u64)
}

/// It reads all that was asked for, or up to the end of the file, or nothing: programs take a short
/// read of a file for its end.
#[inline(always)]
fn read(
    request: &Request,
    note: &Note,
    buffer: *mut c_void,
    length: usize,
    offset: Option<c::off_t>,
) -> Attempt {
    let fd = request.fd();
    if note.storage.get() == Some(Storage::Memory) {
        return Some(transfer(request));
    }
    if !note.has_no_flag(fd, UNCACHED) {
        return None;
    }
    // SAFETY: the invariant of a request.
    let read =
        unsafe { transfer_now(fd, Direction::In, &part(buffer, length), 1, offset.unwrap_or(-1)) };
    if read == Err(Errno::OPNOTSUPP) && note.storage(fd) == Some(Storage::Memory) {
        return Some(transfer(request));
    }
    let count = read.ok()?;
    let is_at_end = || {
        let position =
            offset.map_or_else(|| io::seek_by(fd, 0), |at| Ok(at + count as c::off_t))?;
        // A block device has a size of 0 here, however large it is.
        Status::of(fd).map(|status| status.kind == c::S_IFREG && position as u64 >= status.size)
    };
    if count == length || is_at_end() == Ok(true) {
        return Some(Ok(count));
    }
    // Only a part was cached. The pool will read it all again, unless the position is stuck.
    let has_moved = offset.is_none() && count > 0;
    (has_moved && io::seek_by(fd, -(count as c::off_t)).is_err()).then_some(Ok(count))
}
