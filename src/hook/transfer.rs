//! `read` and `write` in their forms, which work on any kind of descriptor.

use core::ffi::{c_int, c_void};

use libc::{iovec, off_t};

use super::buffers::{Buffers, one};
use super::call::Call;
use super::descriptor::Descriptor;
use super::errno::{Errno, Result, check};
use super::retry::Direction::{self, In, Out};
use super::scheduler::Status;
use super::{file, socket, stream};

hooks! {
    fn read(fd: c_int, buffer: *mut c_void, length: usize) -> isize {
        on_fiber |call| transfer(call, fd, In, &one(buffer, length), 1)
            .unwrap_or_else(|| check(real::read(fd, buffer, length)))
    }
    fn write(fd: c_int, buffer: *const c_void, length: usize) -> isize {
        on_fiber |call| match transfer(call, fd, Out, &one(buffer, length), 1) {
            Some(result) => result,
            None if length == 0 => write_nothing(call, fd, buffer),
            None => check(real::write(fd, buffer, length)),
        }
    }
    fn readv(fd: c_int, parts: *const iovec, count: c_int) -> isize {
        on_fiber |call| transfer(call, fd, In, parts, count)
            .unwrap_or_else(|| check(real::readv(fd, parts, count)))
    }
    fn writev(fd: c_int, parts: *const iovec, count: c_int) -> isize {
        on_fiber |call| transfer(call, fd, Out, parts, count)
            .unwrap_or_else(|| check(real::writev(fd, parts, count)))
    }
    fn pread(fd: c_int, buffer: *mut c_void, length: usize, offset: off_t) -> isize {
        on_fiber |call| transfer_at(call, fd, In, (&one(buffer, length), 1), Some(offset), 0)
            .unwrap_or_else(|| check(real::pread(fd, buffer, length, offset)))
    }
    fn pwrite(fd: c_int, buffer: *const c_void, length: usize, offset: off_t) -> isize {
        on_fiber |call| transfer_at(call, fd, Out, (&one(buffer, length), 1), Some(offset), 0)
            .unwrap_or_else(|| check(real::pwrite(fd, buffer, length, offset)))
    }
    fn preadv(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize {
        on_fiber |call| transfer_at(call, fd, In, (parts, count), Some(offset), 0)
            .unwrap_or_else(|| check(real::preadv(fd, parts, count, offset)))
    }
    fn pwritev(fd: c_int, parts: *const iovec, count: c_int, offset: off_t) -> isize {
        on_fiber |call| transfer_at(call, fd, Out, (parts, count), Some(offset), 0)
            .unwrap_or_else(|| check(real::pwritev(fd, parts, count, offset)))
    }
    fn preadv2(fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize {
        on_fiber |call| transfer_with(call, fd, In, (parts, count), offset, flags)
            .unwrap_or_else(|| check(real::preadv2(fd, parts, count, offset, flags)))
    }
    fn pwritev2(
        fd: c_int, parts: *const iovec, count: c_int, offset: off_t, flags: c_int,
    ) -> isize {
        on_fiber |call| transfer_with(call, fd, Out, (parts, count), offset, flags)
            .unwrap_or_else(|| check(real::pwritev2(fd, parts, count, offset, flags)))
    }
}

/// The call's result, or `None` if the real call is to be made, since it has nothing to wait for.
type Handled = Option<Result<isize>>;

/// Sockets are the common case, so it tries a socket call before it asks what `fd` is.
///
/// # Safety
/// The array and its buffers are valid as for `readv` or `writev`.
#[inline]
unsafe fn transfer(
    call: Call,
    fd: c_int,
    direction: Direction,
    parts: *const iovec,
    count: c_int,
) -> Handled {
    // SAFETY: the caller lends us the array and its buffers.
    unsafe {
        let mut buffers = Buffers::from_c(parts, count)?;
        let descriptor = Descriptor::new(fd);
        let as_file = file::Transfer { descriptor, direction, offset: None, flags: 0 };
        if let Some(result) = as_file.run_if_recent(call, buffers.clone()) {
            return Some(result);
        }
        let result = call.transfer_on(descriptor, || {
            match socket::transfer(call, descriptor, direction, &mut buffers) {
                Err(Errno(libc::ENOTSOCK)) => {}
                result => return result,
            }
            let status = Status::of(fd)?;
            let as_stream = || stream::transfer(call, descriptor, status.kind, direction, &buffers);
            as_file.run(call, &status, buffers.clone()).unwrap_or_else(as_stream)
        });
        Some(result)
    }
}

/// Writing no bytes to a datagram socket sends a datagram, which may have to wait for room.
///
/// # Safety
/// As for `write`, with a length of 0.
unsafe fn write_nothing(call: Call, fd: c_int, buffer: *const c_void) -> Result<isize> {
    // SAFETY: no bytes are read.
    unsafe {
        match socket::send_to(call, fd, one(buffer, 0), 0, core::ptr::null(), 0) {
            Err(Errno(libc::ENOTSOCK)) => {
                call.keep_the_thread();
                check(real::write(fd, buffer, 0))
            }
            result => result,
        }
    }
}

/// For the calls that make sense only on files.
///
/// # Safety
/// The array and its buffers are valid as for `preadv` or `pwritev`.
unsafe fn transfer_at(
    call: Call,
    fd: c_int,
    direction: Direction,
    (parts, count): (*const iovec, c_int),
    offset: Option<off_t>,
    flags: c_int,
) -> Handled {
    // SAFETY: the caller lends us the array.
    let buffers = unsafe { Buffers::from_c(parts, count) }?;
    if offset.is_some_and(|offset| offset < 0) {
        return None;
    }
    let transfer = file::Transfer { descriptor: Descriptor::new(fd), direction, offset, flags };
    // SAFETY: the caller lends us the buffers.
    unsafe {
        let look_first = || transfer.run(call, &Status::of(fd).ok()?, buffers.clone());
        transfer.run_if_recent(call, buffers.clone()).or_else(look_first)
    }
}

/// For `preadv2` and `pwritev2`, where an offset of -1 means the current position.
///
/// # Safety
/// As for `transfer_at`.
unsafe fn transfer_with(
    call: Call,
    fd: c_int,
    direction: Direction,
    array: (*const iovec, c_int),
    offset: off_t,
    flags: c_int,
) -> Handled {
    // SAFETY: the caller's contract is theirs.
    unsafe {
        match (offset, flags) {
            _ if flags & libc::RWF_NOWAIT != 0 => None,
            (-1, 0) => transfer(call, fd, direction, array.0, array.1),
            (-1, _) => transfer_at(call, fd, direction, array, None, flags),
            _ => transfer_at(call, fd, direction, array, Some(offset), flags),
        }
    }
}
