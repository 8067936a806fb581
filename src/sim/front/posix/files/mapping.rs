//! `mmap` of a simulated file. A private mapping is a copy, and a shared one is refused.

use core::ffi::{c_int, c_void};

use libc::{MAP_ANONYMOUS, MAP_FAILED, off_t};

use crate::sched::sys::{Errno, Result, check, page_size};
use crate::sim::front::posix::define::reply;
use crate::sim::kernel::{Process, with_process, writable};
use crate::sim::model::fail_if;

hooks! {
    fn mmap(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: off_t,
    ) -> *mut c_void {
        forward {
            let copy = |process: &Process| -> *mut c_void {
                reply(|| map_copy(process, address, length, protection, flags, fd, offset))
            };
            match if flags & MAP_ANONYMOUS == 0 { with_process(copy) } else { None } {
                Some(copy) if copy.is_null() => MAP_FAILED,
                Some(copy) => copy,
                None => real::mmap(address, length, protection, flags, fd, offset),
            }
        }
    }
    fn mmap64(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: off_t,
    ) -> *mut c_void {
        forward mmap(address, length, protection, flags, fd, offset)
    }
}

/// # Safety
/// As `mmap`.
unsafe fn map_copy(
    process: &Process,
    address: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> Result<*mut c_void> {
    let (writable_for_now, mut copy) = (libc::PROT_READ | libc::PROT_WRITE, MAP_FAILED);
    // SAFETY: the caller's contract covers the address. The new pages are ours until we return, and
    // `length` was not too large to map, so it can be rounded up.
    unsafe {
        let filled = process.mmap(fd, flags, offset, || {
            copy = real::mmap(address, length, writable_for_now, flags | MAP_ANONYMOUS, -1, 0);
            fail_if(copy == MAP_FAILED, Errno::last().0)?;
            writable(copy.cast(), length.next_multiple_of(page_size()))
        });
        let result = filled.and_then(|()| check(libc::mprotect(copy, length, protection)));
        if result.is_err() && copy != MAP_FAILED {
            libc::munmap(copy, length);
        }
        result.map(|_| copy)
    }
}
