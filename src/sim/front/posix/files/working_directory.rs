//! The working directory, and absolute paths.

use core::ffi::c_char;
use core::ptr::null_mut;

use crate::sched::sys::Result;
use crate::sim::kernel::{Process, bytes_of, writable};
use crate::sim::model::fail_if;

const PATH_MAX: usize = libc::PATH_MAX as usize;

/// Copies `path` and a NUL to `buffer`. If that is null it uses `malloc`, and a size of 0 then
/// means whatever is needed.
///
/// # Safety
/// `buffer` is null, or has `size` writable bytes.
unsafe fn hand_over(path: &[u8], mut buffer: *mut u8, mut size: usize) -> Result<*mut u8> {
    if buffer.is_null() && size == 0 {
        size = path.len() + 1;
    }
    fail_if(size == 0, libc::EINVAL)?;
    fail_if(size <= path.len(), libc::ERANGE)?;
    if buffer.is_null() {
        // SAFETY: no preconditions.
        buffer = unsafe { libc::malloc(size) }.cast();
        fail_if(buffer.is_null(), libc::ENOMEM)?;
    }
    // SAFETY: the buffer has `size` bytes, which is enough.
    unsafe { writable(buffer, path.len() + 1) }?.copy_from_slice(&[path, b"\0"].concat());
    Ok(buffer)
}

/// # Safety
/// As `realpath`.
unsafe fn resolve(process: &Process, path: *const c_char, buffer: *mut u8) -> Result<*mut u8> {
    fail_if(path.is_null(), libc::EINVAL)?;
    // SAFETY: the caller's contract.
    let path = unsafe { bytes_of(path) }?;
    let resolved = process.realpath(path)?;
    fail_if(resolved.len() >= PATH_MAX, libc::ENAMETOOLONG)?;
    // SAFETY: a buffer for `realpath` has `PATH_MAX` bytes.
    unsafe { hand_over(&resolved, buffer, resolved.len() + 1) }
}

forwarded! {
    chdir(path) -> c_int;
    fchdir(fd) -> c_int;
}

simulated! {
    fn getcwd(buffer: *mut u8, size: usize) -> *mut u8 {
        |process| hand_over(&process.getcwd()?, buffer, size)
    }
    fn getwd(buffer: *mut u8) -> *mut u8 { |it| hand_over(&it.getcwd()?, buffer, PATH_MAX) }
    fn get_current_dir_name() -> *mut u8 { |process| hand_over(&process.getcwd()?, null_mut(), 0) }
    fn realpath(path: *const c_char, buffer: *mut u8) -> *mut u8 {
        |process| resolve(process, path, buffer)
    }
    fn canonicalize_file_name(path: *const c_char) -> *mut u8 {
        |process| resolve(process, path, null_mut())
    }
    // With too little room, libc's own function reports the overflow and aborts.
    fn __getcwd_chk(buffer: *mut u8, size: usize, room: usize) -> *mut u8 {
        if size <= room, |process| hand_over(&process.getcwd()?, buffer, size)
    }
    fn __realpath_chk(path: *const c_char, buffer: *mut u8, room: usize) -> *mut u8 {
        if PATH_MAX <= room, |process| resolve(process, path, buffer)
    }
}
