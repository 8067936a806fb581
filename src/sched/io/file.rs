//! Files
//!
//! Calls on regular files run on the pool, so that a slow disk stalls only the fiber that waits
//! for it. That includes `xco_io_read` and `xco_io_write`. A read of cached data skips the pool.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::fmt;
use core::ptr::null;

use super::calls::perform;
use super::descriptor::{adopt, close};
use super::op::*;
use super::sys::Owned;
use crate::ptr::Size;
use crate::sched::os::{Errno, ToC, check};
use crate::sched::pool::{Work, offload};

struct Open {
    path: *const c_char,
    flags: c_int,
    mode: c_uint,
}

impl Work for Open {
    fn run(&self) -> usize {
        let open = || {
            // SAFETY: the fiber that lent us the path is waiting.
            let fd = unsafe { libc::open(self.path, self.flags | libc::O_CLOEXEC, self.mode) };
            let file = Owned(check(fd)?);
            adopt(file.0)?;
            Ok(file.release() as usize)
        };
        open().to_c() as usize
    }

    fn forsake(&self, result: usize) {
        let _ = Errno::decode(result as isize).and_then(|fd| close(fd as c_int));
    }
}

impl fmt::Display for Open {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("opening a file")
    }
}

/// As `open`, and returns a descriptor of the library's own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_open(
    path: *const c_char,
    flags: c_int,
    mode: c_uint,
    deadline: u64,
) -> c_int {
    if path.is_null() {
        return Errno::INVAL.to_c();
    }
    offload(&Open { path, flags, mode }, deadline).to_c() as c_int
}

/// Reads up to `length` bytes at `offset`, leaving the file's position alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_pread(
    fd: c_int,
    buffer: *mut c_void,
    length: Size,
    offset: u64,
    deadline: u64,
) -> SignedSize {
    perform(IoOp { offset, ..IoOp::new(XCO_IO_PREAD, fd, buffer, length) }, deadline).to_c()
}

/// Writes up to `length` bytes at `offset`, leaving the file's position alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_pwrite(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    offset: u64,
    deadline: u64,
) -> SignedSize {
    perform(IoOp { offset, ..IoOp::new(XCO_IO_PWRITE, fd, buffer, length) }, deadline).to_c()
}

/// As `fsync`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_fsync(fd: c_int, deadline: u64) -> c_int {
    perform(IoOp::new(XCO_IO_FSYNC, fd, null(), 0), deadline).to_c() as c_int
}
