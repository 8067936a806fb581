//! `errno`, and results in libc's convention.

use core::ffi::c_int;

pub(crate) use super::scheduler::{Errno, Result};

pub(crate) fn get() -> c_int {
    // SAFETY: libc returns the address of this thread's `errno`.
    unsafe { *libc::__errno_location() }
}

pub(crate) fn set(value: c_int) {
    // SAFETY: as in `get`.
    unsafe { *libc::__errno_location() = value }
}

/// For the functions that return -1 and set `errno`.
pub(super) fn check<T: PartialEq + From<i8>>(result: T) -> Result<T> {
    if result == T::from(-1) { Err(Errno(get())) } else { Ok(result) }
}

/// What a hook gives back to C.
pub(crate) trait Reply<T> {
    /// The function's result, and the new value of `errno` if there is one.
    fn into_parts(self) -> (T, Option<Errno>);
}

impl<T: From<i8>> Reply<T> for Result<T> {
    fn into_parts(self) -> (T, Option<Errno>) {
        self.map_or_else(|error| (T::from(-1), Some(error)), |value| (value, None))
    }
}

/// For a function that does not report failure as -1.
impl<T> Reply<T> for (T, Option<Errno>) {
    fn into_parts(self) -> Self {
        self
    }
}

/// Runs `body`, and leaves `errno` as it was.
#[inline(always)]
pub(crate) fn keeping<R>(body: impl FnOnce() -> R) -> R {
    reply(|| (body(), None))
}

/// Runs `body`, and leaves `errno` as it was unless that fails.
#[inline(always)]
pub(crate) fn reply<T, R: Reply<T>>(body: impl FnOnce() -> R) -> T {
    let before = get();
    let (value, error) = body().into_parts();
    set(error.map_or(before, |error| error.0));
    value
}

/// The result of a pthread function as C11's gives it: success, busy, error, no memory or timed
/// out.
pub(crate) fn as_c11(code: c_int) -> c_int {
    match code {
        0 => 0,
        libc::EBUSY => 1,
        libc::ENOMEM => 3,
        libc::ETIMEDOUT => 4,
        _ => 2,
    }
}
