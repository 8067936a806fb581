//! The calls on a file's contents: reads and writes at an offset, lengths and syncs.

use core::ffi::{c_char, c_int, c_uint};

use libc::off_t;

use crate::sim::front::posix::define::as_code;
use crate::sim::kernel::bytes_of;

simulated! {
    fn lseek(fd: c_int, offset: off_t, whence: c_int) -> off_t, also lseek64 {
        |process| process.lseek(fd, offset, whence)
    }
    fn ftruncate(fd: c_int, length: off_t) -> c_int, also ftruncate64 {
        |process| process.ftruncate(fd, length)
    }
    fn truncate(path: *const c_char, length: off_t) -> c_int, also truncate64 {
        |process| process.truncate(bytes_of(path)?, length)
    }
    fn fallocate(fd: c_int, mode: c_int, offset: off_t, length: off_t) -> c_int, also fallocate64 {
        |process| process.fallocate(fd, mode, offset, length)
    }
    fn posix_fallocate(fd: c_int, offset: off_t, length: off_t) -> c_int, also posix_fallocate64 {
        |process| as_code(process.fallocate(fd, 0, offset, length))
    }
    fn posix_fadvise(fd: c_int, offset: off_t, length: off_t, advice: c_int) -> c_int,
        also posix_fadvise64
    {
        |process| as_code(process.advise(fd, libc::ESPIPE))
    }
    fn readahead(fd: c_int, offset: off_t, length: usize) -> isize {
        |process| process.advise(fd, libc::EINVAL).map(|()| 0_usize)
    }
    // It promises nothing about a crash on Linux, and so it saves nothing here.
    fn sync_file_range(fd: c_int, offset: off_t, length: off_t, flags: c_uint) -> c_int {
        |process| process.advise(fd, libc::ESPIPE)
    }
    fn copy_file_range(
        from: c_int,
        from_offset: *mut off_t,
        to: c_int,
        to_offset: *mut off_t,
        length: usize,
        flags: c_uint,
    ) -> isize {
        |process| {
            let (from_offset, to_offset) = (from_offset.as_mut(), to_offset.as_mut());
            process.copy_file_range(from, from_offset, to, to_offset, length, flags)
        }
    }
    fn syncfs(fd: c_int) -> c_int { |process| process.syncfs(fd) }
    fn sync() -> () { |process| process.sync() }
}
