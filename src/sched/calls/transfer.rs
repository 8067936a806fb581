//! Reading and writing
//!
//! These work on sockets, pipes, terminals and files. Bytes that have moved are always reported,
//! even past the deadline, and a call returns only once the kernel has let go of its buffer. No
//! write raises `SIGPIPE`. Calls that wait on one socket or pipe in the same direction are served
//! in order. A fiber whose calls never have to wait yields now and then, unless the deadline is 0.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use super::request::{Target, perform, while_peer_is_full};
use crate::ptr::{Out, Size, store};
use crate::sched::driver::Operation;
use crate::sched::fiber::Fiber;
use crate::sched::sync::events::{from_poll, to_poll};
use crate::sched::sys::{Errno, IoAddress, SignedSize, ToC, iovec};

/// Waits until `fd` is ready for any of `events`, and returns those for which it is. Hang-up and
/// error count as ready, and a regular file always is. Any number of fibers may wait on one
/// descriptor. `xco_io_close` ends the wait with `-EBADF`; a plain `close` is safe between waits.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_wait_fd(fd: c_int, events: c_int, deadline: u64) -> c_int {
    let poll = Fiber::calling().and(to_poll(events)).map(|events| Operation::Poll { events });
    // SAFETY: a poll points to nothing.
    let ready = poll.and_then(|poll| unsafe { Target::new(fd).perform(poll, deadline) });
    ready.map(|ready| from_poll(ready, events)).to_c()
}

/// Reads up to `length` bytes, waiting for the first. Returns how many, or 0 at the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_read(
    fd: c_int,
    buffer: *mut c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    perform!(Target::new(fd), Operation::Read { buffer, length }, deadline).to_c()
}

/// Writes up to `length` bytes, waiting for room for the first. Returns how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_write(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    perform!(Target::new(fd), Operation::Write { buffer, length }, deadline).to_c()
}

/// `xco_io_write`, from `count` buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_writev(
    fd: c_int,
    parts: *const iovec,
    count: c_int,
    deadline: u64,
) -> SignedSize {
    perform!(Target::new(fd), Operation::WriteVectored { parts, count: count as usize }, deadline)
        .to_c()
}

/// Writes all `length` bytes and returns 0. Whether or not it fails, it stores how many were
/// written in `written`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_write_all(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    written: Option<Out<Size>>,
    deadline: u64,
) -> c_int {
    let (target, mut total) = (Target::new(fd), 0);
    let result = loop {
        let rest =
            Operation::Write { buffer: buffer.wrapping_byte_add(total), length: length - total };
        match perform!(target, rest, deadline) {
            Ok(0) if total < length => break Err(Errno::IO),
            Ok(count) => total += count,
            Err(error) => break Err(error),
        }
        if total == length {
            break Ok(());
        }
    };
    store(written, total);
    result.to_c()
}

/// Receives one datagram, cut to `length`, and stores its sender in `from`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_recvfrom(
    fd: c_int,
    buffer: *mut c_void,
    length: Size,
    from: *mut IoAddress,
    deadline: u64,
) -> SignedSize {
    // SAFETY: the caller's contract.
    unsafe { xco_io_recv_datagram(fd, buffer, length, from, null_mut(), deadline) }
}

/// `xco_io_recvfrom`, which also stores in `truncated`, unless that is NULL, whether the datagram
/// was longer than `length`. The rest of such a datagram is lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_recv_datagram(
    fd: c_int,
    buffer: *mut c_void,
    length: Size,
    from: *mut IoAddress,
    truncated: *mut bool,
    deadline: u64,
) -> SignedSize {
    // SAFETY: the caller's contract.
    unsafe {
        if !truncated.is_null() {
            truncated.write(false);
        }
        let operation = Operation::ReceiveFrom { buffer, length, from, truncated };
        Target::new(fd).perform(operation, deadline).to_c()
    }
}

/// Sends one datagram to `to`, or if that is NULL, to the socket's peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_sendto(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    to: *const IoAddress,
    deadline: u64,
) -> SignedSize {
    let target = Target::new(fd);
    let send = || perform!(target, Operation::SendTo { buffer, length, to }, deadline);
    while_peer_is_full(send, deadline).to_c()
}
