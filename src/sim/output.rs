//! Text for people. Nothing here allocates, so the handler of a fatal signal may use it.

use core::ffi::c_int;
use core::fmt::{self, Display, Write};

/// Buffered writing to a real descriptor.
pub(super) struct Output {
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
pub(super) fn complain(message: fmt::Arguments) {
    let _ = writeln!(Output::to(libc::STDERR_FILENO), "xco-sim: {message}");
}

/// A moment of the run, in seconds, as wide as a column.
pub(super) struct Time(pub u64);

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:6}.{:06}", self.0 / 1_000_000_000, self.0 % 1_000_000_000 / 1_000)
    }
}

/// Nanoseconds, in the unit that suits them.
pub struct Duration(pub u64);

impl Display for Duration {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (unit, name) = match self.0 {
            0..1_000 => (1, "ns"),
            1_000..1_000_000 => (1_000, "us"),
            1_000_000..1_000_000_000 => (1_000_000, "ms"),
            _ => (1_000_000_000, "s"),
        };
        match self.0 % unit * 10 / unit {
            0 => write!(out, "{} {name}", self.0 / unit),
            tenths => write!(out, "{}.{tenths} {name}", self.0 / unit),
        }
    }
}

/// An errno as C spells it.
pub(super) struct ErrorName(pub c_int);

impl Display for ErrorName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        macro_rules! name {
            ($($name:ident)*) => {
                match self.0 {
                    $(libc::$name => out.write_str(stringify!($name)),)*
                    other => write!(out, "{other}"),
                }
            };
        }
        name!(
            EPERM ENOENT ESRCH EINTR EIO EBADF EAGAIN ENOMEM EACCES EBUSY EEXIST ENOTDIR EISDIR
            EINVAL EMFILE EFBIG ENOSPC ESPIPE EROFS EPIPE ERANGE EDEADLK ENOSYS ENOTEMPTY EPROTO
            EBADMSG ENOTSOCK EMSGSIZE EADDRINUSE EADDRNOTAVAIL ENETUNREACH ECONNABORTED ECONNRESET
            EISCONN ENOTCONN ETIMEDOUT ECONNREFUSED EHOSTUNREACH EALREADY EINPROGRESS ECANCELED
        )
    }
}
