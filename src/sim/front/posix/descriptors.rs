//! Making, copying and closing descriptors, and moving bytes through them.

use core::ffi::{c_int, c_uint, c_ulong};

use super::define::OrErrno;
use crate::sched::sys::Errno;

forwarded! {
    pipe(ends) -> c_int;
    pipe2(ends, flags) -> c_int;
    dup(fd) -> c_int;
    close_range(first, last, flags) -> c_int;
    copy_file_range(from, from_offset, to, to_offset, length, flags) -> isize;
}

simulated! {
    fn eventfd(value: c_uint, flags: c_int) -> c_int { |it| system_call!(it, eventfd2(value, flags)) }
    fn ioctl(fd: c_int, request: c_ulong, argument: usize) -> c_int {
        on fd |process| system_call!(process, ioctl(fd, request, argument))
    }
    fn isatty(fd: c_int) -> c_int {
        on fd |process| {
            let error = process.descriptors.get(fd).map_or(libc::EBADF, |_| libc::ENOTTY);
            Ok(OrErrno(0, Some(Errno(error))))
        }
    }
    fn closefrom(first: c_int) -> () {
        |process| process.close_range(first.max(0) as c_uint, c_uint::MAX, 0)
    }
}

pub(super) mod diverted {
    cancellation_points! {
        close(fd);
        preadv(fd, parts, count, offset);
        pwritev(fd, parts, count, offset);
    }

    handed_on! {
        dup2(fd, target);
        dup3(fd, target, flags);
        fcntl(fd, command, argument);
        sendfile(to, from, offset, length);
    }

    diverted! {
        fn read(fd, into, length) { on fd |it| system_call!(it, read(fd, into, length)) }
        fn readv(fd, parts, count) { on fd |it| system_call!(it, readv(fd, parts, count)) }
        fn write(fd, from, length) { on fd |it| system_call!(it, write(fd, from, length)) }
        fn writev(fd, parts, count) { on fd |it| system_call!(it, writev(fd, parts, count)) }
        fn pread(fd, into, length, at) {
            |it| it.test_cancel().and_then(|()| system_call!(it, pread64(fd, into, length, at)))
        }
        fn pwrite(fd, from, length, at) {
            |it| it.test_cancel().and_then(|()| system_call!(it, pwrite64(fd, from, length, at)))
        }
        fn preadv2(fd, parts, count, at, flags) {
            |process| system_call!(process, preadv2(fd, parts, count, at, 0, flags))
        }
        fn pwritev2(fd, parts, count, at, flags) {
            |process| system_call!(process, pwritev2(fd, parts, count, at, 0, flags))
        }
    }
}
