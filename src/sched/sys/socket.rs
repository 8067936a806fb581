//! Setting up sockets.

use core::ffi::{c_int, c_void};
use core::mem::zeroed;

use super::io::{count, part};
use super::{IoAddress, Result, c, check, plain};

pub(crate) fn set_option(fd: c_int, level: c_int, option: c_int, on: bool) -> Result<()> {
    let value = c_int::from(on);
    let size = size_of_val(&value) as _;
    // SAFETY: the value is readable.
    check(unsafe { c::setsockopt(fd, level, option, (&raw const value).cast(), size) }).map(drop)
}

pub(crate) fn option(fd: c_int, level: c_int, option: c_int) -> Result<c_int> {
    let (mut value, mut size) = (0, size_of::<c_int>() as _);
    // SAFETY: both are writable.
    check(unsafe { c::getsockopt(fd, level, option, (&raw mut value).cast(), &mut size) })?;
    Ok(value)
}

pub(crate) fn is_listening(fd: c_int) -> Result<bool> {
    Ok(option(fd, c::SOL_SOCKET, c::SO_ACCEPTCONN)? != 0)
}

/// The family comes first, because macOS ignores the level of an option on a Unix socket, and there
/// `LOCAL_PEERPID` has the number of `TCP_MAXSEG`.
pub(crate) fn is_tcp(fd: c_int) -> bool {
    address(fd, End::Local).is_ok_and(|local| local.as_ip().is_some())
        && option(fd, c::IPPROTO_TCP, c::TCP_MAXSEG).is_ok()
}

/// `recvfrom` without waiting. It also returns whether the datagram was longer than the buffer.
///
/// # Safety
/// As for that call, and `from` is null or writable.
pub(crate) unsafe fn receive_datagram(
    fd: c_int,
    buffer: *mut c_void,
    length: usize,
    from: *mut IoAddress,
) -> Result<(usize, bool)> {
    let mut part = part(buffer, length);
    // SAFETY: the caller's contract, and all zeros is a valid `msghdr`.
    unsafe {
        let (name, name_length) = IoAddress::as_output(from);
        let mut message: c::msghdr = zeroed();
        (message.msg_iov, message.msg_iovlen) = (&mut part, 1);
        message.msg_name = name.cast();
        message.msg_namelen = name_length.as_ref().map_or(0, |room| *room);
        let received = count(c::recvmsg(fd, &mut message, c::MSG_DONTWAIT));
        if let Some(name_length) = name_length.as_mut() {
            *name_length = if received.is_ok() { message.msg_namelen } else { 0 };
        }
        Ok((received?, message.msg_flags & c::MSG_TRUNC != 0))
    }
}

type TakesAddress = unsafe extern "C" fn(c_int, *const c::sockaddr, c::socklen_t) -> c_int;

fn with_address(call: TakesAddress, fd: c_int, address: &IoAddress) -> Result<()> {
    let (address, length) = address.as_input();
    // SAFETY: the kernel reads no more than a `sockaddr_storage`, and refuses a longer length.
    check(unsafe { call(fd, address, length) }).map(drop)
}

pub(crate) fn bind(fd: c_int, address: &IoAddress) -> Result<()> {
    with_address(c::bind, fd, address)
}

pub(crate) fn connect(fd: c_int, address: &IoAddress) -> Result<()> {
    with_address(c::connect, fd, address)
}

/// The kernel cuts the backlog down to its own limit.
pub(crate) fn listen(fd: c_int) -> Result<()> {
    plain::listen(fd, c_int::MAX).map(drop)
}

pub(crate) fn shutdown(fd: c_int, how: c_int) -> Result<()> {
    plain::shutdown(fd, how).map(drop)
}

/// One end of a connection.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Local,
    Peer,
}

pub(crate) fn address(fd: c_int, end: End) -> Result<IoAddress> {
    let mut result = IoAddress::empty();
    // SAFETY: the address is writable.
    check(unsafe {
        let (address, length) = IoAddress::as_output(&mut result);
        match end {
            End::Local => c::getsockname(fd, address, length),
            End::Peer => c::getpeername(fd, address, length),
        }
    })?;
    Ok(result)
}
