//! Standard input, output and error, which stay real.

use core::cell::Cell;
use core::ffi::c_int;

use super::outside;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::File;

pub struct Standard {
    fd: c_int,
    flags: Cell<c_int>,
}

impl Standard {
    pub fn new(fd: c_int) -> Self {
        Self { fd, flags: Cell::new(libc::O_RDWR) }
    }

    /// # Safety
    /// The system call takes a descriptor and this buffer.
    unsafe fn transfer(
        &self,
        call: libc::c_long,
        buffer: *const u8,
        length: usize,
    ) -> Result<usize> {
        // SAFETY: the caller's contract.
        let count = outside(|| unsafe { libc::syscall(call, self.fd, buffer, length) });
        usize::try_from(count).map_err(|_| Errno::last())
    }
}

impl File for Standard {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        // SAFETY: the slice is writable.
        unsafe { self.transfer(libc::SYS_read, into.as_mut_ptr(), into.len()) }
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        // SAFETY: the slice is readable.
        unsafe { self.transfer(libc::SYS_write, from.as_ptr(), from.len()) }
    }

    /// Where the output goes must not change the run, so this hides it.
    fn kind(&self) -> libc::mode_t {
        libc::S_IFCHR
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn is_real(&self) -> bool {
        true
    }
}
