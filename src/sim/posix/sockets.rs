//! Making sockets, and connecting them.

use core::ffi::{c_int, c_void};
use std::rc::Rc;

use libc::{SOCK_CLOEXEC, SOCK_NONBLOCK, SOL_SOCKET, sockaddr, socklen_t};

use crate::hook::interrupted::RESET;
use crate::sim::define::{fail_if, readable, store};
use crate::sim::net::{self, Address, Socket};
use crate::sim::transfer::{Blocking, as_number};
use crate::sim::{Access, Errno, File, Process, Result};

const FLAGS: c_int = SOCK_NONBLOCK | SOCK_CLOEXEC;

simulated! {
    fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
        |process| process.install(net::socket(process, family, kind & !FLAGS, protocol)?, kind)
    }
    fn socketpair(family: c_int, kind: c_int, protocol: c_int, ends: *mut [c_int; 2]) -> c_int {
        |process| {
            let pair = net::socket_pair(process, family, kind & !FLAGS, protocol)?;
            store(ends, process.install_pair(pair, kind)?)
        }
    }
    fn bind(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
        |process| process.bind(fd, address_bytes(address, size).ok_or(Errno::INVAL)?)
    }
    fn listen(fd: c_int, backlog: c_int) -> c_int {
        |process| process.with_socket(fd, |socket| socket.listen(backlog))
    }
    fn shutdown(fd: c_int, how: c_int) -> c_int {
        |process| process.shutdown(fd, how)
    }
    fn getsockname(fd: c_int, out: *mut sockaddr, size: *mut socklen_t) -> c_int {
        |process| process.address_of(fd, false, |bytes| store_address(bytes, out, size))
    }
    fn getpeername(fd: c_int, out: *mut sockaddr, size: *mut socklen_t) -> c_int {
        |process| process.address_of(fd, true, |bytes| store_address(bytes, out, size))
    }
    fn setsockopt(
        fd: c_int, level: c_int, name: c_int, value: *const c_void, size: socklen_t,
    ) -> c_int {
        |process| {
            let bytes = readable(value.cast(), size as usize)?;
            process.with_socket(fd, |socket| socket.options().set(level, name, bytes))
        }
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn getsockopt(
            fd: c_int, level: c_int, name: c_int, out: *mut c_void, size: *mut socklen_t,
        ) -> c_int {
            |process| {
                fail_if(out.is_null() || size.is_null(), libc::EFAULT)?;
                let mut bytes = process.with_socket(fd, |socket| option(socket, level, name))?;
                let is_error = (level, name) == (libc::SOL_SOCKET, libc::SO_ERROR);
                if is_error && bytes.iter().all(|&byte| byte == 0) && process.is_marked(fd) {
                    bytes = RESET.0.to_ne_bytes().into();
                }
                *size = (*size).min(bytes.len() as socklen_t);
                out.cast::<u8>().copy_from(bytes.as_ptr(), *size as usize);
                Ok(())
            }
        }
        fn connect(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
            |process| {
                connect_and_wait(process, fd, address_bytes(address, size).ok_or(Errno::INVAL)?)
            }
        }
        fn accept(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t) -> c_int {
            |process| accept_one(process, fd, 0, |bytes| store_address(bytes, peer, size))
        }
        fn accept4(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t, flags: c_int) -> c_int {
            |process| accept_one(process, fd, flags, |bytes| store_address(bytes, peer, size))
        }
    }
}

/// # Safety
/// `address` is null, or has `size` bytes that outlast the result.
pub(super) unsafe fn address_bytes<'a>(
    address: *const sockaddr,
    size: socklen_t,
) -> Option<&'a [u8]> {
    // SAFETY: the caller's contract.
    unsafe { readable(address.cast(), size as usize) }.ok().filter(|bytes| !bytes.is_empty())
}

/// Stores as much of the address as fits, and its whole length.
///
/// # Safety
/// One of the pointers is null, or `out` has room for `*size` bytes.
pub(super) unsafe fn store_address(bytes: &[u8], out: *mut sockaddr, size: *mut socklen_t) {
    if !out.is_null() && !size.is_null() {
        // SAFETY: the caller's contract.
        unsafe {
            out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len().min(*size as usize));
            *size = bytes.len() as socklen_t;
        }
    }
}

fn option(socket: &dyn Socket, level: c_int, name: c_int) -> Result<Vec<u8>> {
    let number: c_int = match (level, name) {
        (SOL_SOCKET, libc::SO_ERROR) => socket.take_error().map_or(0, |error| error.0),
        (SOL_SOCKET, libc::SO_ACCEPTCONN) => socket.is_listening().into(),
        _ => return socket.options().get(level, name),
    };
    Ok(number.to_ne_bytes().into())
}

fn accept_one(
    process: &'static Process,
    fd: c_int,
    flags: c_int,
    tell: impl Fn(&[u8]),
) -> Result<c_int> {
    fail_if(flags & !FLAGS != 0, libc::EINVAL)?;
    let call = Blocking::begin(process, "accept", fd, Access::Read)?;
    call.retry(|file| process.try_accept(file, flags, &tell))
}

fn connect_and_wait(process: &'static Process, fd: c_int, to: &[u8]) -> Result<()> {
    // What the first try said, which is also the result if the time is up before there is another.
    let mut pending = None;
    let call = Blocking::begin(process, "connect", fd, Access::Write)?;
    let result = call.retry(|file| match process.try_connect(file, to) {
        Err(error @ Errno(libc::EINPROGRESS | libc::EALREADY)) => {
            pending.get_or_insert(error);
            // Within one host the answer is there already.
            let is_answered = call.may_wait && file.1.ready() != 0;
            if is_answered { process.try_connect(file, to) } else { Err(Errno::AGAIN) }
        }
        result => result,
    });
    result.map_err(|error| pending.filter(|_| error == Errno::AGAIN).unwrap_or(error))
}

/// The calls that xco's own I/O makes too.
impl Process {
    pub(in crate::sim) fn with_socket<T>(
        &self,
        fd: c_int,
        action: impl FnOnce(&dyn Socket) -> Result<T>,
    ) -> Result<T> {
        self.check_alive()?;
        let file: Rc<dyn File> = self.descriptors.get(fd)?;
        action(file.as_socket()?)
    }

    pub(in crate::sim) fn bind(&self, fd: c_int, address: &[u8]) -> Result<()> {
        self.with_socket(fd, |socket| {
            let address = Address::decode(address, socket.options().family)?;
            let result = socket.bind(&address);
            let shown = if result.is_ok() { socket.local_address() } else { address };
            let numbers = [fd.into(), as_number(&result, |()| 0), 0];
            self.host.note_text("bind({}, {s}) = {r}", shown.to_string().as_bytes(), numbers);
            result
        })
    }

    pub(in crate::sim) fn shutdown(&self, fd: c_int, how: c_int) -> Result<()> {
        self.with_socket(fd, |socket| {
            fail_if(!(libc::SHUT_RD..=libc::SHUT_RDWR).contains(&how), libc::EINVAL)?;
            self.host.note("shutdown({}, {})", [fd.into(), how.into(), 0]);
            socket.shutdown(how != libc::SHUT_WR, how != libc::SHUT_RD)
        })
    }

    /// Passes the bytes of the socket's own address, or its peer's, to `take`.
    pub(in crate::sim) fn address_of<T>(
        &self,
        fd: c_int,
        is_peer: bool,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.with_socket(fd, |socket| {
            let address = if is_peer { socket.peer_address()? } else { socket.local_address() };
            let (bytes, length) = address.encode(socket.options().family);
            Ok(take(&bytes[..length]))
        })
    }
}
