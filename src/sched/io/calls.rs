//! Reading and writing
//!
//! These work on sockets, pipes, terminals and files. Bytes that have moved are always reported,
//! even past the deadline, and a call returns only once the kernel has let go of its buffer. No
//! write raises `SIGPIPE`. Calls that wait on one socket or pipe in the same direction are served
//! in order. A fiber whose calls never have to wait yields now and then, unless the deadline is 0.

use core::ffi::{c_int, c_void};
use core::fmt;
use core::ptr::null;

use super::address::IoAddress;
use super::descriptor::{close, incarnation};
use super::op::*;
use crate::event::Latch;
use crate::ptr::{Ptr, Size, store};
use crate::sched::clock::MILLISECOND;
use crate::sched::fiber::Errand;
use crate::sched::os::{Errno, Result, ToC};
use crate::sched::{Fiber, Sched};

/// A read would not block.
pub const XCO_READABLE: c_int = 1;
/// A write would not block.
pub const XCO_WRITABLE: c_int = 2;

/// An op that a fiber is waiting for.
struct Call {
    sched: Ptr<Sched>,
    op: Ptr<IoOp>,
}

impl Errand for Call {
    fn done(&self) -> Ptr<Latch> {
        field!(self.op, op.done)
    }

    fn recall(&self) {
        self.op.op.cancel_requested.set(true);
        // SAFETY: a call is made only of an op that has been started.
        unsafe { self.sched.cancel_io(self.op) }
    }

    /// A socket that is being accepted or connected is known to nobody else.
    fn forsake(&self) {
        match (self.op.kind(), Errno::decode(self.op.result.get())) {
            (XCO_IO_ACCEPT, Ok(fd)) => _ = close(fd as c_int),
            (XCO_IO_CONNECT, _) => _ = close(self.op.fd),
            _ => {}
        }
    }

    fn is_wakeable(&self) -> bool {
        self.op.kind() == XCO_IO_WAIT && !self.op.op.cancel_requested.get()
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let doing = match (self.op.kind(), self.op.events) {
            (XCO_IO_WAIT, XCO_READABLE) => "waiting to read",
            (XCO_IO_WAIT, XCO_WRITABLE) => "waiting to write",
            (XCO_IO_WAIT, _) => "waiting to read or write",
            (XCO_IO_READ | XCO_IO_RECVFROM | XCO_IO_PREAD, _) => "reading",
            (XCO_IO_ACCEPT, _) => "accepting on",
            (XCO_IO_CONNECT, _) => "connecting",
            (XCO_IO_FSYNC, _) => "syncing",
            _ => "writing",
        };
        write!(out, "{doing} fd {}", self.op.fd)
    }
}

/// Does `op` for the calling fiber.
#[inline(always)]
pub(super) fn perform(op: IoOp, deadline: u64) -> Result<usize> {
    perform_on(incarnation(op.fd), op, deadline)
}

/// `perform`, unless the descriptor has been closed since it had this incarnation.
#[inline(always)]
fn perform_on(incarnation: u32, mut op: IoOp, deadline: u64) -> Result<usize> {
    // SAFETY: `attend` returns only once the engine has let go.
    perform_in_place(incarnation, unsafe { Ptr::from_raw(&raw mut op) }, deadline)
}

fn perform_in_place(expected: u32, op: Ptr<IoOp>, deadline: u64) -> Result<usize> {
    let fiber = Fiber::calling()?;
    // During a yield a wait would miss its wake, and a connecting socket would have no owner.
    if !matches!(op.kind(), XCO_IO_WAIT | XCO_IO_CONNECT) {
        fiber.be_fair(deadline)?;
    }
    if incarnation(op.fd) != expected {
        return Err(Errno::BADF);
    }
    let call = Call { sched: fiber.sched, op };
    if call.sched.runtime.op_head.get().is_some() {
        call.sched.start_pending_io(op.fd);
    }
    if !call.sched.start_io(op, deadline) {
        if op.kind() == XCO_IO_WAIT && !call.sched.is_past(deadline) {
            // It has its result, whatever happens meanwhile.
            let _ = fiber.be_fair(deadline);
        }
        return Errno::decode(op.result.get());
    }
    match (fiber.attend(&call, deadline), Errno::decode(op.result.get())) {
        // Whoever woke the fiber was told so, and readiness is not lost by being ignored.
        (Err(Errno::INTR), _) => Err(Errno::INTR),
        (Err(reason), Err(Errno::CANCELED)) => Err(reason),
        (_, result) => result,
    }
}

/// Repeats a call to a Unix address that has no room, since no event tells when it has.
pub(super) fn while_peer_is_full<T>(call: impl Fn() -> Result<T>, deadline: u64) -> Result<T> {
    loop {
        let result = call();
        if !matches!(result, Err(Errno::AGAIN)) {
            return result;
        }
        let fiber = Fiber::calling()?;
        if fiber.sched.is_past(deadline) {
            return Err(Errno::TIMEDOUT);
        }
        fiber.pause(MILLISECOND, deadline)?;
    }
}

/// Waits until `fd` is ready for any of `events`, and returns those for which it is. Hang-up and
/// error count as ready, and a regular file always is. Any number of fibers may wait on one
/// descriptor. `xco_io_close` ends the wait with `-EBADF`; a plain `close` is safe between waits.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_wait_fd(fd: c_int, events: c_int, deadline: u64) -> c_int {
    let op = IoOp { events, ..IoOp::new(XCO_IO_WAIT, fd, null(), 0) };
    perform(op, deadline).to_c() as c_int
}

/// Reads up to `length` bytes, waiting for the first. Returns how many, or 0 at the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_read(
    fd: c_int,
    buffer: *mut c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    perform(IoOp::new(XCO_IO_READ, fd, buffer, length), deadline).to_c()
}

/// Writes up to `length` bytes, waiting for room for the first. Returns how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_write(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    deadline: u64,
) -> SignedSize {
    perform(IoOp::new(XCO_IO_WRITE, fd, buffer, length), deadline).to_c()
}

/// `xco_io_write`, from `count` buffers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_writev(
    fd: c_int,
    parts: *const libc::iovec,
    count: c_int,
    deadline: u64,
) -> SignedSize {
    perform(IoOp::new(XCO_IO_WRITEV, fd, parts.cast(), count as usize), deadline).to_c()
}

/// Writes all `length` bytes and returns 0. Whether or not it fails, it stores how many were
/// written in `written`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_write_all(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    written: Option<Ptr<Size>>,
    deadline: u64,
) -> c_int {
    let (incarnation, mut total) = (incarnation(fd), 0);
    let result = loop {
        let rest = IoOp::new(XCO_IO_WRITE, fd, buffer.wrapping_byte_add(total), length - total);
        match perform_on(incarnation, rest, deadline) {
            Ok(0) if total < length => break Err(Errno(libc::EIO)),
            Ok(count) => total += count,
            Err(error) => break Err(error),
        }
        if total == length {
            break Ok(());
        }
    };
    store(written, total);
    result.to_c()
}

/// Receives one datagram, cut to `length`, and stores its sender in `from`, which may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_recvfrom(
    fd: c_int,
    buffer: *mut c_void,
    length: Size,
    from: *mut IoAddress,
    deadline: u64,
) -> SignedSize {
    let op = IoOp { address: from, ..IoOp::new(XCO_IO_RECVFROM, fd, buffer, length) };
    perform(op, deadline).to_c()
}

/// Sends one datagram to `to`, or if that is NULL, to the socket's peer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_sendto(
    fd: c_int,
    buffer: *const c_void,
    length: Size,
    to: *const IoAddress,
    deadline: u64,
) -> SignedSize {
    let incarnation = incarnation(fd);
    let send = || {
        let op = IoOp { address: to.cast_mut(), ..IoOp::new(XCO_IO_SENDTO, fd, buffer, length) };
        perform_on(incarnation, op, deadline)
    };
    while_peer_is_full(send, deadline).to_c()
}
