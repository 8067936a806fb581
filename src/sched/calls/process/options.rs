//! The options of a child process.

use core::ffi::{c_char, c_int};
use core::mem::offset_of;

use crate::ptr::Size;
use crate::sched::scheduler::options::Options;

/// Flag: put the child in a process group of its own, and signal that whole group.
pub const XCO_IO_NEW_GROUP: u64 = 4;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct IoProcessOptions {
    pub size: Size,
    /// `NAME=value` strings, ended by NULL. The parent's, by default.
    pub environment: *const *const c_char,
    /// The parent's, by default.
    pub directory: *const c_char,
    /// Each of these three that is set gives the child a pipe for that standard descriptor, and
    /// receives the other end, for `xco_io_close`. If `errors` equals `output`, they share a pipe.
    pub input: *mut c_int,
    pub output: *mut c_int,
    pub errors: *mut c_int,
    /// Three descriptors for the child's 0, 1 and 2, where it gets no pipe; -1 is `/dev/null`. They
    /// stay open in the parent. Those of the library go through `xco_io_disown`, which makes them
    /// blocking, even if the start then fails; any other keeps its flags. By default the child
    /// inherits the parent's three, with `/dev/null` for any that is closed or close-on-exec.
    pub stdio: *const c_int,
    pub flags: u64,
}

impl Options for IoProcessOptions {
    const FIRST_SIZE: usize = offset_of!(Self, flags) + size_of::<u64>();
}
