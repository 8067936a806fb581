//! The system call behind each kind of request.

use core::ffi::c_int;
use core::ptr::null_mut;

use super::address::IoAddress;
use super::calls::{XCO_READABLE, XCO_WRITABLE};
use super::descriptor::Class;
use super::op::*;
use super::request::Request;
use super::sys::{self, without_sigpipe};
use crate::ptr::Ptr;
use crate::sched::os::fork::PROCESS;
use crate::sched::os::{Errno, Result, check};

const SEND_FLAGS: c_int = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

/// `None` if it would block.
pub(super) type Attempt = Option<Result<usize>>;

pub(super) fn to_poll(events: c_int) -> i16 {
    let bit = |event, bit| if events & event != 0 { bit } else { 0 };
    bit(XCO_READABLE, libc::POLLIN) | bit(XCO_WRITABLE, libc::POLLOUT)
}

/// Hang-up and error count as ready in both directions.
pub(super) fn from_poll(bits: i16) -> c_int {
    let event =
        |bit, event| if bits & (bit | libc::POLLHUP | libc::POLLERR) != 0 { event } else { 0 };
    event(libc::POLLIN, XCO_READABLE) | event(libc::POLLOUT, XCO_WRITABLE)
}

fn poll(fd: c_int, events: c_int) -> Result<isize> {
    if events == 0 || events & !(XCO_READABLE | XCO_WRITABLE) != 0 {
        return Err(Errno::INVAL);
    }
    let mut entry = libc::pollfd { fd, events: to_poll(events), revents: 0 };
    // SAFETY: there is one entry.
    check(unsafe { libc::poll(&mut entry, 1, 0) })?;
    match from_poll(entry.revents) & events {
        _ if fd < 0 || entry.revents & libc::POLLNVAL != 0 => Err(Errno::BADF),
        0 => Err(Errno::AGAIN),
        ready => Ok(ready as isize),
    }
}

/// Makes a descriptor of the program's non-blocking for one call. The flag may be shared with other
/// processes, so it is put back; the lock keeps our own threads from doing that to each other.
#[cold]
fn briefly_nonblocking(fd: c_int, call: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let _locked = PROCESS.lock();
    let flags = sys::fcntl(fd, libc::F_GETFL, 0)?;
    if flags & libc::O_NONBLOCK != 0 {
        return call();
    }
    sys::fcntl(fd, libc::F_SETFL, flags | libc::O_NONBLOCK)?;
    let result = call();
    let _ = sys::fcntl(fd, libc::F_SETFL, flags);
    result
}

impl Ptr<Request> {
    /// Tries the request without blocking.
    #[inline]
    pub(super) fn attempt(self) -> Attempt {
        let (kind, descriptor) = (self.op().kind(), self.descriptor);
        let may_block = match kind {
            _ if descriptor.is_ours() => false,
            XCO_IO_ACCEPT | XCO_IO_CONNECT => true,
            _ => descriptor.class == Class::Stream,
        };
        let result = if may_block {
            briefly_nonblocking(descriptor.fd, || self.transfer())
        } else {
            self.transfer()
        };
        match result {
            Err(Errno(libc::EINPROGRESS | libc::EALREADY)) if kind == XCO_IO_CONNECT => None,
            Err(Errno::AGAIN) if self.can_be_polled() => None,
            result => Some(result),
        }
    }

    /// Whether an event will tell when to try again. None does when a Unix address has no room.
    fn can_be_polled(self) -> bool {
        let op = self.op();
        // SAFETY: whoever made an op of this kind lent us the address.
        let family = || unsafe { op.address.as_ref() }.map(IoAddress::family);
        match op.kind() {
            XCO_IO_CONNECT => false,
            XCO_IO_SENDTO => family() != Some(libc::AF_UNIX),
            _ => true,
        }
    }

    /// Makes the system call, which blocks if the descriptor does.
    #[inline]
    pub(super) fn transfer(self) -> Result<usize> {
        loop {
            // SAFETY: whoever made the op lent us what it points to, until it is resolved.
            match unsafe { self.call() } {
                Err(Errno::INTR) => {}
                Err(Errno(libc::ECONNABORTED)) if self.op().kind() == XCO_IO_ACCEPT => {}
                result => return result.map(|count| count as usize),
            }
        }
    }

    #[inline]
    unsafe fn call(self) -> Result<isize> {
        let op = self.op();
        let IoOp { fd, buffer, length, address, .. } = *op;
        let is_socket = self.descriptor.is_socket();
        let offset = || op.offset.try_into().map_err(|_| Errno::INVAL);
        let parts = || c_int::try_from(length).map_err(|_| Errno::INVAL);
        let guarded = |write: &dyn Fn() -> isize| match self.descriptor.class {
            Class::File => check(write()),
            _ => without_sigpipe(fd, || check(write())),
        };

        // SAFETY: the caller's contract.
        unsafe {
            match op.kind() {
                // For no bytes `recv` would wait, where `read` returns at once.
                XCO_IO_READ if is_socket && length > 0 => {
                    check(libc::recv(fd, buffer, length, libc::MSG_DONTWAIT))
                }
                XCO_IO_READ => check(libc::read(fd, buffer, length)),
                XCO_IO_WRITE if is_socket => check(libc::send(fd, buffer, length, SEND_FLAGS)),
                XCO_IO_WRITE => guarded(&|| libc::write(fd, buffer, length)),
                XCO_IO_WRITEV if is_socket => {
                    let mut message: libc::msghdr = core::mem::zeroed();
                    (message.msg_iov, message.msg_iovlen) = (buffer.cast(), parts()? as _);
                    check(libc::sendmsg(fd, &message, SEND_FLAGS))
                }
                XCO_IO_WRITEV => {
                    parts().and_then(|n| guarded(&|| libc::writev(fd, buffer.cast(), n)))
                }
                XCO_IO_RECVFROM => {
                    let (from, size) = IoAddress::as_output(address);
                    check(libc::recvfrom(fd, buffer, length, libc::MSG_DONTWAIT, from, size))
                }
                XCO_IO_SENDTO => {
                    let (to, size) = address.as_ref().map_or((null_mut(), 0), IoAddress::as_input);
                    check(libc::sendto(fd, buffer, length, SEND_FLAGS, to, size))
                }
                XCO_IO_ACCEPT => {
                    let (peer, size) = IoAddress::as_output(address);
                    sys::accept(fd, peer, size).map(|fd| fd as isize)
                }
                XCO_IO_CONNECT => connect(fd, address.as_ref().ok_or(Errno::INVAL)?),
                XCO_IO_WAIT => poll(fd, op.events),
                XCO_IO_PREAD => check(libc::pread(fd, buffer, length, offset()?)),
                XCO_IO_PWRITE => check(libc::pwrite(fd, buffer, length, offset()?)),
                _ => check(libc::fsync(fd) as isize),
            }
        }
    }

    /// Reads from a file, if that needs no disk.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    pub(super) fn read_cached(self) -> Option<usize> {
        let op = self.op();
        let offset = match op.kind() {
            XCO_IO_READ => -1,
            XCO_IO_PREAD => op.offset.try_into().ok()?,
            _ => return None,
        };
        // A direct read waits for the device in spite of `RWF_NOWAIT`.
        sys::fcntl(op.fd, libc::F_GETFL, 0).ok().filter(|flags| flags & libc::O_DIRECT == 0)?;
        let part = libc::iovec { iov_base: op.buffer, iov_len: op.length };
        // SAFETY: whoever made the op lent us the buffer.
        let count = unsafe { libc::preadv2(op.fd, &part, 1, offset, libc::RWF_NOWAIT) };
        // A short `pread` can be done again. A short `read` has moved on, so it stands.
        usize::try_from(count).ok().filter(|&count| count == op.length || (offset < 0 && count > 0))
    }

    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    pub(super) fn read_cached(self) -> Option<usize> {
        None
    }
}

/// Starts connecting, or says how far that has got.
fn connect(fd: c_int, address: &IoAddress) -> Result<isize> {
    Errno::unless_zero(sys::option(fd, libc::SOL_SOCKET, libc::SO_ERROR)?)?;
    let (to, size) = address.as_input();
    // SAFETY: the address is that long.
    match check(unsafe { libc::connect(fd, to, size) }) {
        Ok(_) | Err(Errno(libc::EISCONN)) => Ok(0),
        Err(error) => Err(error),
    }
}
