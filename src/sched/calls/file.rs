//! Files
//!
//! Calls on regular files run on the pool, so that a slow disk stalls only the fiber that waits
//! for it. That includes `xco_io_read` and `xco_io_write`. A read of cached data skips the pool.

use core::ffi::{c_char, c_int, c_uint, c_void};

use super::fifo;
use super::request::{Target, perform, perform_job};
use crate::ptr::Size;
use crate::sched::driver::Operation;
use crate::sched::sys::{Errno, SignedSize, ToC, keeping_errno};

/// As `open`, and returns a descriptor of the library's own. The wait for the other end of a FIFO
/// ends at the deadline, except for a reader on macOS.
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
    // SAFETY: the caller's contract.
    unsafe {
        match perform_job(Operation::Open { path, flags, mode }, deadline) {
            Err(Errno::INPROGRESS) => {
                keeping_errno(|| fifo::open(path, flags, mode, deadline)).to_c()
            }
            result => result.to_c() as c_int,
        }
    }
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
    perform!(Target::new(fd), Operation::ReadAt { buffer, length, offset }, deadline).to_c()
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
    perform!(Target::new(fd), Operation::WriteAt { buffer, length, offset }, deadline).to_c()
}

/// As `fsync`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_fsync(fd: c_int, deadline: u64) -> c_int {
    perform!(Target::new(fd), Operation::Sync, deadline).to_c() as c_int
}
