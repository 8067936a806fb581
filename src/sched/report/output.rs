//! Formatted output to a descriptor, with no allocation and no lock.

use core::ffi::c_int;
use core::fmt;

use crate::sched::sys::native::without_sigpipe;
use crate::sched::sys::{Errno, Result, io};

pub(super) struct Output {
    fd: c_int,
    buffer: [u8; 512],
    length: usize,
    /// The first error, after which nothing more is written.
    status: Result<()>,
}

impl Output {
    pub(super) fn new(fd: c_int) -> Self {
        Self { fd, buffer: [0; _], length: 0, status: Ok(()) }
    }

    /// What `write!` calls. Errors are kept for `flush`.
    pub(super) fn write_fmt(&mut self, text: fmt::Arguments) {
        let _ = fmt::write(self, text);
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let mut rest = &self.buffer[..core::mem::take(&mut self.length)];
        #[cfg(feature = "sim")]
        if let Some(result) = crate::sim::seam::write_at_once(self.fd, rest) {
            self.status = self.status.and(result);
            return self.status;
        }
        while !rest.is_empty() && self.status.is_ok() {
            match without_sigpipe(self.fd, || io::write(self.fd, rest)) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::INTR) => {}
                Err(Errno::AGAIN) => _ = io::poll(self.fd, io::POLLOUT, -1),
                Err(error) => self.status = Err(error),
            }
        }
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
