//! Calls on the contents of files. What may wait for the disk runs on the pool, and no cancel or
//! deadline stops it, so that a database can always roll back.
//!
//! A buffered write to a local file is only a copy into the page cache, and never switches. So
//! fibers can share a stream or a logger that is in the middle of one.

use core::cell::Cell;
use core::ffi::c_int;
use core::mem::zeroed;

use libc::{iovec, off_t};

use super::buffers::{Buffers, length_of};
use super::call::Call;
use super::descriptor::{Descriptor, is_on_disk};
use super::errno::{Errno, Result, check};
use super::real::{preadv2, pwritev2, write};
use super::retry::Direction::{self, In, Out};
use super::scheduler::{Status, Storage, coarse};

/// A read of this much counts towards a yield, so that copying a file lets other fibers run.
const BULK_READ: isize = 16 << 10;

hooks! {
    fn fsync(fd: c_int) -> c_int {
        on_fiber |call| on_pool(call, Descriptor::new(fd), || check(real::fsync(fd)))
    }
    fn fdatasync(fd: c_int) -> c_int {
        on_fiber |call| on_pool(call, Descriptor::new(fd), || check(real::fdatasync(fd)))
    }
}

/// Runs `work` on the pool, unless `on` is closed before a thread is free.
pub(super) fn on_pool<T>(call: Call, on: Descriptor, work: impl Fn() -> Result<T>) -> Result<T> {
    let (result, is_signalled) = call.offload(|| {
        let result = on.ensure_open().and_then(|()| work());
        let is_signalled = matches!(result, Err(Errno(libc::EFBIG))) && take_signal(libc::SIGXFSZ);
        (result, is_signalled)
    });
    if is_signalled {
        // SAFETY: no preconditions. The kernel meant it for the caller, not for a pool thread.
        unsafe { libc::raise(libc::SIGXFSZ) };
    }
    result
}

/// Whether `signal` was pending. It no longer is.
fn take_signal(signal: c_int) -> bool {
    // SAFETY: all zeros is an empty set, and a time-out of nothing.
    unsafe {
        let (mut set, timeout) = (zeroed(), zeroed());
        libc::sigaddset(&mut set, signal);
        libc::sigtimedwait(&set, core::ptr::null_mut(), &timeout) == signal
    }
}

/// The descriptors that have just been found to be regular files on a local disk. Asking again
/// would cost as much as a small write. libc may have closed one unseen and reused its number, so a
/// record lasts only for one tick of the kernel's clock, and `run_if_recent` relies on it no
/// further than is harmless.
#[derive(Default)]
pub(super) struct RecentFiles([Cell<Option<(Descriptor, u64)>>; 16]);

impl RecentFiles {
    fn record_of(&self, file: Descriptor) -> &Cell<Option<(Descriptor, u64)>> {
        &self.0[file.fd as usize % self.0.len()]
    }
}

/// A read or a write of a file.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) descriptor: Descriptor,
    pub(super) direction: Direction,
    /// `None` for the file's own position.
    pub(super) offset: Option<off_t>,
    /// As for `preadv2`.
    pub(super) flags: c_int,
}

impl Transfer {
    /// `run` for a descriptor that was a local file a moment ago. `None` if it has done nothing.
    ///
    /// # Safety
    /// The buffers are lent to us.
    #[inline]
    pub(super) unsafe fn run_if_recent(
        self,
        call: Call,
        buffers: Buffers,
    ) -> Option<Result<isize>> {
        let (file, tick) = call.caller.sched_state().files.record_of(self.descriptor).get()?;
        // What waits for a peer has no position, as with a socket, a pipe or a terminal, or is
        // always at 0, as with an eventfd. Given an offset, each of them fails at once.
        let is_recent = file == self.descriptor
            && tick == coarse()
            && (self.offset.is_some() || self.position_after(0) > 0);
        // SAFETY: the caller's contract.
        is_recent.then(|| unsafe { self.run_on(call, Storage::Local, buffers) })?
    }

    /// `None`, with nothing done, unless the descriptor is on a disk.
    ///
    /// # Safety
    /// The buffers are lent to us.
    pub(super) unsafe fn run(
        self,
        call: Call,
        status: &Status,
        buffers: Buffers,
    ) -> Option<Result<isize>> {
        let storage = is_on_disk(status.kind).then(|| status.learn(self.descriptor.fd))?;
        if storage == Storage::Local && status.kind == libc::S_IFREG {
            let record = Some((self.descriptor, coarse()));
            call.caller.sched_state().files.record_of(self.descriptor).set(record);
        }
        // SAFETY: the caller's contract.
        unsafe { self.run_on(call, storage, buffers) }
    }

    /// # Safety
    /// The buffers can be used as the transfer's system call would use them.
    unsafe fn run_on(
        self,
        call: Call,
        storage: Storage,
        mut buffers: Buffers,
    ) -> Option<Result<isize>> {
        // SAFETY: the caller lends us the buffers.
        let attempt = |flags| unsafe { self.call(buffers.unfinished(), 0, flags) };
        let result = if self.is_only_a_copy(storage) {
            attempt(0)
        } else {
            // A direct read waits for the device in spite of `RWF_NOWAIT`.
            let may_be_cached = self.direction == In && self.has_no_flag(libc::O_DIRECT);
            let cached = may_be_cached.then(|| attempt(libc::RWF_NOWAIT).ok()).flatten();
            cached.inspect(|&count| buffers.advance(count));
            let status = (!buffers.is_finished()).then(|| Status::of(self.descriptor.fd).ok());
            match status.flatten().filter(|status| is_on_disk(status.kind)) {
                Some(status) if !cached.is_some_and(|count| self.is_at_end(&status, count)) => {
                    // SAFETY: as above.
                    unsafe { self.finish_on_pool(call, buffers) }
                }
                _ => Ok(cached?),
            }
        };
        if self.direction == Out || !result.is_ok_and(|count| count >= BULK_READ) {
            call.keep_the_thread();
        }
        Some(result)
    }

    /// # Safety
    /// The buffers can be used as the transfer's system call would use them.
    unsafe fn finish_on_pool(self, call: Call, mut buffers: Buffers) -> Result<isize> {
        while !buffers.is_finished() {
            let done = buffers.done();
            let parts = buffers.window(usize::MAX);
            let wanted = length_of(parts);
            // SAFETY: the caller lends us the buffers.
            match on_pool(call, self.descriptor, || unsafe { self.call(parts, done, 0) }) {
                Ok(count) if count as usize == wanted => buffers.advance(count),
                Ok(count) => return Ok(done + count),
                Err(error) => return if done == 0 { Err(error) } else { Ok(done) },
            }
        }
        Ok(buffers.done())
    }

    fn is_only_a_copy(self, storage: Storage) -> bool {
        storage == Storage::Memory
            || (storage == Storage::Local
                && self.direction == Out
                && self.flags & (libc::RWF_DSYNC | libc::RWF_SYNC) == 0
                && self.has_no_flag(libc::O_DIRECT | libc::O_DSYNC))
    }

    fn has_no_flag(self, flags: c_int) -> bool {
        self.descriptor.flags().is_ok_and(|own| own & flags == 0)
    }

    /// A block device has a size of 0 here, however large it is.
    fn is_at_end(self, status: &Status, count: isize) -> bool {
        status.kind == libc::S_IFREG && self.position_after(count) as u64 >= status.size
    }

    fn position_after(self, count: isize) -> off_t {
        match self.offset {
            Some(offset) => offset.saturating_add(count as off_t),
            // SAFETY: no preconditions.
            None => unsafe { libc::lseek(self.descriptor.fd, 0, libc::SEEK_CUR) },
        }
    }

    /// One system call, for what comes after the first `done` bytes.
    ///
    /// # Safety
    /// The buffers can be used as the transfer's system call would use them.
    unsafe fn call(self, parts: &[iovec], done: isize, flags: c_int) -> Result<isize> {
        let (fd, array, count) = (self.descriptor.fd, parts.as_ptr(), parts.len() as c_int);
        let offset = self.offset.map_or(-1, |offset| offset + done as off_t);
        // SAFETY: the caller lends us the buffers.
        check(unsafe {
            match (self.direction, parts, self.flags | flags) {
                (In, _, flags) => preadv2(fd, array, count, offset, flags),
                (Out, [part], 0) if offset == -1 => write(fd, part.iov_base, part.iov_len),
                (Out, _, flags) => pwritev2(fd, array, count, offset, flags),
            }
        })
    }
}
