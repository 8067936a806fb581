//! Descriptors of any kind: making, copying and closing them, and moving bytes through them.

use core::ffi::{c_int, c_uint, c_ulong, c_void};

use libc::{iovec, off_t};

use crate::sim::kernel::{Parts, one_part, optional, store};

system_calls! { |process|
    #[cfg(target_arch = "x86_64")]
    fn pipe(ends: *mut [c_int; 2]) { pipe2(process, ends, 0) }
    fn pipe2(ends: *mut [c_int; 2], flags: c_int) { store(ends, process.pipe2(flags)?) }
    #[cfg(target_arch = "x86_64")]
    fn eventfd(value: c_uint) { process.eventfd(value, 0) }
    fn eventfd2(value: c_uint, flags: c_int) { process.eventfd(value, flags) }
    fn dup(fd: c_int) { process.dup(fd) }
    #[cfg(target_arch = "x86_64")]
    fn dup2(fd: c_int, target: c_int) { process.dup2(fd, target) }
    fn dup3(fd: c_int, target: c_int, flags: c_int) { process.dup3(fd, target, flags) }
    fn fcntl(fd: c_int, command: c_int, argument: usize) { process.fcntl(fd, command, argument) }
    fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_int) {
        process.ioctl(fd, request, argument)
    }
    fn close(fd: c_int) {
        process.compete();
        process.close(fd)
    }
    fn close_range(first: c_uint, last: c_uint, flags: c_int) {
        process.close_range(first, last, flags)
    }

    fn read(fd: c_int, into: *mut c_void, length: usize) {
        process.read(fd, Parts::new(&one_part(into, length))?)
    }
    fn readv(fd: c_int, parts: *const iovec, count: c_int) { process.readv(fd, parts, count) }
    fn pread64(fd: c_int, into: *mut c_void, length: usize, offset: off_t) {
        process.pread(fd, Parts::new(&one_part(into, length)), offset)
    }
    fn preadv(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) {
        process.pread(fd, Parts::from_c(parts, count as usize), offset)
    }
    fn preadv2(
        fd: c_int, parts: *const iovec, count: c_int, offset: off_t, _high: usize, flags: c_int,
    ) {
        process.preadv2(fd, parts, count, offset, flags)
    }
    fn write(fd: c_int, from: *const c_void, length: usize) {
        process.write(fd, Parts::new(&one_part(from, length))?)
    }
    fn writev(fd: c_int, parts: *const iovec, count: c_int) { process.writev(fd, parts, count) }
    fn pwrite64(fd: c_int, from: *const c_void, length: usize, offset: off_t) {
        process.pwrite(fd, Parts::new(&one_part(from, length)), offset)
    }
    fn pwritev(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) {
        process.pwrite(fd, Parts::from_c(parts, count as usize), offset)
    }
    fn pwritev2(
        fd: c_int, parts: *const iovec, count: c_int, offset: off_t, _high: usize, flags: c_int,
    ) {
        process.pwritev2(fd, parts, count, offset, flags)
    }
    fn sendfile(to: c_int, from: c_int, offset: *mut off_t, length: usize) {
        process.sendfile(to, from, optional(offset)?, length)
    }
    fn copy_file_range(
        from: c_int, from_offset: *mut off_t, to: c_int, to_offset: *mut off_t, length: usize,
        flags: c_uint,
    ) {
        process.copy_file_range(from, optional(from_offset)?, to, optional(to_offset)?, length, flags)
    }
}
