//! The files whose code a program has mapped, of which xco-gdb.py is told.

use core::ffi::c_char;
use core::hint::black_box;
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The script has a breakpoint here. The first page of the file lies at `start`, or if `path` is
/// null, no longer does. With `no_mangle`, a header would declare it.
#[unsafe(export_name = "xco__sim_file_mapped")]
#[inline(never)]
extern "C" fn file_mapped(path: *const c_char, start: usize) {
    black_box((path, start));
}

pub struct Module {
    /// That of a real file.
    pub path: PathBuf,
    pub start: usize,
}

impl Module {
    pub fn new(path: PathBuf, start: usize) -> Self {
        file_mapped(CString::new(path.as_os_str().as_bytes()).unwrap_or_default().as_ptr(), start);
        Self { path, start }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        file_mapped(core::ptr::null(), self.start);
    }
}
