//! Doing a request now, if that takes no waiting. A poller can wait for each of these.
//!
//! Our own descriptors are non-blocking, and a socket takes a flag with each call. foreign.rs deals
//! with the rest.

use core::ffi::c_int;
use core::mem::zeroed;
use core::ptr::null_mut;

use super::descriptor::{Descriptor, Kind};
use super::foreign;
use super::interface::Attempt;
use super::request::{Operation, Request};
use crate::sched::sys::io::{self, POLLIN, count, part, pollfd};
use crate::sched::sys::native::{self, without_sigpipe, write_quietly};
use crate::sched::sys::{Errno, IoAddress, Result, c, socket};

const SEND_FLAGS: c_int = native::SEND_NOW | c::MSG_NOSIGNAL;

pub(super) struct Outcome {
    pub(super) result: Attempt,
    /// Whether a read has left nothing behind, if the kernel has said.
    pub(super) is_drained: Option<bool>,
}

#[inline(never)]
pub(super) fn attempt(request: &Request) -> Attempt {
    attempt_asking(request, false).result
}

/// With `asks_what_is_left`, the request is a read of a socket that `is_bare_tcp`.
#[inline(always)]
pub(super) fn attempt_asking(request: &Request, asks_what_is_left: bool) -> Outcome {
    let mut is_drained = None;
    let result = loop {
        match (call(request, asks_what_is_left, &mut is_drained), request.operation()) {
            (Err(Errno::INTR), _) => {}
            (Err(Errno(c::EINPROGRESS | c::EALREADY)), Operation::Connect { .. }) => break None,
            (Err(Errno::AGAIN), _) if can_be_polled(request) => break None,
            (Err(error), Operation::Accept { .. })
                if native::is_connection_error(request.fd(), error) => {}
            (result, _) => break Some(result),
        }
    };
    Outcome { result, is_drained }
}

/// Ends a request for input on a socket that has been shut down. A listener or a datagram socket
/// keeps giving `EAGAIN` then, so this gives what a blocking call would on Linux.
#[cold]
pub(super) fn end_if_shut_down(request: &Request) -> Attempt {
    let end = match request.operation() {
        _ if !request.descriptor.is_socket() => return None,
        Operation::Accept { .. } => Err(Errno::INVAL),
        Operation::Read { .. } | Operation::ReceiveFrom { .. } => Ok(0),
        _ => return None,
    };
    #[cfg(kqueue)]
    let is_shut_down = has_ignored_shutdown(request.fd());
    #[cfg(not(kqueue))]
    let is_shut_down =
        io::ready_events(request.fd(), c::POLLRDHUP).is_ok_and(|ready| ready & c::POLLRDHUP != 0);
    // The last bytes of a stream may have come since the request was last tried.
    is_shut_down.then(|| attempt(request).unwrap_or(end))
}

/// `attempt`, for a request that gets no second one, and so cannot wait to be told of a shutdown.
pub(super) fn attempt_once(request: &Request) -> Attempt {
    // TCP's own calls report a shutdown.
    let may_hide_shutdown = request.descriptor.kind != Kind::Tcp;
    attempt(request).or_else(|| may_hide_shutdown.then(|| end_if_shut_down(request))?)
}

/// `poll` with no time to wait. It also knows of the shutdowns that macOS has ignored.
pub(super) fn poll_now(entries: &mut [pollfd]) -> Result<()> {
    io::poll_now(entries)?;
    for entry in entries.iter_mut().filter(|entry| has_ignored_shutdown(entry.fd)) {
        entry.revents |= entry.events & POLLIN;
    }
    Ok(())
}

fn has_ignored_shutdown(fd: c_int) -> bool {
    cfg!(kqueue) && Descriptor::known(fd).kind == Kind::ShutDown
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

pub(super) fn part_count(count: usize) -> Result<c_int> {
    c_int::try_from(count).map_err(|_| Errno::INVAL)
}

#[inline(always)]
fn call(
    request: &Request,
    asks_what_is_left: bool,
    is_drained: &mut Option<bool>,
) -> Result<usize> {
    use Operation::*;
    let descriptor = request.descriptor;
    let (fd, is_socket) = (descriptor.fd, descriptor.is_socket());
    // SAFETY: the invariant of a request.
    unsafe {
        match request.operation() {
            Read { buffer, length } if asks_what_is_left => {
                let received;
                (received, *is_drained) = native::receive(fd, buffer, length)?;
                Ok(received)
            }
            // For no bytes `recv` would wait, where `read` returns at once.
            Read { buffer, length } if is_socket && length > 0 => {
                count(c::recv(fd, buffer, length, c::MSG_DONTWAIT))
            }
            Read { buffer, length } if descriptor.is_ours() => count(c::read(fd, buffer, length)),
            Read { buffer, length } => foreign::read(fd, buffer, length),
            Write { buffer, length } if is_socket => count(c::send(fd, buffer, length, SEND_FLAGS)),
            Write { buffer, length } => write_stream(descriptor, &part(buffer, length), 1),
            WriteVectored { parts, count: parts_count } if is_socket => {
                let mut message: c::msghdr = zeroed();
                message.msg_iov = parts.cast_mut();
                message.msg_iovlen = part_count(parts_count)? as _;
                count(c::sendmsg(fd, &message, SEND_FLAGS))
            }
            WriteVectored { parts, count } => write_stream(descriptor, parts, part_count(count)?),
            ReceiveFrom { buffer, length, from, truncated } => {
                let (received, was_cut) = socket::receive_datagram(fd, buffer, length, from)?;
                if let Some(truncated) = truncated.as_mut() {
                    *truncated = was_cut;
                }
                Ok(received)
            }
            SendTo { buffer, length, to } => {
                let (to, size) = to.as_ref().map_or((null_mut(), 0), IoAddress::as_input);
                count(c::sendto(fd, buffer, length, SEND_FLAGS, to, size))
            }
            Accept { peer } => {
                let accept = if descriptor.is_ours() { native::accept } else { foreign::accept };
                accept(fd, peer).map(|socket| socket.release() as usize)
            }
            Connect { to } => connect(descriptor, to.as_ref().ok_or(Errno::INVAL)?).map(|()| 0),
            Poll { events } if events & POLLIN != 0 && has_ignored_shutdown(fd) => {
                Ok((io::ready_events(fd, events).unwrap_or(0) | POLLIN) as u16 as usize)
            }
            Poll { events } => io::ready_events(fd, events).map(|ready| ready as u16 as usize),
            ReadAt { .. }
            | WriteAt { .. }
            | Sync
            | Open { .. }
            | LookUp { .. }
            | LookUpWith { .. }
            | Call { .. } => {
                unreachable!("no poller can wait for this")
            }
        }
    }
}

/// # Safety
/// As for `writev`.
unsafe fn write_stream(descriptor: Descriptor, parts: *const c::iovec, n: c_int) -> Result<usize> {
    let fd = descriptor.fd;
    if descriptor.is_ours()
        // SAFETY: the caller's contract.
        && let Some(result) = unsafe { write_quietly(fd, parts, n) }
    {
        return result;
    }
    // SAFETY: the caller's contract.
    without_sigpipe(fd, || unsafe {
        if descriptor.is_ours() {
            count(c::writev(fd, parts, n))
        } else {
            foreign::write(fd, parts, n)
        }
    })
}

/// Starts connecting, or says how far that has got.
fn connect(descriptor: Descriptor, address: &IoAddress) -> Result<()> {
    let fd = descriptor.fd;
    Errno::unless_zero(socket::option(fd, c::SOL_SOCKET, c::SO_ERROR)?)?;
    let flags = if descriptor.is_ours() { c::O_NONBLOCK } else { io::flags(fd)? };
    let result = if flags & c::O_NONBLOCK == 0 {
        // `connect` has no flag of its own, and no event says that it would not block.
        io::set_flags(fd, flags | c::O_NONBLOCK)?;
        let result = socket::connect(fd, address);
        let _ = io::set_flags(fd, flags);
        result
    } else {
        socket::connect(fd, address)
    };
    if result == Err(Errno(c::EISCONN)) { Ok(()) } else { result }
}
