//! The calls on a file's contents: offsets, lengths and syncs.

use core::ffi::c_int;

use libc::off_t;

use crate::sim::front::posix::define::as_code;

forwarded! {
    lseek(fd, offset, whence) -> i64, also lseek64;
    ftruncate(fd, length) -> c_int, also ftruncate64;
    truncate(path, length) -> c_int, also truncate64;
    fallocate(fd, mode, offset, length) -> c_int, also fallocate64;
    readahead(fd, offset, length) -> isize;
    sync_file_range(fd, offset, length, flags) -> c_int;
    syncfs(fd) -> c_int;
    sync() -> c_int;
}

simulated! {
    fn posix_fallocate(fd: c_int, offset: off_t, length: off_t) -> c_int, also posix_fallocate64 {
        |process| as_code(process.fallocate(fd, 0, offset, length))
    }
    fn posix_fadvise(fd: c_int, offset: off_t, length: off_t, advice: c_int) -> c_int,
        also posix_fadvise64
    {
        |process| as_code(system_call!(process, fadvise64(fd)).map(drop))
    }
}
