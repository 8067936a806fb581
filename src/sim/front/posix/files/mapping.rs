//! `mmap` and the other calls on mappings.

use core::ffi::{c_int, c_void};

use libc::{MAP_FAILED, off_t};

use crate::hook::errno;
use crate::sched::sys::Result;
use crate::sim::kernel::files::forget_retired;
use crate::sim::kernel::{Process, with_process};

/// The result of a call, if the caller is in a simulation. No signal handler runs in it, since the
/// caller may be `malloc` or the scheduler.
fn simulate(call: impl Fn(&Process) -> Result<usize>) -> Option<isize> {
    with_process(|process| errno::reply(|| call(process).map(|it| it as isize)))
}

fn as_address(result: isize) -> *mut c_void {
    if result == -1 { MAP_FAILED } else { result as _ }
}

fn simulate_change(call: impl Fn(&Process) -> Result<()>) -> Option<c_int> {
    simulate(|process| call(process).map(|()| 0)).map(|result| result as c_int)
}

// The kernel's real calls come through here too, from outside the simulation. So that is where the
// addresses of stopped hosts' mappings are looked after.
hooks! {
    fn mmap(
        address: *mut c_void,
        length: usize,
        protection: c_int,
        flags: c_int,
        fd: c_int,
        offset: off_t,
    ) -> *mut c_void {
        forward simulate(|it| it.mmap(address as _, length, protection, flags, fd, offset))
            .map(as_address)
            .unwrap_or_else(|| {
                if flags & libc::MAP_FIXED != 0 {
                    forget_retired(address as _, length);
                }
                real::mmap(address, length, protection, flags, fd, offset)
            })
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
    fn mremap(address: usize, old: usize, new: usize, flags: c_int, target: usize) -> *mut c_void {
        forward simulate(|it| it.mremap(address, old, new, flags, target))
            .map(as_address)
            .unwrap_or_else(|| {
                forget_retired(address, old);
                if flags & libc::MREMAP_FIXED != 0 {
                    forget_retired(target, new);
                }
                real::mremap(address, old, new, flags, target)
            })
    }
    fn munmap(address: usize, length: usize) -> c_int {
        forward simulate_change(|it| it.munmap(address, length)).unwrap_or_else(|| {
            forget_retired(address, length);
            real::munmap(address, length)
        })
    }
    fn mprotect(address: usize, length: usize, access: c_int) -> c_int {
        forward simulate_change(|it| it.mprotect(address, length, access))
            .unwrap_or_else(|| real::mprotect(address, length, access))
    }
    fn madvise(address: usize, length: usize, advice: c_int) -> c_int {
        forward simulate_change(|it| it.madvise(address, length, advice))
            .unwrap_or_else(|| real::madvise(address, length, advice))
    }
}

forwarded! {
    msync(address, length, flags) -> c_int;
}
