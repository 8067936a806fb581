//! Error numbers, and their way back to C.

use core::cell::Cell;
use core::ffi::c_int;
use std::collections::TryReserveError;

use super::c;
#[cfg(target_os = "linux")]
use super::c::__errno_location as errno_location;
#[cfg(not(target_os = "linux"))]
use super::c::__error as errno_location;
use crate::ptr::Ptr;

/// The calling thread's `errno` variable.
#[inline]
pub(crate) fn errno() -> Ptr<Cell<c_int>> {
    // SAFETY: it lives as long as the thread, and a `Ptr` does not leave its thread.
    unsafe { Ptr::from_raw(errno_location().cast()) }
}

/// A positive `errno` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) c_int);

pub(crate) type Result<T> = core::result::Result<T, Errno>;

impl Errno {
    pub(crate) const ADDRNOTAVAIL: Self = Self(c::EADDRNOTAVAIL);
    pub(crate) const AFNOSUPPORT: Self = Self(c::EAFNOSUPPORT);
    pub(crate) const AGAIN: Self = Self(c::EAGAIN);
    pub(crate) const BADF: Self = Self(c::EBADF);
    pub(crate) const BUSY: Self = Self(c::EBUSY);
    pub(crate) const CANCELED: Self = Self(c::ECANCELED);
    pub(crate) const CHILD: Self = Self(c::ECHILD);
    pub(crate) const DEADLK: Self = Self(c::EDEADLK);
    pub(crate) const INPROGRESS: Self = Self(c::EINPROGRESS);
    pub(crate) const INTR: Self = Self(c::EINTR);
    pub(crate) const INVAL: Self = Self(c::EINVAL);
    pub(crate) const IO: Self = Self(c::EIO);
    pub(crate) const MFILE: Self = Self(c::EMFILE);
    pub(crate) const MSGSIZE: Self = Self(c::EMSGSIZE);
    pub(crate) const NFILE: Self = Self(c::ENFILE);
    pub(crate) const NOBUFS: Self = Self(c::ENOBUFS);
    pub(crate) const NOENT: Self = Self(c::ENOENT);
    pub(crate) const NOMEM: Self = Self(c::ENOMEM);
    pub(crate) const NOSPC: Self = Self(c::ENOSPC);
    pub(crate) const NOSYS: Self = Self(c::ENOSYS);
    pub(crate) const NXIO: Self = Self(c::ENXIO);
    pub(crate) const OPNOTSUPP: Self = Self(c::EOPNOTSUPP);
    pub(crate) const PERM: Self = Self(c::EPERM);
    pub(crate) const PIPE: Self = Self(c::EPIPE);
    pub(crate) const SRCH: Self = Self(c::ESRCH);
    pub(crate) const TIMEDOUT: Self = Self(c::ETIMEDOUT);

    pub(crate) fn last() -> Self {
        Self(errno().get())
    }

    /// For a call that may fail without setting it.
    pub(crate) fn clear() {
        // SAFETY: libc returns this thread's `errno`.
        unsafe { *errno_location() = 0 };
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
        Self(error.raw_os_error().unwrap_or(c::EIO))
    }
}

/// For the calls that return a negative number and set `errno`.
pub(crate) fn check<T: PartialOrd + Default>(result: T) -> Result<T> {
    if result < T::default() { Err(Errno::last()) } else { Ok(result) }
}

/// Repeats a call for as long as it gives `EINTR`.
#[inline(always)]
pub(crate) fn despite_signals<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match call() {
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}

/// For signal handlers and blocking calls, which must leave `errno` as they found it.
#[inline(always)]
pub(crate) fn keeping_errno<R>(body: impl FnOnce() -> R) -> R {
    let saved = errno().get();
    let result = body();
    errno().set(saved);
    result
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
