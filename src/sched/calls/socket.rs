//! Sockets
//!
//! Each call that makes a socket returns a descriptor of the library's own, for `xco_io_close`.
//! The TCP sockets that it makes have `TCP_NODELAY`, and its listeners `SO_REUSEADDR`; a connection
//! inherits from its listener. Use `setsockopt` for the rest.

use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;

use super::address::{Purpose, resolve};
use super::race::{MOST_ADDRESSES, connect_to_any};
use super::request::{Target, perform, while_peer_is_full};
use crate::sched::driver::{Driver, Operation, SocketOptions, System, system};
use crate::sched::fiber::Fiber;
use crate::sched::scheduler::{Sched, close};
use crate::sched::sys::{Errno, IoAddress, MILLISECOND, Result, ToC, keeping_errno};

/// Flag: UDP, or a Unix datagram socket.
pub const XCO_IO_DATAGRAM: c_int = 1;
/// Flag: `SO_REUSEPORT`, so that other listeners with this flag may use the port too. Linux spreads
/// connections among them.
pub const XCO_IO_SHARED: c_int = 2;
/// Flag: a listener on an IPv6 address takes no IPv4, so that another can have `0.0.0.0` on the
/// same port. Of a name's addresses, it takes an IPv6 one. Since 1.1.
pub const XCO_IO_IPV6_ONLY: c_int = 4;
/// Flag: a listener replaces the file of a Unix socket whose server has gone. A live server's
/// socket, or any other kind of file, is still `-EADDRINUSE`. Since 1.1.
pub const XCO_IO_REPLACE: c_int = 8;

fn options(flags: c_int) -> SocketOptions {
    SocketOptions {
        is_datagram: flags & XCO_IO_DATAGRAM != 0,
        is_shared: flags & XCO_IO_SHARED != 0,
        is_ipv6_only: flags & XCO_IO_IPV6_ONLY != 0,
        may_replace: flags & XCO_IO_REPLACE != 0,
    }
}

fn connect(to: &IoAddress, flags: c_int, deadline: u64) -> Result<c_int> {
    let attempt = || {
        Fiber::calling_fairly(deadline)?;
        let fd = system().socket(to, options(flags))?;
        // SAFETY: the address outlives the request.
        let connected = unsafe { Target::new(fd).perform(Operation::Connect { to }, deadline) };
        connected.map(|_| fd).inspect_err(|_| _ = close(fd))
    };
    while_peer_is_full(attempt, deadline)
}

/// Shows `visit` the first few addresses of `text`.
///
/// # Safety
/// `text` is null or a C string.
unsafe fn with_addresses(
    text: *const c_char,
    purpose: Purpose,
    flags: c_int,
    deadline: u64,
    visit: impl FnOnce(&[IoAddress]) -> Result<c_int>,
) -> Result<c_int> {
    let mut room = [MaybeUninit::<IoAddress>::uninit(); MOST_ADDRESSES];
    let start = room.as_mut_ptr().cast();
    keeping_errno(|| {
        // SAFETY: the caller's contract, and `resolve` has written as many as it says.
        let addresses = unsafe {
            let count = resolve(text, purpose, options(flags), (start, MOST_ADDRESSES), deadline)?;
            core::slice::from_raw_parts(start, count)
        };
        visit(addresses)
    })
}

/// Tries the addresses until one works or `is_final` says that no other would.
fn try_each(
    addresses: &[IoAddress],
    attempt: impl Fn(&IoAddress) -> Result<c_int>,
    is_final: impl Fn(Errno) -> bool,
) -> Result<c_int> {
    let mut first_error = None;
    for address in addresses {
        match attempt(address) {
            Err(error) if !is_final(error) => _ = first_error.get_or_insert(error),
            result => return result,
        }
    }
    Err(first_error.unwrap_or(Errno::INVAL))
}

/// Stores in `out` up to `capacity` of the addresses that `xco_io_connect` would try, in its
/// order, and returns how many. It returns at its deadline even if the resolver does not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_resolve(
    address: *const c_char,
    flags: c_int,
    out: *mut IoAddress,
    capacity: c_int,
    deadline: u64,
) -> c_int {
    let count = || {
        Fiber::calling()?;
        if flags & !XCO_IO_DATAGRAM != 0 || capacity <= 0 || out.is_null() {
            return Err(Errno::INVAL);
        }
        let room = (out, capacity as usize);
        // SAFETY: the caller's contract.
        let count = unsafe { resolve(address, Purpose::Connect, options(flags), room, deadline) }?;
        Ok(count as c_int)
    };
    keeping_errno(count).to_c()
}

/// Returns a socket that listens on `address`, or with `XCO_IO_DATAGRAM`, is bound to it. Of a
/// name that has both families it takes IPv4. Only the look-up of a name or a service can block. It
/// works outside a fiber too, where that blocks the thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_listen(
    address: *const c_char,
    flags: c_int,
    deadline: u64,
) -> c_int {
    if flags & !(XCO_IO_DATAGRAM | XCO_IO_SHARED | XCO_IO_IPV6_ONLY | XCO_IO_REPLACE) != 0 {
        return Errno::INVAL.to_c();
    }
    if let Some(error) = Fiber::current().and_then(|fiber| fiber.refusal()) {
        return error.to_c();
    }
    // Move on only from a family that this host lacks: a port that is taken is to be reported.
    let is_final = |error| !matches!(error, Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL);
    let listen = |local: &IoAddress| system().listen(local, options(flags));
    let visit = |all: &[IoAddress]| try_each(all, listen, is_final);
    // SAFETY: the caller's contract.
    unsafe { with_addresses(address, Purpose::Listen, flags, deadline, visit) }.to_c()
}

/// Returns a socket that is connected to `address`. It tries up to eight addresses of a name, IPv4
/// and IPv6 by turns. The next starts when the last has failed or has had 250 ms, and the first to
/// connect wins. If all fail, it returns the error of the first. A datagram socket prefers IPv4.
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
            let deadline = deadline.min(fiber.pushed_deadline());
            error == Errno::CANCELED
                || (error == Errno::TIMEDOUT && fiber.executor.is_past(deadline))
        };
        let visit = |all: &[IoAddress]| match all {
            [_, _, ..] if flags & XCO_IO_DATAGRAM == 0 => connect_to_any(all, deadline),
            _ => try_each(all, attempt, is_final),
        };
        // SAFETY: the caller's contract.
        unsafe { with_addresses(address, Purpose::Connect, flags, deadline, visit) }
    });
    connected.to_c()
}

/// Returns the next connection, and stores its peer in `peer`, which may be NULL. When descriptors
/// or memory have run out, the connection stays queued, and the error comes after a pause of 10 ms,
/// so that a loop which tries again does not spin. A connection that failed while queued is skipped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_accept(
    listener: c_int,
    peer: *mut IoAddress,
    deadline: u64,
) -> c_int {
    let result = perform!(Target::new(listener), Operation::Accept { peer }, deadline);
    if let Err(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) = result {
        let _ = Fiber::calling().and_then(|fiber| fiber.pause(10 * MILLISECOND, deadline));
    }
    result.to_c() as c_int
}

/// As `shutdown`, with `SHUT_RD`, `SHUT_WR` or `SHUT_RDWR`. It also works on a listener and on a
/// datagram socket. Once the input is shut down, a call on any thread that would wait for it ends:
/// a read gives 0, and an accept `-EINVAL`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_shutdown(fd: c_int, how: c_int) -> c_int {
    // A write that another fiber has begun must reach the kernel first.
    if let Some(sched) = Sched::running().filter(|sched| !sched.reactor.is_inherited()) {
        sched.reactor.driver.flush();
    }
    system().shutdown(fd, how).to_c()
}
