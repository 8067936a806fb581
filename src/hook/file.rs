//! Calls on files. What may wait for the disk runs on the pool, and no cancel or deadline stops it,
//! so that a database can always roll back.

use core::ffi::c_int;
use core::mem::zeroed;

use libc::{iovec, off_t};

use super::buffers::{Buffers, length_of};
use super::call::{Call, Descriptor, Pauses};
use super::errno::{Errno, Result, check};
use super::real::{preadv2, pwritev2};
use super::retry::Direction::{self, In, Out};

hooks! {
    fn fsync(fd: c_int) -> c_int {
        on_fiber |call| on_pool(call, Descriptor::new(fd), || check(real::fsync(fd)))
    }
    fn fdatasync(fd: c_int) -> c_int {
        on_fiber |call| on_pool(call, Descriptor::new(fd), || check(real::fdatasync(fd)))
    }
    fn flock(fd: c_int, operation: c_int) -> c_int {
        on_fiber |call| {
            let attempt = || real::flock(fd, operation | libc::LOCK_NB);
            if operation & libc::LOCK_NB != 0 { check(attempt()) } else { lock(call, fd, attempt) }
        }
    }
    fn lockf(fd: c_int, command: c_int, length: off_t) -> c_int {
        on_fiber |call| match command {
            libc::F_LOCK => lock(call, fd, || real::lockf(fd, libc::F_TLOCK, length)),
            _ => check(real::lockf(fd, command, length)),
        }
    }
    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        always match command {
            libc::F_SETLKW => lock_record(fd, (command, libc::F_SETLK), argument),
            libc::F_OFD_SETLKW => lock_record(fd, (command, libc::F_OFD_SETLK), argument),
            _ => real::fcntl(fd, command, argument),
        }
    }
}

#[inline(never)]
unsafe fn lock_record(fd: c_int, (waiting, trying): (c_int, c_int), record: usize) -> c_int {
    // SAFETY: the caller lends us the record.
    unsafe {
        match Call::begin("fcntl") {
            Some(call) => call.run(|call| lock(call, fd, || real::fcntl(fd, trying, record))),
            None => real::fcntl(fd, waiting, record),
        }
    }
}

/// Waits for a lock by trying again and again. On the pool the wait could not be cancelled, and
/// enough waiters would leave no thread for the holder's own writes.
fn lock(call: Call, fd: c_int, attempt: impl Fn() -> c_int) -> Result<c_int> {
    let descriptor = Descriptor::new(fd);
    call.caller.be_fair();
    Pauses::new(call).until(|| match descriptor.ensure_open().and_then(|()| check(attempt())) {
        Err(Errno::AGAIN) => None,
        result => Some(result),
    })
}

/// Runs `work` on the pool, unless `on` is closed before a thread is free.
pub(super) fn on_pool<T>(call: Call, on: Descriptor, work: impl Fn() -> Result<T>) -> Result<T> {
    let (result, is_signalled) = call.caller.offload(|| {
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

/// A read or a write of a file.
pub(super) struct Transfer {
    pub(super) descriptor: Descriptor,
    pub(super) direction: Direction,
    /// `None` for the file's own position.
    pub(super) offset: Option<off_t>,
    /// As for `preadv2`.
    pub(super) flags: c_int,
}

impl Transfer {
    /// # Safety
    /// The buffers are lent to us.
    pub(super) unsafe fn run(
        self,
        call: Call,
        status: &libc::stat,
        mut buffers: Buffers,
    ) -> Result<isize> {
        // SAFETY: the caller's contract.
        unsafe {
            if self.can_try_cache(status)
                && let Ok(count) = self.call(buffers.unfinished(), 0, libc::RWF_NOWAIT)
            {
                buffers.advance(count);
                if buffers.is_finished() || self.position_after(count) >= status.st_size {
                    return Ok(count);
                }
            }
            loop {
                let done = buffers.done();
                let parts = buffers.window(usize::MAX);
                let wanted = length_of(parts);
                match on_pool(call, self.descriptor, || self.call(parts, done, 0)) {
                    Ok(count) if count as usize == wanted => buffers.advance(count),
                    Ok(count) => return Ok(done + count),
                    Err(error) => return if done == 0 { Err(error) } else { Ok(done) },
                }
                if buffers.is_finished() {
                    return Ok(buffers.done());
                }
            }
        }
    }

    /// A direct read waits for the device in spite of `RWF_NOWAIT`.
    fn can_try_cache(&self, status: &libc::stat) -> bool {
        self.direction == In
            && status.st_mode & libc::S_IFMT == libc::S_IFREG
            && self.descriptor.flags().is_ok_and(|flags| flags & libc::O_DIRECT == 0)
    }

    fn position_after(&self, count: isize) -> off_t {
        match self.offset {
            Some(offset) => offset.saturating_add(count as off_t),
            // SAFETY: no preconditions.
            None => unsafe { libc::lseek(self.descriptor.fd, 0, libc::SEEK_CUR) },
        }
    }

    /// One system call, for what comes after the first `done` bytes.
    unsafe fn call(&self, parts: &[iovec], done: isize, flags: c_int) -> Result<isize> {
        let (fd, array, count) = (self.descriptor.fd, parts.as_ptr(), parts.len() as c_int);
        let offset = self.offset.map_or(-1, |offset| offset + done as off_t);
        // SAFETY: the caller lends us the buffers.
        check(unsafe {
            match self.direction {
                In => preadv2(fd, array, count, offset, self.flags | flags),
                Out => pwritev2(fd, array, count, offset, self.flags | flags),
            }
        })
    }
}
