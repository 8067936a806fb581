//! Temporary files and directories, whose names come from the seed.

use core::ffi::{c_char, c_int};

use libc::AT_FDCWD;

use crate::sched::sys::{Errno, Result};
use crate::sim::front::posix::define::OrErrno;
use crate::sim::kernel::{Process, bytes_of, writable};
use crate::sim::model::fail_if;

/// Fills in the `XXXXXX` before the template's last `suffix` bytes, until `make` finds a free name.
///
/// # Safety
/// `template` is null or a writable C string.
unsafe fn with_free_name<T>(
    process: &Process,
    template: *mut c_char,
    suffix: c_int,
    make: impl Fn(&[u8]) -> Result<T>,
) -> Result<T> {
    const BLANK: &[u8] = b"XXXXXX";
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    // SAFETY: the caller's contract.
    let path = unsafe { writable(template.cast(), bytes_of(template)?.len()) }?;
    let end = usize::try_from(suffix).ok().and_then(|suffix| path.len().checked_sub(suffix));
    let end = end.ok_or(Errno::INVAL)?;
    fail_if(!path[..end].ends_with(BLANK), libc::EINVAL)?;
    loop {
        for letter in &mut path[end - BLANK.len()..end] {
            *letter = LETTERS[process.host.chance.entropy.below(LETTERS.len() as u64) as usize];
        }
        match make(path) {
            Err(Errno(libc::EEXIST)) => {}
            result => return result,
        }
    }
}

/// # Safety
/// As `with_free_name`.
unsafe fn make_file(
    process: &Process,
    template: *mut c_char,
    suffix: c_int,
    flags: c_int,
) -> Result<c_int> {
    let flags = flags & !libc::O_ACCMODE | libc::O_RDWR | libc::O_CREAT | libc::O_EXCL;
    let create = |path: &[u8]| process.openat(AT_FDCWD, path, flags, 0o600);
    // SAFETY: the caller's contract.
    unsafe { with_free_name(process, template, suffix, create) }
}

simulated! {
    fn mkstemp(template: *mut c_char) -> c_int, also mkstemp64 {
        |process| make_file(process, template, 0, 0)
    }
    fn mkostemp(template: *mut c_char, flags: c_int) -> c_int, also mkostemp64 {
        |process| make_file(process, template, 0, flags)
    }
    fn mkstemps(template: *mut c_char, suffix: c_int) -> c_int, also mkstemps64 {
        |process| make_file(process, template, suffix, 0)
    }
    fn mkostemps(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int, also mkostemps64 {
        |process| make_file(process, template, suffix, flags)
    }
    fn mktemp(template: *mut c_char) -> *mut c_char {
        |process| {
            let is_free = |path: &[u8]| fail_if(process.realpath(path).is_ok(), libc::EEXIST);
            let error = with_free_name(process, template, 0, is_free).err();
            error.inspect(|_| *template = 0);
            Ok(OrErrno(template, error))
        }
    }
    fn mkdtemp(template: *mut c_char) -> *mut c_char {
        |process| {
            let make = |path: &[u8]| process.mkdirat((AT_FDCWD, path), 0o700);
            with_free_name(process, template, 0, make).map(|()| template)
        }
    }
}
