//! From text to addresses, and back. The header's introduction to them is in `sys/address.rs`.

use core::ffi::{CStr, c_char, c_int};
use core::net::{Ipv4Addr, Ipv6Addr};

use super::request::perform_job;
use super::spelling::{Host, Port, Spelling, parse};
use crate::ptr::{Out, Ptr, Size};
use crate::sched::driver::{Addresses, Operation, Order, SocketOptions, System, system};
use crate::sched::fiber::Fiber;
use crate::sched::sys::resolver::{Query, Subject};
use crate::sched::sys::socket::End;
use crate::sched::sys::{Errno, IoAddress, Result, ToC, XCO_IO_ADDRESS_MAX};

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Listen,
    Connect,
}

fn look_up(name: &str, subject: Subject, found: Ptr<Addresses>, deadline: u64) -> Result<()> {
    let mut query = Query::new(name.as_bytes(), subject)?;
    if Fiber::current().is_none() {
        return system().look_up(&query, &found);
    }
    // SAFETY: both outlive the request.
    unsafe {
        let query = Ptr::from_raw(&raw mut query);
        perform_job(Operation::LookUp { query, found }, deadline).map(drop)
    }
}

fn port_of_service(name: &str, is_datagram: bool, deadline: u64) -> Result<u16> {
    let mut address = IoAddress::empty();
    // SAFETY: there is room for one, and both outlive the look-up.
    unsafe {
        let mut found = Addresses::new(&raw mut address, 1, Order::Ipv4First);
        look_up(name, Subject::Service { is_datagram }, Ptr::from_raw(&raw mut found), deadline)?;
    }
    address.as_ip().map(|address| address.port()).ok_or(Errno::INVAL)
}

/// Stores the addresses of `text` in the order to try them. Returns how many: at least one.
///
/// # Safety
/// `text` is null or a C string, and `out` has room for `capacity` addresses, which is not 0.
pub(super) unsafe fn resolve(
    text: *const c_char,
    purpose: Purpose,
    options: SocketOptions,
    (out, capacity): (*mut IoAddress, usize),
    deadline: u64,
) -> Result<usize> {
    if text.is_null() {
        return Err(Errno::INVAL);
    }
    // SAFETY: the caller's contract.
    let spelling = parse(unsafe { CStr::from_ptr(text) }.to_bytes())?;
    let order = match (purpose, &spelling) {
        (Purpose::Listen, _) if options.is_ipv6_only => Order::Ipv6IfAny,
        // A listener on every IPv6 interface serves IPv4 as well.
        (Purpose::Listen, Spelling::Internet(Host::Any, _)) => Order::Alternating,
        (Purpose::Connect, _) if !options.is_datagram => Order::Alternating,
        _ => Order::Ipv4First,
    };
    // SAFETY: the caller's contract.
    let mut storage = unsafe { Addresses::new(out, capacity, order) };
    // SAFETY: it outlives the look-up.
    let found = unsafe { Ptr::from_raw(&raw mut storage) };

    let (host, port) = match spelling {
        Spelling::Unix(path) => return IoAddress::unix(path).map(|it| found.push(it)).and(Ok(1)),
        Spelling::Internet(host, Port::Number(port)) => (host, port),
        Spelling::Internet(host, Port::Service(name)) => {
            (host, port_of_service(name, options.is_datagram, deadline)?)
        }
    };
    match (host, purpose) {
        (Host::Name(name), _) => look_up(name, Subject::Host { port }, found, deadline)?,
        (Host::Number(mut address), _) => {
            address.set_port(port);
            found.push(IoAddress::ip(address));
        }
        (Host::Any, Purpose::Listen) => {
            let both = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
            found.arrange(both.into_iter())?;
        }
        (Host::Any, Purpose::Connect) => {
            let both = [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
            found.arrange(both.into_iter())?;
        }
    }
    Ok(found.as_slice().len())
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
