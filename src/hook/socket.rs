//! Sending and receiving. `MSG_DONTWAIT` makes one call non-blocking, so no flag has to change.

use core::ffi::{c_int, c_void};
use core::mem::zeroed;
use core::ptr::{null, null_mut};

use libc::{MSG_DONTWAIT, MSG_WAITALL, iovec, msghdr, sockaddr, socklen_t};

use super::buffers::{Buffers, length_of, one};
use super::call::Call;
use super::descriptor::{Descriptor, SocketOption};
use super::errno::{Errno, Result, check};
use super::interrupted::RESET;
use super::retry::Direction::{self, In, Out};
use super::retry::Retry;

hooks! {
    fn recv(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize {
        on_fiber |call| receive_from(call, fd, one(buffer, length), flags, null_mut(), null_mut())
    }
    fn recvfrom(
        fd: c_int, buffer: *mut c_void, length: usize, flags: c_int,
        from: *mut sockaddr, size: *mut socklen_t,
    ) -> isize {
        on_fiber |call| receive_from(call, fd, one(buffer, length), flags, from, size)
    }
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize {
        on_fiber |call| {
            let on = Descriptor::new(fd);
            call.transfer_on(on, || receive_message(call, on, message, flags))
        }
    }
    fn send(fd: c_int, buffer: *const c_void, length: usize, flags: c_int) -> isize {
        on_fiber |call| send_to(call, fd, one(buffer, length), flags, null(), 0)
    }
    fn sendto(
        fd: c_int, buffer: *const c_void, length: usize, flags: c_int,
        to: *const sockaddr, size: socklen_t,
    ) -> isize {
        on_fiber |call| send_to(call, fd, one(buffer, length), flags, to, size)
    }
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize {
        on_fiber |call| {
            let on = Descriptor::new(fd);
            call.transfer_on(on, || send_message(call, on, message, flags))
        }
    }
    fn getsockopt(
        fd: c_int, level: c_int, name: c_int, out: *mut c_void, size: *mut socklen_t,
    ) -> c_int {
        on_fiber |call| check(real::getsockopt(fd, level, name, out, size)).inspect(|_| {
            let is_error = (level, name, *size) == (libc::SOL_SOCKET, libc::SO_ERROR, 4);
            if is_error
                && out.cast::<c_int>().read_unaligned() == 0
                && call.is_marked(|| Descriptor::new(fd).connection())
            {
                out.cast::<c_int>().write_unaligned(RESET.0);
            }
        })
    }
}

/// With one of these, receiving never waits.
pub(super) const AT_ONCE: c_int = MSG_DONTWAIT | libc::MSG_ERRQUEUE | libc::MSG_OOB;

fn message_of(parts: &[iovec]) -> msghdr {
    // SAFETY: all zeros is a valid `msghdr`.
    msghdr { msg_iov: parts.as_ptr().cast_mut(), msg_iovlen: parts.len(), ..unsafe { zeroed() } }
}

/// The buffers of a message that the kernel has accepted.
///
/// # Safety
/// The message and its array of buffers stay readable for `'a`.
pub(super) unsafe fn buffers_of<'a>(message: *const msghdr) -> Option<Buffers<'a>> {
    // SAFETY: the caller's contract.
    unsafe { Buffers::from_c((*message).msg_iov, (*message).msg_iovlen as c_int) }
}

/// `readv` or `writev`. It gives `ENOTSOCK`, with no effect, for any other kind of descriptor.
///
/// # Safety
/// The buffers can be used as the transfer's system call would use them.
#[inline]
pub(super) unsafe fn transfer(
    call: Call,
    on: Descriptor,
    direction: Direction,
    buffers: &mut Buffers,
) -> Result<isize> {
    let mut retry = Retry::on_socket(call, on, direction);
    let (fd, parts) = (on.fd, buffers.window(usize::MAX));
    // SAFETY: the caller lends us the buffers.
    unsafe {
        let count = retry.run(|| {
            check(match (direction, parts) {
                (In, [part]) => real::recv(fd, part.iov_base, part.iov_len, MSG_DONTWAIT),
                (Out, [part]) => real::send(fd, part.iov_base, part.iov_len, MSG_DONTWAIT),
                (In, _) => real::recvmsg(fd, &mut message_of(parts), MSG_DONTWAIT),
                (Out, _) => real::sendmsg(fd, &message_of(parts), MSG_DONTWAIT),
            })
        })?;
        Ok(if direction == Out { send_rest(retry, buffers, count, 0) } else { count })
    }
}

/// # Safety
/// The pointers are valid as for `sendto`.
pub(super) unsafe fn send_to(
    call: Call,
    fd: c_int,
    part: iovec,
    flags: c_int,
    to: *const sockaddr,
    size: socklen_t,
) -> Result<isize> {
    let on = Descriptor::new(fd);
    // SAFETY: the caller lends us the buffer and the address.
    call.transfer_on(on, || unsafe {
        let attempt = |flags| real::sendto(fd, part.iov_base, part.iov_len, flags, to, size);
        let (retry, count) = send_first(call, on, flags, attempt)?;
        Ok(send_rest(retry, &mut Buffers::new(&[part]), count, flags))
    })
}

/// # Safety
/// The pointers are valid as for `sendmsg`.
pub(super) unsafe fn send_message(
    call: Call,
    on: Descriptor,
    message: *const msghdr,
    flags: c_int,
) -> Result<isize> {
    // SAFETY: the caller lends us the message.
    unsafe {
        let (retry, count) =
            send_first(call, on, flags, |flags| real::sendmsg(on.fd, message, flags))?;
        Ok(buffers_of(message).map_or(count, |mut all| send_rest(retry, &mut all, count, flags)))
    }
}

/// Sends the first bytes, and with them the address and any control data.
#[inline]
fn send_first(
    call: Call,
    on: Descriptor,
    mut flags: c_int,
    attempt: impl Fn(c_int) -> isize,
) -> Result<(Retry, isize)> {
    let mut retry = Retry::on_socket(call, on, Out);
    if flags & MSG_DONTWAIT != 0 {
        return Ok((retry, check(attempt(flags))?));
    }
    let count = retry.run(|| match check(attempt(flags | MSG_DONTWAIT)) {
        // TCP Fast Open has begun to connect, and has sent none of the bytes.
        Err(Errno(libc::EINPROGRESS)) if on.flags()? & libc::O_NONBLOCK == 0 => {
            flags &= !libc::MSG_FASTOPEN;
            Err(Errno::AGAIN)
        }
        result => result,
    })?;
    Ok((retry, count))
}

/// Whether a TCP connection has failed. A blocking call that has moved some bytes returns their
/// count and leaves the error for the next call, so we must not make the call that would take it.
fn has_error_to_keep(on: Descriptor) -> bool {
    let failed = libc::POLLERR | libc::POLLHUP;
    on.ready(0) & failed == failed && on.option(SocketOption::Domain) != Ok(libc::AF_UNIX)
}

/// Sends what is left after the first `sent` bytes, and returns how many went in all.
///
/// # Safety
/// The buffers are readable.
#[inline]
unsafe fn send_rest(mut retry: Retry, buffers: &mut Buffers, sent: isize, flags: c_int) -> isize {
    buffers.advance(sent);
    let on = retry.descriptor;
    // The kernel raises SIGPIPE only if the call has sent nothing.
    let rest_flags = flags & !libc::MSG_FASTOPEN | MSG_DONTWAIT | libc::MSG_NOSIGNAL;
    while !buffers.is_finished() && flags & MSG_DONTWAIT == 0 {
        let message = message_of(buffers.window(usize::MAX));
        let sent = retry.run(|| {
            if has_error_to_keep(on) {
                return Ok(0);
            }
            // SAFETY: the caller lends us the buffers.
            check(unsafe { real::sendmsg(on.fd, &message, rest_flags) })
        });
        match sent {
            Ok(count @ 1..) => buffers.advance(count),
            _ => break,
        }
    }
    buffers.done()
}

/// Waits for the first bytes. On TCP, a wait with no room for any gives 0 at its time-out.
#[inline]
fn receive_first(
    retry: &mut Retry,
    has_no_room: impl FnOnce() -> bool,
    attempt: impl FnMut() -> Result<isize>,
) -> Result<isize> {
    let on = retry.descriptor;
    let is_tcp = || on.option(SocketOption::Protocol) == Ok(libc::IPPROTO_TCP);
    match retry.run(attempt) {
        Err(Errno::AGAIN) if retry.is_blocking() && has_no_room() && is_tcp() => Ok(0),
        result => result,
    }
}

/// # Safety
/// The pointers are valid as for `recvfrom`.
unsafe fn receive_from(
    call: Call,
    fd: c_int,
    part: iovec,
    flags: c_int,
    from: *mut sockaddr,
    size: *mut socklen_t,
) -> Result<isize> {
    let on = Descriptor::new(fd);
    // SAFETY: the caller lends us the buffer and the address. The message has no room for control
    // data.
    call.transfer_on(on, || unsafe {
        let attempt = || {
            check(real::recvfrom(fd, part.iov_base, part.iov_len, flags | MSG_DONTWAIT, from, size))
        };
        if flags & AT_ONCE != 0 {
            return attempt();
        }
        let mut retry = Retry::on_socket(call, on, In);
        let count = receive_first(&mut retry, || part.iov_len == 0, attempt)?;
        if flags & MSG_WAITALL == 0 {
            return Ok(count);
        }
        Ok(receive_rest(retry, Buffers::new(&[part]), count, flags, &mut message_of(&[]), 0))
    })
}

/// # Safety
/// The pointers are valid as for `recvmsg`.
pub(super) unsafe fn receive_message(
    call: Call,
    on: Descriptor,
    message: *mut msghdr,
    flags: c_int,
) -> Result<isize> {
    // SAFETY: the caller lends us the message.
    unsafe {
        let attempt = || check(real::recvmsg(on.fd, message, flags | MSG_DONTWAIT));
        if flags & AT_ONCE != 0 || message.is_null() {
            return attempt();
        }
        let room = (*message).msg_controllen;
        let mut retry = Retry::on_socket(call, on, In);
        let count = receive_first(&mut retry, || buffers_of(message).is_none(), attempt)?;
        Ok(match buffers_of(message).filter(|_| flags & MSG_WAITALL != 0) {
            Some(buffers) => receive_rest(retry, buffers, count, flags, &mut *message, room),
            None => count,
        })
    }
}

/// Whether descriptors came with the message. The kernel ends a `MSG_WAITALL` there.
///
/// # Safety
/// `recvmsg` has just filled in the message.
unsafe fn carries_descriptors(message: &msghdr) -> bool {
    // SAFETY: the kernel wrote the control data.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(message);
        while let Some(header) = next.as_ref() {
            if (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
                return true;
            }
            next = libc::CMSG_NXTHDR(message, next);
        }
    }
    false
}

/// Carries on a `MSG_WAITALL` after its first `received` bytes, and returns how many came in all.
/// `message` has `room` bytes for control data, and is left with the last that came.
///
/// # Safety
/// The buffers are writable, and so are `room` bytes of the message's control data.
unsafe fn receive_rest(
    mut retry: Retry,
    mut buffers: Buffers,
    received: isize,
    flags: c_int,
    message: &mut msghdr,
    room: usize,
) -> isize {
    let on = retry.descriptor;
    let whole = buffers.unfinished();
    buffers.advance(received);
    if received == 0
        || buffers.is_finished()
        || on.option(SocketOption::Type) != Ok(libc::SOCK_STREAM)
    {
        return received;
    }
    // SAFETY: the caller lends us the buffers and the room.
    unsafe {
        if flags & libc::MSG_PEEK != 0 {
            return peek_all(retry, whole, received, flags);
        }
        while !buffers.is_finished() && !carries_descriptors(message) {
            let mut next = message_of(buffers.window(usize::MAX));
            (next.msg_control, next.msg_controllen) = (message.msg_control, room);
            let received = retry.run(|| {
                if has_error_to_keep(on) && on.unread() == 0 {
                    return Ok(0);
                }
                check(real::recvmsg(on.fd, &mut next, flags | MSG_DONTWAIT))
            });
            let Ok(count @ 1..) = received else { break };
            buffers.advance(count);
            message.msg_controllen = next.msg_controllen;
            message.msg_flags |= next.msg_flags;
        }
    }
    buffers.done()
}

/// `MSG_PEEK` with `MSG_WAITALL`, which waits on TCP and not on a Unix socket. The socket is ready
/// all along, so this has to pause between tries.
///
/// # Safety
/// The buffers are writable.
unsafe fn peek_all(mut retry: Retry, whole: &[iovec], mut seen: isize, flags: c_int) -> isize {
    let on = retry.descriptor;
    // SAFETY: the caller lends us the buffers.
    unsafe {
        let mut is_last = on.option(SocketOption::Domain) == Ok(libc::AF_UNIX);
        while !is_last && (seen as usize) < length_of(whole) && retry.pause().is_ok() {
            is_last = on.ready(libc::POLLRDHUP) & (libc::POLLRDHUP | libc::POLLHUP) != 0;
            seen = seen.max(real::recvmsg(on.fd, &mut message_of(whole), flags | MSG_DONTWAIT));
        }
    }
    seen
}
