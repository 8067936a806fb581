//! Other names for the hooked calls: those that `_FILE_OFFSET_BITS=64` and `_FORTIFY_SOURCE`
//! substitute, and wrappers inside libc that would reach the kernel without passing a hook.
//!
//! A fortified call whose check fails goes to libc's, which reports it and aborts.

use core::ffi::{c_char, c_int, c_uint, c_void};

use libc::{iovec, nfds_t, off_t, pollfd, sigset_t, sockaddr, socklen_t, timespec};

use super::file_lock::{fcntl, lockf};
use super::open::{open, openat};
use super::poll::{poll, ppoll};
use super::sendfile::sendfile;
use super::socket::{recv, recvfrom};
use super::transfer::{pread, preadv, preadv2, pwrite, pwritev, pwritev2, read, write};

const CREATE: c_int = libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC;

fn needs_mode(flags: c_int) -> bool {
    flags & libc::O_CREAT != 0 || flags & libc::O_TMPFILE == libc::O_TMPFILE
}

/// Each entry is `fn NAME(ARGUMENTS) -> RESULT = CALL`, and may end in `, if CHECK`.
macro_rules! spellings {
    ($(
        fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty
        = $call:expr $(, if $check:expr)?;
    )*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> $result {
                forward if [$($check)?].contains(&false) {
                    real::$name($($argument),*)
                } else {
                    $call
                }
            }
        )*}
    };
}

spellings! {
    fn pread64(fd: c_int, to: *mut c_void, length: usize, at: off_t) -> isize
        = pread(fd, to, length, at);
    fn pwrite64(fd: c_int, from: *const c_void, length: usize, at: off_t) -> isize
        = pwrite(fd, from, length, at);
    fn preadv64(fd: c_int, parts: *const iovec, count: c_int, at: off_t) -> isize
        = preadv(fd, parts, count, at);
    fn pwritev64(fd: c_int, parts: *const iovec, count: c_int, at: off_t) -> isize
        = pwritev(fd, parts, count, at);
    fn preadv64v2(fd: c_int, parts: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize
        = preadv2(fd, parts, count, at, flags);
    fn pwritev64v2(fd: c_int, parts: *const iovec, count: c_int, at: off_t, flags: c_int) -> isize
        = pwritev2(fd, parts, count, at, flags);
    fn sendfile64(to: c_int, from: c_int, at: *mut off_t, length: usize) -> isize
        = sendfile(to, from, at, length);
    fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int = open(path, flags, mode);
    fn openat64(folder: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int
        = openat(folder, path, flags, mode);
    fn fcntl64(fd: c_int, command: c_int, argument: usize) -> c_int = fcntl(fd, command, argument);
    fn lockf64(fd: c_int, command: c_int, length: off_t) -> c_int = lockf(fd, command, length);

    fn __read_chk(fd: c_int, to: *mut c_void, length: usize, room: usize) -> isize
        = read(fd, to, length), if length <= room;
    fn __pread_chk(fd: c_int, to: *mut c_void, length: usize, at: off_t, room: usize) -> isize
        = pread(fd, to, length, at), if length <= room;
    fn __pread64_chk(fd: c_int, to: *mut c_void, length: usize, at: off_t, room: usize) -> isize
        = pread(fd, to, length, at), if length <= room;
    fn __recv_chk(fd: c_int, to: *mut c_void, length: usize, room: usize, flags: c_int) -> isize
        = recv(fd, to, length, flags), if length <= room;
    fn __recvfrom_chk(
        fd: c_int, to: *mut c_void, length: usize, room: usize, flags: c_int,
        from: *mut sockaddr, size: *mut socklen_t,
    ) -> isize = recvfrom(fd, to, length, flags, from, size), if length <= room;
    fn __poll_chk(fds: *mut pollfd, count: nfds_t, timeout: c_int, room: usize) -> c_int
        = poll(fds, count, timeout), if count as usize <= room / size_of::<pollfd>();
    fn __ppoll_chk(
        fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t,
        room: usize,
    ) -> c_int = ppoll(fds, count, timeout, mask), if count as usize <= room / size_of::<pollfd>();
    fn __open_2(path: *const c_char, flags: c_int) -> c_int
        = open(path, flags, 0), if !needs_mode(flags);
    fn __open64_2(path: *const c_char, flags: c_int) -> c_int
        = open(path, flags, 0), if !needs_mode(flags);
    fn __openat_2(folder: c_int, path: *const c_char, flags: c_int) -> c_int
        = openat(folder, path, flags, 0), if !needs_mode(flags);
    fn __openat64_2(folder: c_int, path: *const c_char, flags: c_int) -> c_int
        = openat(folder, path, flags, 0), if !needs_mode(flags);

    fn creat(path: *const c_char, mode: c_uint) -> c_int = open(path, CREATE, mode);
    fn creat64(path: *const c_char, mode: c_uint) -> c_int = open(path, CREATE, mode);
    fn eventfd_read(fd: c_int, value: *mut u64) -> c_int
        = if read(fd, value.cast(), 8) == 8 { 0 } else { -1 };
    fn eventfd_write(fd: c_int, value: u64) -> c_int
        = if write(fd, (&raw const value).cast(), 8) == 8 { 0 } else { -1 };
}
