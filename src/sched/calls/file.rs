//! Files
//!
//! What may wait for a disk runs on the pool, so that it stalls only its own fiber. That includes
//! `xco_io_read` and `xco_io_write` on regular files. On Linux, a read of cached data, a buffered
//! write to a local file and the opening of a cached path are made directly. If such writes prove
//! slow, later ones go to the pool until they are quick again.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};

use super::fifo;
use super::request::{Target, perform, perform_job};
use crate::ptr::Size;
use crate::sched::driver::{Operation, System, can_await_peer, system};
use crate::sched::fiber::Fiber;
use crate::sched::sys::{Errno, Result, SignedSize, ToC, keeping_errno};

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
    keeping_errno(|| unsafe { open(path, flags, mode, deadline) }).to_c()
}

/// # Safety
/// `path` is a C string.
unsafe fn open(path: *const c_char, flags: c_int, mode: c_uint, deadline: u64) -> Result<c_int> {
    if Fiber::calling_fairly(deadline)?.executor.is_past(deadline) {
        return Err(Errno::TIMEDOUT);
    }
    // SAFETY: the caller's contract.
    unsafe {
        match system().open_now(CStr::from_ptr(path), flags, mode).transpose()? {
            Some((fifo, true)) if can_await_peer(flags) => {
                fifo::await_writer(fifo, flags, deadline)
            }
            Some((fd, _)) => Ok(fd),
            None => match perform_job(Operation::Open { path, flags, mode }, deadline) {
                Err(Errno::INPROGRESS) => fifo::open(path, flags, mode, deadline),
                result => result.map(|fd| fd as c_int),
            },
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
