//! From text to addresses, and back. The header's introduction to them is in `sys/address.rs`.

use core::ffi::{CStr, c_char, c_int};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::request::perform_job;
use crate::ptr::{Out, Ptr, Size};
use crate::sched::driver::{Addresses, Operation, System, system};
use crate::sched::fiber::Fiber;
use crate::sched::sys::resolver::Query;
use crate::sched::sys::socket::End;
use crate::sched::sys::{Errno, IoAddress, Result, ToC, XCO_IO_ADDRESS_MAX};

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Listen,
    Connect,
}

fn look_up(mut query: Query, found: Ptr<Addresses>, deadline: u64) -> Result<()> {
    if Fiber::current().is_none() {
        return system().look_up(&query, &found);
    }
    // SAFETY: both outlive the request.
    unsafe {
        let query = Ptr::from_raw(&raw mut query);
        perform_job(Operation::LookUp { query, found }, deadline).map(drop)
    }
}

/// Finds at least one address, or fails.
///
/// # Safety
/// `text` is null or a C string.
pub(super) unsafe fn resolve(
    text: *const c_char,
    purpose: Purpose,
    found: Ptr<Addresses>,
    deadline: u64,
) -> Result<()> {
    // SAFETY: the caller's contract.
    let text =
        unsafe { CStr::from_ptr(text.as_ref().map(|_| text).ok_or(Errno::INVAL)?) }.to_bytes();
    if let Some(path) = text.strip_prefix(b"unix:") {
        return IoAddress::unix(path).map(|address| found.push(address));
    }
    let text = str::from_utf8(text).map_err(|_| Errno::INVAL)?;
    if let Ok(address) = text.parse() {
        found.push(IoAddress::ip(address));
        return Ok(());
    }

    let (host, port) = text.rsplit_once(':').ok_or(Errno::INVAL)?;
    let port = port.parse().ok().filter(|_| !port.starts_with('+')).ok_or(Errno::INVAL)?;
    if host.is_empty() {
        let hosts: [IpAddr; 2] = match purpose {
            Purpose::Listen => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
            Purpose::Connect => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        };
        hosts.into_iter().for_each(|host| found.push(IoAddress::ip(SocketAddr::new(host, port))));
        return Ok(());
    }
    // Only the resolver knows the interface in `[fe80::1%eth0]`.
    let scoped = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let name = match scoped {
        Some(address) if address.contains('%') => address,
        _ if host.contains([':', '[', ']']) => return Err(Errno::INVAL),
        _ => host,
    };
    look_up(Query::new(name.as_bytes(), port)?, found, deadline)
}

/// Writes the address as text, with a NUL, and returns its length. `-ENOSPC` if `size` is too small.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_format_address(
    address: &IoAddress,
    text: *mut c_char,
    size: Size,
) -> c_int {
    let mut buffer = [0; XCO_IO_ADDRESS_MAX];
    let copy = |length: usize, buffer: &[u8]| {
        if length >= size {
            return Err(Errno::NOSPC);
        }
        // SAFETY: the caller has that much room.
        unsafe { buffer.as_ptr().copy_to(text.cast(), length + 1) };
        Ok(length as c_int)
    };
    address.format(&mut buffer[..XCO_IO_ADDRESS_MAX - 1]).and_then(|n| copy(n, &buffer)).to_c()
}

/// The socket's own address: after listening on port 0, this tells which port it got.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_local_address(fd: c_int, out: Out<IoAddress>) -> c_int {
    system().address(fd, End::Local).map(|address| _ = out.write(address)).to_c()
}

/// The address of the socket's peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_peer_address(fd: c_int, out: Out<IoAddress>) -> c_int {
    system().address(fd, End::Peer).map(|address| _ = out.write(address)).to_c()
}
