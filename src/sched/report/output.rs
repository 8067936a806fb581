//! Formatted output to a descriptor, with no allocation and no lock.

use core::ffi::c_int;
use core::fmt;

use crate::sched::sys::native::without_sigpipe;
use crate::sched::sys::{Errno, Result, io};

pub(crate) struct Output {
    fd: c_int,
    buffer: [u8; 512],
    length: usize,
    /// The first error, after which nothing more is written.
    status: Result<()>,
}

impl Output {
    pub(crate) fn new(fd: c_int) -> Self {
        Self { fd, buffer: [0; _], length: 0, status: Ok(()) }
    }

    /// What `write!` calls. Errors are kept for `flush`.
    pub(crate) fn write_fmt(&mut self, text: fmt::Arguments) {
        let _ = fmt::write(self, text);
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        let bytes = &self.buffer[..core::mem::take(&mut self.length)];
        self.status = self.status.and_then(|()| write_all(self.fd, bytes));
        self.status
    }
}

/// Blocks the thread until all is written, whatever the mode of the descriptor.
pub(crate) fn write_all(fd: c_int, mut rest: &[u8]) -> Result<()> {
    #[cfg(feature = "sim")]
    if let Some(result) = crate::sim::seam::write_at_once(fd, rest) {
        return result;
    }
    while !rest.is_empty() {
        match without_sigpipe(fd, || io::write(fd, rest)) {
            Ok(count) => rest = &rest[count..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => _ = io::poll(fd, io::POLLOUT, -1),
            Err(error) => return Err(error),
        }
    }
    Ok(())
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
