//! Numbers and bytes, put into words for people. Nothing here allocates.

use core::ffi::c_int;
use core::fmt::{self, Display, Write};

/// A moment of the run, in seconds, as wide as a column. A width is that of the whole seconds,
/// and `{:#}` leaves out the spaces.
pub struct Time(pub u64);

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let width = if out.alternate() { 0 } else { out.width().unwrap_or(6) };
        write!(out, "{:width$}.{:06}", self.0 / 1_000_000_000, self.0 % 1_000_000_000 / 1_000)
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

/// A user's text on one line, with nothing that a terminal would act on.
pub struct Text<'a>(pub &'a [u8]);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter.is_control() && letter != '\t' {
                    true => write!(out, "{}", letter.escape_default())?,
                    false => out.write_char(letter)?,
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// At most so many of the bytes, after a space and in quotes. No bytes give nothing.
pub struct Bytes<'a>(pub &'a [u8], pub usize);

impl Display for Bytes<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.split_at(self.1.min(self.0.len())) {
            ([], _) => Ok(()),
            (shown, []) => write!(out, " \"{}\"", shown.escape_ascii()),
            (shown, _) => write!(out, " \"{}\"...", shown.escape_ascii()),
        }
    }
}

/// An errno as C spells it.
pub struct ErrorName(pub c_int);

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
            ENODATA ECHILD
        )
    }
}
