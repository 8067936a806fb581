//! Reading, writing, sending and receiving.

use core::ffi::{c_int, c_uint, c_void};

use libc::{MSG_DONTWAIT, iovec, mmsghdr, msghdr, sockaddr, socklen_t, timespec};

use super::sockets::{address_bytes, store_address};
use crate::sim::define::fail_if;
use crate::sim::transfer::{Blocking, Parts, one_part};
use crate::sim::{Access, Errno, Process, Result};

diverted! {
    fn read(fd: c_int, buffer: *mut c_void, length: usize) -> isize {
        on fd |process| process.read_parts(fd, Parts::new(&one_part(buffer, length))?)
    }
    fn readv(fd: c_int, parts: *const iovec, count: c_int) -> isize {
        on fd |process| process.read_vector(fd, parts, count)
    }
    fn write(fd: c_int, buffer: *const c_void, length: usize) -> isize {
        on fd |process| process.write_parts(fd, Parts::new(&one_part(buffer, length))?)
    }
    fn writev(fd: c_int, parts: *const iovec, count: c_int) -> isize {
        on fd |process| process.write_vector(fd, parts, count)
    }
    fn recv(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize {
        |process| Ok(receive(process, fd, Parts::new(&one_part(buffer, length))?, flags, |_| {})?.0)
    }
    fn recvfrom(
        fd: c_int, buffer: *mut c_void, length: usize, flags: c_int,
        from: *mut sockaddr, size: *mut socklen_t,
    ) -> isize {
        |process| {
            let tell = |address: &[u8]| store_address(address, from, size);
            Ok(receive(process, fd, Parts::new(&one_part(buffer, length))?, flags, tell)?.0)
        }
    }
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize {
        |process| receive_message(process, fd, message, flags)
    }
    fn send(fd: c_int, buffer: *const c_void, length: usize, flags: c_int) -> isize {
        |process| send_parts(process, fd, Parts::new(&one_part(buffer, length))?, None, flags)
    }
    fn sendto(
        fd: c_int, buffer: *const c_void, length: usize, flags: c_int,
        to: *const sockaddr, size: socklen_t,
    ) -> isize {
        |process| {
            let to = address_bytes(to, size);
            send_parts(process, fd, Parts::new(&one_part(buffer, length))?, to, flags)
        }
    }
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize {
        |process| send_message(process, fd, message, flags)
    }
    fn sendmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int {
        |process| {
            each_message(messages, count, |_, message| send_message(process, fd, message, flags))
        }
    }
    fn recvmmsg(
        fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int, timeout: *mut timespec,
    ) -> c_int {
        |process| {
            let deadline = process.deadline(super::time::limit_of(timeout)?);
            process.with_socket(fd, |socket| socket.take_error().map_or(Ok(()), Err))?;
            each_message(messages, count, |index, message| {
                // As in the kernel, the time is looked at only between messages.
                fail_if(index > 0 && process.host.monotonic() >= deadline, libc::EAGAIN)?;
                let has_enough = index > 0 && flags & libc::MSG_WAITFORONE != 0;
                let hurry = if has_enough { MSG_DONTWAIT } else { 0 };
                receive_message(process, fd, message, flags | hurry)
            })
        }
    }
}

fn begin(process: &'static Process, fd: c_int, access: Access, flags: c_int) -> Result<Blocking> {
    process.check_alive()?;
    process.descriptors.get(fd)?.as_socket()?;
    if flags & libc::MSG_OOB != 0 {
        return Err(process.refuse("MSG_OOB"));
    }
    let mut call =
        Blocking::begin(process, if access == Access::Read { "recv" } else { "send" }, fd, access)?;
    call.may_wait &= flags & MSG_DONTWAIT == 0;
    Ok(call)
}

/// Returns the result of `recv`, and whether a datagram was cut. `tell` gets the sender's address.
fn receive(
    process: &'static Process,
    fd: c_int,
    parts: Parts,
    flags: c_int,
    mut tell: impl FnMut(&[u8]),
) -> Result<(usize, bool)> {
    fail_if(flags & libc::MSG_ERRQUEUE != 0, libc::EAGAIN)?;
    let (is_peek, mut done) = (flags & libc::MSG_PEEK != 0, 0);
    let call = begin(process, fd, Access::Read, flags)?;
    let result = call.retry(|file| {
        let options = file.1.as_socket()?.options();
        loop {
            // Once some bytes have come, TCP leaves an error for the next call.
            let has_failed = || file.1.ready() & libc::POLLERR != 0 && file.1.unread() == Ok(0);
            if done > 0 && options.is_tcp() && has_failed() {
                return Ok((done, false));
            }
            let start = if is_peek { 0 } else { done };
            let read = |into: &mut [u8]| call.try_read(file, into, Some(flags));
            let got = match options.is_tcp() {
                // TCP takes that as the wish to skip the bytes.
                true if flags & libc::MSG_TRUNC != 0 => read(&mut vec![0; parts.length - start]),
                _ => parts.scatter(start, read),
            };
            let got = match got {
                Err(Errno::AGAIN) if options.is_tcp() && parts.length == 0 && call.may_wait => {
                    return Ok((0, false));
                }
                got => got?,
            };
            let (bytes, length) = got.from.map_or(([0; _], 0), |from| from.encode(options.family));
            tell(&bytes[..length]);
            done = start + got.count;
            let wants_more = flags & libc::MSG_WAITALL != 0 && options.kind == libc::SOCK_STREAM;
            if !wants_more || got.count == 0 || done == parts.length {
                let shown = if flags & libc::MSG_TRUNC != 0 { start + got.length } else { done };
                return Ok((shown, got.length > got.count));
            } else if is_peek {
                return fail_if(file.1.ready() & libc::POLLRDHUP == 0, libc::EAGAIN)
                    .map(|()| (done, false));
            }
        }
    });
    result.or_else(|error| if done > 0 { Ok((done, false)) } else { Err(error) })
}

fn send_parts(
    process: &'static Process,
    fd: c_int,
    parts: Parts,
    to: Option<&[u8]>,
    flags: c_int,
) -> Result<usize> {
    begin(process, fd, Access::Write, flags)?.write(parts, to, flags)
}

/// # Safety
/// As for `recvmsg`.
unsafe fn receive_message(
    process: &'static Process,
    fd: c_int,
    message: *mut msghdr,
    flags: c_int,
) -> Result<usize> {
    // SAFETY: the caller's contract.
    unsafe {
        let message = message.as_mut().ok_or(Errno(libc::EFAULT))?;
        let parts = Parts::from_c(message.msg_iov, message.msg_iovlen as _)?;
        let tell =
            |from: &[u8]| store_address(from, message.msg_name.cast(), &mut message.msg_namelen);
        let (count, was_cut) = receive(process, fd, parts, flags, tell)?;
        (message.msg_controllen, message.msg_flags) =
            (0, if was_cut { libc::MSG_TRUNC } else { 0 });
        Ok(count)
    }
}

/// # Safety
/// As for `sendmsg`.
unsafe fn send_message(
    process: &'static Process,
    fd: c_int,
    message: *const msghdr,
    flags: c_int,
) -> Result<usize> {
    // SAFETY: the caller's contract.
    unsafe {
        let message = message.as_ref().ok_or(Errno(libc::EFAULT))?;
        if message.msg_controllen > 0 {
            return Err(process.refuse("sendmsg with control data"));
        }
        let to = address_bytes(message.msg_name.cast(), message.msg_namelen);
        send_parts(process, fd, Parts::from_c(message.msg_iov, message.msg_iovlen as _)?, to, flags)
    }
}

/// Returns how many messages went through. An error counts only if it is the first one's.
///
/// # Safety
/// There are that many messages.
unsafe fn each_message(
    messages: *mut mmsghdr,
    count: c_uint,
    mut transfer: impl FnMut(c_int, *mut msghdr) -> Result<usize>,
) -> Result<c_int> {
    let count = count.min(libc::UIO_MAXIOV as c_uint) as c_int;
    for index in 0..count {
        // SAFETY: the caller's contract.
        let message =
            unsafe { messages.add(index as usize).as_mut() }.ok_or(Errno(libc::EFAULT))?;
        match transfer(index, &mut message.msg_hdr) {
            Ok(length) => message.msg_len = length as c_uint,
            Err(error) => return if index == 0 { Err(error) } else { Ok(index) },
        }
    }
    Ok(count)
}
