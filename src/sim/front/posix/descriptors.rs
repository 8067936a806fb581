//! Making, copying, controlling and closing descriptors.

use core::ffi::{c_int, c_uint, c_ulong};

use super::define::OrErrno;
use crate::sched::sys::Errno;
use crate::sim::kernel::store;

simulated! {
    fn pipe(ends: *mut [c_int; 2]) -> c_int { |process| store(ends, process.pipe2(0)?) }
    fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
        |process| store(ends, process.pipe2(flags)?)
    }
    fn eventfd(value: c_uint, flags: c_int) -> c_int { |process| process.eventfd(value, flags) }
    fn dup(fd: c_int) -> c_int { |process| process.dup(fd) }
    fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_int) -> c_int {
        on fd |process| process.ioctl(fd, request, argument)
    }
    fn isatty(fd: c_int) -> c_int {
        on fd |process| {
            let error = process.descriptors.get(fd).map_or(libc::EBADF, |_| libc::ENOTTY);
            Ok(OrErrno(0, Some(Errno(error))))
        }
    }
    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int {
        |process| process.close_range(first, last, flags)
    }
    fn closefrom(first: c_int) -> () {
        |process| process.close_range(first.max(0) as c_uint, c_uint::MAX, 0)
    }
}

pub(super) mod diverted {

    diverted! {
        fn close(fd) { |process| process.close(fd) }
        fn dup2(fd, target) { |process| process.dup2(fd, target) }
        fn dup3(fd, target, flags) { |process| process.dup3(fd, target, flags) }
        fn fcntl(fd, command, argument) { |process| process.fcntl(fd, command, argument) }
    }
}
