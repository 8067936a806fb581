//! Numbers, put into words for people. Nothing here allocates.

use core::ffi::c_int;
use core::fmt::{self, Display};

/// A moment of the run, in seconds, as wide as a column.
pub struct Time(pub u64);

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
        )
    }
}
