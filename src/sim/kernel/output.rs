//! Text for people. Nothing here allocates, so the handler of a fatal signal may use it.

use core::ffi::c_int;
use core::fmt::{self, Write};

/// Buffered writing to a real descriptor.
pub struct Output {
    fd: c_int,
    buffer: [u8; 512],
    length: usize,
}

impl Output {
    pub fn to(fd: c_int) -> Self {
        Self { fd, buffer: [0; 512], length: 0 }
    }

    fn flush(&mut self) {
        let mut rest = &self.buffer[..self.length];
        while !rest.is_empty() {
            // SAFETY: the pointer and the length are a slice's. The system call passes no hook.
            let count =
                unsafe { libc::syscall(libc::SYS_write, self.fd, rest.as_ptr(), rest.len()) };
            rest = if count > 0 { &rest[count as usize..] } else { &[] };
        }
        self.length = 0;
    }
}

impl Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for &byte in text.as_bytes() {
            if self.length == self.buffer.len() {
                self.flush();
            }
            self.buffer[self.length] = byte;
            self.length += 1;
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Writes one line to the real stderr.
pub fn complain(message: fmt::Arguments) {
    let _ = writeln!(Output::to(libc::STDERR_FILENO), "xco-sim: {message}");
}
