//! Calls on the contents of files. What may wait for the disk runs on the pool, and no cancel or
//! deadline stops it, so that a database can always roll back.
//!
//! A buffered write to a local file is only a copy into the page cache, and never switches. So
//! fibers can share a stream or a logger that is in the middle of one.

use core::ffi::c_int;
use core::mem::zeroed;

use libc::{iovec, off_t};

use super::buffers::{Buffers, length_of};
use super::call::Call;
use super::descriptor::Descriptor;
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

/// Whether a write to the file system may wait for another machine or for another process.
fn is_remote(file: Descriptor) -> bool {
    // NFS, FUSE, 9P, Ceph, SMB in three forms, AFS in two, Coda, Lustre, GPFS, OrangeFS,
    // VirtualBox.
    const KINDS: [u32; 14] = [
        0x6969,
        0x6573_5546,
        0x0102_1997,
        0x00c3_6400,
        0x517b,
        0xff53_4d42,
        0xfe53_4d42,
        0x5346_414f,
        0x6b41_4653,
        0x7375_7245,
        0x0bd0_0bd0,
        0x4750_4653,
        0x2003_0528,
        0x786f_4256,
    ];
    // SAFETY: all zeros is a valid `statfs`, and it is writable.
    unsafe {
        let mut system: libc::statfs = zeroed();
        libc::fstatfs(file.fd, &mut system) != 0 || KINDS.contains(&(system.f_type as u32))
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
        call.keep_the_thread();
        // SAFETY: the caller's contract.
        unsafe {
            if self.is_buffered_write(status) {
                return self.call(buffers.unfinished(), 0, 0);
            }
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

    fn is_buffered_write(&self, status: &libc::stat) -> bool {
        const UNBUFFERED: c_int = libc::O_DIRECT | libc::O_DSYNC;
        self.direction == Out
            && self.flags & (libc::RWF_DSYNC | libc::RWF_SYNC) == 0
            && self.descriptor.flags().is_ok_and(|flags| flags & UNBUFFERED == 0)
            && (libc::major(status.st_dev) != 0 || !is_remote(self.descriptor))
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
