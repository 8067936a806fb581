//! Doing a request now, if that takes no waiting.
//!
//! Our own descriptors are non-blocking. A foreign one may not be, and other processes may share
//! its flags, so they are left alone. A flag of the call itself is used where the kernel has one.
//! Elsewhere the call is made only once `poll` has said that it will not block.

use core::ffi::{c_int, c_short, c_void};
use core::mem::zeroed;
use core::ptr::null_mut;

use super::descriptor::Descriptor;
use super::interface::Attempt;
use super::request::{Operation, Request};
use crate::sched::sys::io::{self, POLLIN, POLLNVAL, POLLOUT, count};
use crate::sched::sys::native::{self, Direction, transfer_now, without_sigpipe};
use crate::sched::sys::{Errno, IoAddress, Result, c, socket};

const SEND_FLAGS: c_int = c::MSG_DONTWAIT | c::MSG_NOSIGNAL;

#[inline]
pub(super) fn attempt(request: &Request) -> Attempt {
    if request.events().is_none() {
        return read_cached(request).map(Ok);
    }
    loop {
        match (call(request), request.operation()) {
            (Err(Errno::INTR), _) | (Err(Errno(c::ECONNABORTED)), Operation::Accept { .. }) => {}
            (Err(Errno(c::EINPROGRESS | c::EALREADY)), Operation::Connect { .. }) => return None,
            (Err(Errno::AGAIN), _) if can_be_polled(request) => return None,
            (result, _) => return Some(result),
        }
    }
}

/// Whether an event will tell when to try again. None does when a Unix address has no room.
fn can_be_polled(request: &Request) -> bool {
    match request.operation() {
        Operation::Connect { .. } => false,
        // SAFETY: the invariant of a request.
        Operation::SendTo { to, .. } => !unsafe { to.as_ref() }.is_some_and(IoAddress::is_unix),
        _ => true,
    }
}

fn part(buffer: *const c_void, length: usize) -> c::iovec {
    c::iovec { iov_base: buffer.cast_mut(), iov_len: length }
}

pub(super) fn part_count(count: usize) -> Result<c_int> {
    c_int::try_from(count).map_err(|_| Errno::INVAL)
}

#[inline]
fn call(request: &Request) -> Result<usize> {
    use Operation::*;
    let descriptor = request.descriptor;
    let (fd, is_socket) = (descriptor.fd, descriptor.is_socket());
    // SAFETY: the invariant of a request.
    unsafe {
        match request.operation() {
            // For no bytes `recv` would wait, where `read` returns at once.
            Read { buffer, length } if is_socket && length > 0 => {
                count(c::recv(fd, buffer, length, c::MSG_DONTWAIT))
            }
            Read { buffer, length } => read_stream(descriptor, buffer, length),
            Write { buffer, length } if is_socket => count(c::send(fd, buffer, length, SEND_FLAGS)),
            Write { buffer, length } => write_stream(descriptor, &part(buffer, length), 1),
            WriteVectored { parts, count: parts_count } if is_socket => {
                let mut message: c::msghdr = zeroed();
                message.msg_iov = parts.cast_mut();
                message.msg_iovlen = part_count(parts_count)? as _;
                count(c::sendmsg(fd, &message, SEND_FLAGS))
            }
            WriteVectored { parts, count } => write_stream(descriptor, parts, part_count(count)?),
            ReceiveFrom { buffer, length, from } => {
                let (from, size) = IoAddress::as_output(from);
                count(c::recvfrom(fd, buffer, length, c::MSG_DONTWAIT, from, size))
            }
            SendTo { buffer, length, to } => {
                let (to, size) = to.as_ref().map_or((null_mut(), 0), IoAddress::as_input);
                count(c::sendto(fd, buffer, length, SEND_FLAGS, to, size))
            }
            Accept { peer } => {
                if may_block(descriptor)?
                    && socket::option(fd, c::SOL_SOCKET, c::SO_ACCEPTCONN)? != 0
                {
                    poll(fd, POLLIN)?;
                }
                native::accept(fd, peer).map(|socket| socket.release() as usize)
            }
            Connect { to } => connect(descriptor, to.as_ref().ok_or(Errno::INVAL)?).map(|()| 0),
            Poll { events } => poll(fd, events).map(|ready| ready as u16 as usize),
            ReadAt { .. } | WriteAt { .. } | Sync | Open { .. } | LookUp { .. } | Call { .. } => {
                unreachable!("only a pool thread can do this")
            }
        }
    }
}

/// The `revents` of the descriptor, or `EAGAIN` if it has none.
fn poll(fd: c_int, events: c_short) -> Result<c_short> {
    match io::poll(fd, events, 0)? {
        ready if fd < 0 || ready & POLLNVAL != 0 => Err(Errno::BADF),
        0 => Err(Errno::AGAIN),
        ready => Ok(ready),
    }
}

#[inline]
fn may_block(descriptor: Descriptor) -> Result<bool> {
    Ok(!descriptor.is_ours() && io::flags(descriptor.fd)? & c::O_NONBLOCK == 0)
}

/// # Safety
/// As for `read`.
unsafe fn read_stream(descriptor: Descriptor, buffer: *mut c_void, length: usize) -> Result<usize> {
    let fd = descriptor.fd;
    // SAFETY: the caller's contract.
    unsafe {
        if length > 0 && may_block(descriptor)? {
            match transfer_now(fd, Direction::In, &part(buffer, length), 1, -1) {
                Err(Errno::OPNOTSUPP) => _ = poll(fd, POLLIN)?,
                result => return result,
            }
        }
        count(c::read(fd, buffer, length))
    }
}

/// # Safety
/// As for `writev`.
unsafe fn write_stream(descriptor: Descriptor, parts: *const c::iovec, n: c_int) -> Result<usize> {
    let fd = descriptor.fd;
    // SAFETY: the caller's contract.
    without_sigpipe(fd, || unsafe {
        if !may_block(descriptor)? {
            return count(c::writev(fd, parts, n));
        }
        match transfer_now(fd, Direction::Out, parts, n, -1) {
            Err(Errno::OPNOTSUPP) => {}
            result => return result,
        }
        // A pipe that is ready has room for `PIPE_BUF` bytes, and may have room for no more.
        let mut all = (0..n as usize).map(|index| *parts.add(index));
        let Some(first) = all.clone().find(|part| part.iov_len > 0) else { return Ok(0) };
        poll(fd, POLLOUT)?;
        let total = all.try_fold(0, |total: usize, part| total.checked_add(part.iov_len));
        count(if total.is_some_and(|total| total <= c::PIPE_BUF) {
            c::writev(fd, parts, n)
        } else {
            c::write(fd, first.iov_base, first.iov_len.min(c::PIPE_BUF))
        })
    })
}

/// Starts connecting, or says how far that has got.
fn connect(descriptor: Descriptor, address: &IoAddress) -> Result<()> {
    let fd = descriptor.fd;
    Errno::unless_zero(socket::option(fd, c::SOL_SOCKET, c::SO_ERROR)?)?;
    let result = if may_block(descriptor)? {
        // `connect` has no flag of its own, and no event says that it would not block.
        let flags = io::flags(fd)?;
        io::set_flags(fd, flags | c::O_NONBLOCK)?;
        let result = socket::connect(fd, address);
        let _ = io::set_flags(fd, flags);
        result
    } else {
        socket::connect(fd, address)
    };
    if result == Err(Errno(c::EISCONN)) { Ok(()) } else { result }
}

/// Reads from a file, if that needs no disk.
fn read_cached(request: &Request) -> Option<usize> {
    let (buffer, length, offset) = match request.operation() {
        Operation::Read { buffer, length } => (buffer, length, -1),
        Operation::ReadAt { buffer, length, offset } => (buffer, length, offset.try_into().ok()?),
        _ => return None,
    };
    if native::is_uncached(request.fd()).ok()? {
        return None;
    }
    // SAFETY: the invariant of a request.
    let read =
        unsafe { transfer_now(request.fd(), Direction::In, &part(buffer, length), 1, offset) };
    // A short `pread` can be done again. A short `read` has moved on, so it stands.
    read.ok().filter(|&count| count == length || (offset < 0 && count > 0))
}
