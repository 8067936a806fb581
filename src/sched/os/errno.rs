//! Error numbers, and their way back to C.

use core::ffi::c_int;
use std::collections::TryReserveError;

#[cfg(target_os = "linux")]
use libc::__errno_location as errno_location;
#[cfg(not(target_os = "linux"))]
use libc::__error as errno_location;

/// A positive `errno` value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) c_int);

pub(crate) type Result<T> = core::result::Result<T, Errno>;

impl Errno {
    pub(crate) const AGAIN: Self = Self(libc::EAGAIN);
    pub(crate) const BADF: Self = Self(libc::EBADF);
    pub(crate) const CANCELED: Self = Self(libc::ECANCELED);
    pub(crate) const INTR: Self = Self(libc::EINTR);
    pub(crate) const INVAL: Self = Self(libc::EINVAL);
    pub(crate) const NOMEM: Self = Self(libc::ENOMEM);
    pub(crate) const PERM: Self = Self(libc::EPERM);
    pub(crate) const PIPE: Self = Self(libc::EPIPE);
    pub(crate) const TIMEDOUT: Self = Self(libc::ETIMEDOUT);

    pub(crate) fn last() -> Self {
        // SAFETY: libc returns this thread's `errno`.
        Self(unsafe { *errno_location() })
    }

    /// For the pthread functions, which return their error.
    pub(crate) fn unless_zero(code: c_int) -> Result<()> {
        if code == 0 { Ok(()) } else { Err(Self(code)) }
    }

    /// The inverse of `ToC`.
    pub(crate) fn decode(result: isize) -> Result<usize> {
        usize::try_from(result).map_err(|_| Self(-result as c_int))
    }
}

impl From<TryReserveError> for Errno {
    fn from(_: TryReserveError) -> Self {
        Self::NOMEM
    }
}

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// For the calls that return a negative number and set `errno`.
pub(crate) fn check<T: PartialOrd + Default>(result: T) -> Result<T> {
    if result < T::default() { Err(Errno::last()) } else { Ok(result) }
}

/// For signal handlers, which must leave `errno` as they found it.
pub(crate) fn keeping_errno(body: impl FnOnce()) {
    let saved = Errno::last();
    body();
    // SAFETY: libc returns this thread's `errno`.
    unsafe { *errno_location() = saved.0 };
}

/// C's convention: zero or a count, or a negative errno.
pub(crate) trait ToC<T> {
    fn to_c(self) -> T;
}

impl ToC<c_int> for Errno {
    fn to_c(self) -> c_int {
        -self.0
    }
}

impl ToC<c_int> for Result<()> {
    fn to_c(self) -> c_int {
        self.map_or_else(Errno::to_c, |()| 0)
    }
}

impl ToC<c_int> for Result<c_int> {
    fn to_c(self) -> c_int {
        self.unwrap_or_else(Errno::to_c)
    }
}

impl ToC<isize> for Result<usize> {
    fn to_c(self) -> isize {
        self.map_or_else(|error| error.to_c() as isize, |count| count as isize)
    }
}
