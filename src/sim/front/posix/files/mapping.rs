//! `mmap` and the other calls on mappings.

use core::ffi::{c_int, c_void};

use libc::{MAP_FAILED, off_t};

use crate::sched::sys::Result;
use crate::sim::front::posix::define::reply;
use crate::sim::kernel::files::forget_retired;
use crate::sim::kernel::{Process, with_process};

/// The result of a call that returns an address, if the caller is in a simulation.
fn simulate(call: impl Fn(&Process) -> Result<usize>) -> Option<*mut c_void> {
    let address: isize = with_process(|process| reply(|| call(process)))?;
    Some(if address == -1 { MAP_FAILED } else { address as _ })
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
        forward simulate(|it| it.mremap(address, old, new, flags, target)).unwrap_or_else(|| {
            forget_retired(address, old);
            if flags & libc::MREMAP_FIXED != 0 {
                forget_retired(target, new);
            }
            real::mremap(address, old, new, flags, target)
        })
    }
    fn munmap(address: usize, length: usize) -> c_int {
        forward simulate_or!(
            {
                forget_retired(address, length);
                real::munmap(address, length)
            },
            |process| process.munmap(address, length)
        )
    }
}

forwarded! {
    mprotect(address, length, access) -> c_int;
    madvise(address, length, advice) -> c_int;
    msync(address, length, flags) -> c_int;
}
