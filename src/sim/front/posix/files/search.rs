//! `scandir` and `glob`. libc's own would read the real disk, since its calls to itself are not
//! hooked.

use core::ffi::{c_char, c_int, c_void};

use libc::{AT_FDCWD, DIR, dirent64};

use super::directory::{self, list};
use super::status;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, bytes_of, store};

type Filter = Option<unsafe extern "C" fn(*const dirent64) -> c_int>;
type Compare = Option<unsafe extern "C" fn(*const c_void, *const c_void) -> c_int>;

/// # Safety
/// As `scandirat`.
unsafe fn scan(
    process: &Process,
    (at, path): (c_int, &[u8]),
    out: *mut *mut *mut dirent64,
    filter: Filter,
    compare: Compare,
) -> Result<c_int> {
    let mut entries = list(process, at, path)?;
    // SAFETY: the callbacks get the entries that they expect. The array has room for a pointer to
    // each copy, and the caller frees the copies and the array with `free`.
    unsafe {
        entries.retain(|entry| filter.is_none_or(|filter| filter(entry) != 0));
        let allocate = |size: usize| match libc::malloc(size) {
            block if block.is_null() => std::process::abort(),
            block => block,
        };
        let array = allocate((entries.len() + 1) * size_of::<usize>()).cast::<*mut dirent64>();
        for (index, &entry) in entries.iter().enumerate() {
            let copy = allocate(size_of::<dirent64>()).cast::<dirent64>();
            copy.write(entry);
            array.add(index).write(copy);
        }
        if compare.is_some() {
            libc::qsort(array.cast(), entries.len(), size_of::<usize>(), compare);
        }
        store(out, array)?;
    }
    c_int::try_from(entries.len()).map_err(|_| Errno(libc::EOVERFLOW))
}

/// glibc's `glob_t`. With `GLOB_ALTDIRFUNC`, `glob` reaches files through these functions alone.
#[repr(C)]
pub struct Glob {
    count: usize,
    paths: *mut *mut c_char,
    reserved: usize,
    flags: c_int,
    close_directory: Option<unsafe extern "C" fn(*mut DIR) -> c_int>,
    read_directory: Option<unsafe extern "C" fn(*mut DIR) -> *mut dirent64>,
    open_directory: Option<unsafe extern "C" fn(*const c_char) -> *mut DIR>,
    link_status: Option<unsafe extern "C" fn(usize, usize) -> c_int>,
    status: Option<unsafe extern "C" fn(usize, usize) -> c_int>,
}

const GLOB_ALTDIRFUNC: c_int = 1 << 9;

simulated! {
    fn scandir(
        path: *const c_char,
        out: *mut *mut *mut dirent64,
        filter: Filter,
        compare: Compare,
    ) -> c_int, also scandir64 {
        |process| scan(process, (AT_FDCWD, bytes_of(path)?), out, filter, compare)
    }
    fn scandirat(
        at: c_int,
        path: *const c_char,
        out: *mut *mut *mut dirent64,
        filter: Filter,
        compare: Compare,
    ) -> c_int, also scandirat64 {
        |process| scan(process, (at, bytes_of(path)?), out, filter, compare)
    }
    fn glob(pattern: *const c_char, flags: c_int, on_error: *mut c_void, out: *mut Glob) -> c_int,
        also glob64
    {
        |_| {
            if let Some(out) = out.as_mut().filter(|_| flags & GLOB_ALTDIRFUNC == 0) {
                out.close_directory = Some(directory::closedir);
                out.read_directory = Some(directory::readdir);
                out.open_directory = Some(directory::opening::opendir);
                out.link_status = Some(status::system_calls::lstat);
                out.status = Some(status::system_calls::stat);
            }
            Ok(real::glob(pattern, flags | GLOB_ALTDIRFUNC, on_error, out))
        }
    }
}
