//! `mmap` of a simulated file. A private mapping is a copy, and a shared one is refused.

use std::ffi::{c_int, c_void};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, off_t};

use super::{Cost, disk_after, disk_file};
use crate::sim::define::{fail_if, offset_of, reply, writable};
use crate::sim::{Errno, File, Process, Result, current};

hooks! {
    fn mmap(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: off_t,
    ) -> *mut c_void {
        forward match (flags & MAP_ANONYMOUS == 0).then(current).flatten() {
            Some(process) => {
                let copy = map_copy(process, address, length, protection, flags, fd, offset);
                let copy: *mut c_void = reply(|| copy);
                if copy.is_null() { MAP_FAILED } else { copy }
            }
            None => real::mmap(address, length, protection, flags, fd, offset),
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
    process: &'static Process,
    address: *mut c_void,
    length: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: off_t,
) -> Result<*mut c_void> {
    disk_after(process, Cost::Read)?;
    let file = disk_file(process, fd, libc::ENODEV)?;
    if flags & libc::MAP_TYPE != MAP_PRIVATE {
        return Err(process.refuse("mmap of a file with MAP_SHARED"));
    }
    fail_if(!file.can_read(), libc::EACCES)?;
    fail_if(file.node.is_directory(), libc::ENODEV)?;
    // SAFETY: no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    fail_if(offset % page != 0, libc::EINVAL)?;
    let offset = offset_of(offset)?;

    let writable_for_now = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller's contract covers the address. The new pages are ours until we return, and
    // `length` was not too large to map, so it can be rounded up.
    unsafe {
        let copy = real::mmap(address, length, writable_for_now, flags | MAP_ANONYMOUS, -1, 0);
        if copy == MAP_FAILED {
            return Err(Errno::last());
        }
        let filled = writable(copy.cast(), length.next_multiple_of(page as usize))
            .and_then(|pages| file.read_at(pages, offset))
            .and_then(|_| crate::sched::sys::check(libc::mprotect(copy, length, protection)));
        if filled.is_err() {
            libc::munmap(copy, length);
        }
        filled.map(|_| copy)
    }
}
