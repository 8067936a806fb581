//! Sockets
//!
//! Each call that makes a socket returns a descriptor of the library's own, for `xco_io_close`.
//! The TCP sockets that it makes have `TCP_NODELAY`, and its listeners `SO_REUSEADDR`; a connection
//! inherits from its listener. Use `setsockopt` for the rest.

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::{from_ref, null};

use super::address::IoAddress;
use super::calls::{perform, while_peer_is_full};
use super::descriptor::{Class, close, register};
use super::op::{IoOp, XCO_IO_ACCEPT, XCO_IO_CONNECT};
use super::resolve::{Found, Purpose, resolve};
use super::sys::{self, Owned, enable};
use crate::sched::clock::MILLISECOND;
use crate::sched::os::{Errno, Result, ToC, check};
use crate::sched::{Fiber, Sched};

/// Flag: UDP, or a Unix datagram socket.
pub const XCO_IO_DATAGRAM: c_int = 1;
/// Flag: let other listeners with this flag use the port too. Linux spreads connections among them.
pub const XCO_IO_SHARED: c_int = 2;

fn open(address: &IoAddress, flags: c_int) -> Result<(Owned, Class)> {
    let is_stream = flags & XCO_IO_DATAGRAM == 0;
    let kind = if is_stream { libc::SOCK_STREAM } else { libc::SOCK_DGRAM };
    let socket = sys::socket(address.family(), kind)?;
    if !is_stream || address.family() == libc::AF_UNIX {
        return Ok((socket, Class::Socket));
    }
    // Connections inherit it from their listener.
    enable(socket.0, libc::IPPROTO_TCP, libc::TCP_NODELAY, true)?;
    Ok((socket, Class::Tcp))
}

fn listen(address: &IoAddress, flags: c_int) -> Result<c_int> {
    let (socket, class) = open(address, flags)?;
    if class == Class::Tcp {
        enable(socket.0, libc::SOL_SOCKET, libc::SO_REUSEADDR, true)?;
    }
    if flags & XCO_IO_SHARED != 0 {
        enable(socket.0, libc::SOL_SOCKET, libc::SO_REUSEPORT, true)?;
    }
    if address.family() == libc::AF_INET6 {
        enable(socket.0, libc::IPPROTO_IPV6, libc::IPV6_V6ONLY, false)?;
    }
    let (local, length) = address.as_input();
    // SAFETY: the address is that long. The kernel cuts the backlog down to its own limit.
    unsafe {
        check(libc::bind(socket.0, local, length))?;
        if flags & XCO_IO_DATAGRAM == 0 {
            check(libc::listen(socket.0, c_int::MAX))?;
        }
    }
    Ok(register(socket.release(), class))
}

fn connect(address: &IoAddress, flags: c_int, deadline: u64) -> Result<c_int> {
    let attempt = || {
        Fiber::calling_fairly(deadline)?;
        let (socket, class) = open(address, flags)?;
        let fd = register(socket.release(), class);
        let op = IoOp::new(XCO_IO_CONNECT, fd, null(), 0);
        let op = IoOp { address: from_ref(address).cast_mut(), ..op };
        perform(op, deadline).map(|_| fd).inspect_err(|_| _ = close(fd))
    };
    while_peer_is_full(attempt, deadline)
}

/// Tries the addresses of `text` until one works or `is_final` says that no other would.
///
/// # Safety
/// `text` is null or a C string.
unsafe fn try_each(
    text: *const c_char,
    purpose: Purpose,
    deadline: u64,
    attempt: impl Fn(&IoAddress) -> Result<c_int>,
    is_final: impl Fn(Errno) -> bool,
) -> Result<c_int> {
    let mut room = [MaybeUninit::<IoAddress>::uninit(); 8];
    // SAFETY: `room` outlives `found`, and the rest is the caller's contract.
    let found = unsafe {
        let found = Found::new(room.as_mut_ptr().cast(), room.len());
        resolve(text, purpose, &found, deadline)?;
        found
    };
    let mut first_error = None;
    for address in found.as_slice() {
        match attempt(address) {
            Err(error) if !is_final(error) => _ = first_error.get_or_insert(error),
            result => return result,
        }
    }
    Err(first_error.unwrap_or(Errno::INVAL))
}

/// Returns a socket that listens on `address`, or with `XCO_IO_DATAGRAM`, is bound to it. Only the
/// look-up of a name can block. It works outside a fiber too, where that blocks the thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_listen(
    address: *const c_char,
    flags: c_int,
    deadline: u64,
) -> c_int {
    if flags & !(XCO_IO_DATAGRAM | XCO_IO_SHARED) != 0 {
        return Errno::INVAL.to_c();
    }
    if Fiber::calling().is_err_and(|error| error == Errno::CANCELED) {
        return Errno::CANCELED.to_c();
    }
    // Move on only from a family that this host lacks: a port that is taken is to be reported.
    let is_final = |error| !matches!(error, Errno(libc::EAFNOSUPPORT | libc::EADDRNOTAVAIL));
    // SAFETY: the caller's contract.
    unsafe { try_each(address, Purpose::Listen, deadline, |to| listen(to, flags), is_final) }.to_c()
}

/// Returns a socket that is connected to `address`. Up to eight addresses of a name are tried in
/// turn, and if all fail, the first error is returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_connect(
    address: *const c_char,
    flags: c_int,
    deadline: u64,
) -> c_int {
    let connected = Fiber::calling().and_then(|fiber| {
        if flags & !XCO_IO_DATAGRAM != 0 {
            return Err(Errno::INVAL);
        }
        let attempt = |to: &IoAddress| connect(to, flags, deadline);
        let is_final = |error| {
            error == Errno::CANCELED || (error == Errno::TIMEDOUT && fiber.sched.is_past(deadline))
        };
        // SAFETY: the caller's contract.
        unsafe { try_each(address, Purpose::Connect, deadline, attempt, is_final) }
    });
    connected.to_c()
}

/// Returns the next connection, and stores its peer in `peer`, which may be NULL. When descriptors
/// or memory have run out, the connection stays queued, and the error comes after a pause of 10 ms,
/// so that a loop which tries again does not spin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_accept(
    listener: c_int,
    peer: *mut IoAddress,
    deadline: u64,
) -> c_int {
    let op = IoOp { address: peer, ..IoOp::new(XCO_IO_ACCEPT, listener, null(), 0) };
    let result = perform(op, deadline);
    if let Err(Errno(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM)) = result {
        let _ = Fiber::calling().and_then(|fiber| fiber.pause(10 * MILLISECOND, deadline));
    }
    result.to_c() as c_int
}

/// As `shutdown`, with `SHUT_RD`, `SHUT_WR` or `SHUT_RDWR`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_shutdown(fd: c_int, how: c_int) -> c_int {
    // A write that another fiber has begun must reach the kernel first.
    if let Some(sched) = Sched::running().filter(|sched| !sched.is_inherited()) {
        sched.io.flush();
    }
    // SAFETY: no preconditions.
    check(unsafe { libc::shutdown(fd, how) }).to_c()
}
