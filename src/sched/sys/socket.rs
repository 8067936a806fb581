//! Setting up sockets.

use core::ffi::c_int;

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
