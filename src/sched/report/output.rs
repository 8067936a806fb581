//! Formatted output to a descriptor, with no allocation and no lock.

use core::ffi::c_int;
use core::fmt;

use crate::sched::sys::Result;
use crate::sched::sys::io::write_all;

pub(crate) struct Output {
    fd: c_int,
    write: fn(c_int, &[u8]) -> Result<()>,
    buffer: [u8; 512],
    length: usize,
    /// The first error, after which nothing more is written.
    status: Result<()>,
}

impl Output {
    pub(crate) fn new(fd: c_int) -> Self {
        Self::through(write_all, fd)
    }

    pub(crate) fn through(write: fn(c_int, &[u8]) -> Result<()>, fd: c_int) -> Self {
        Self { fd, write, buffer: [0; _], length: 0, status: Ok(()) }
    }

    /// What `write!` calls. Errors are kept for `flush`.
    pub(crate) fn write_fmt(&mut self, text: fmt::Arguments) {
        let _ = fmt::write(self, text);
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let bytes = &self.buffer[..core::mem::take(&mut self.length)];
        self.status = self.status.and_then(|()| (self.write)(self.fd, bytes));
        self.status
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for &byte in text.as_bytes() {
            if self.length == self.buffer.len() {
                self.flush().map_err(|_| fmt::Error)?;
            }
            self.buffer[self.length] = byte;
            self.length += 1;
        }
        Ok(())
    }
}
