//! The options of a stream.

use core::ffi::c_void;
use core::mem::offset_of;

use crate::ptr::Size;
use crate::sched::scheduler::options::Options;
use crate::sched::sys::SignedSize;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct IoStreamOptions {
    pub size: Size,
    /// Of each direction: by default 4 KiB, or 64 KiB for a file. A buffer grows for a while to
    /// serve a larger call.
    pub buffer_size: Size,
    /// Called on the reading fiber in place of `xco_io_read`, and returns what that would.
    pub read: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            buffer: *mut c_void,
            length: Size,
            deadline: u64,
        ) -> SignedSize,
    >,
    /// The same for `xco_io_write`. Bytes that it did not take may come again at another address.
    pub write: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            buffer: *const c_void,
            length: Size,
            deadline: u64,
        ) -> SignedSize,
    >,
    pub context: *mut c_void,
}

impl Options for IoStreamOptions {
    const FIRST_SIZE: usize = offset_of!(Self, context) + size_of::<usize>();
}
