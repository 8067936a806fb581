//! I/O as ops
//!
//! An I/O op does what a call does, without a fiber: it can be one input of a select, or serve a
//! hand-written machine. Fill it in and submit it to the scheduler's runtime:
//!
//! ```c
//! xco_io_op_t io = {.op.kind = XCO_IO_READ, .fd = fd, .buffer = bytes, .length = sizeof bytes};
//! xco_op_submit(xco_sched_runtime(sched), &io.op);
//! ```
//!
//! It resolves as `XCO_OP_COMPLETED`, with what the call would have returned in `result`, or as
//! `XCO_OP_CANCELLED`, having had no effect. After `xco_op_cancel`, still wait for `done`: the
//! kernel may have the buffer, and the op may yet complete. Where a call would pause and try again,
//! because a Unix address has no room or descriptors have run out, an op gives the error at once.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;

use crate::ptr::{FromC, Ptr, Size};
use crate::runtime::Op;
use crate::runtime::op::OpStatus::{XCO_OP_CANCELLED, XCO_OP_COMPLETED};
use crate::sched::driver::{Descriptor, Operation, System, system};
use crate::sched::reactor::IoWaiter;
use crate::sched::sync::events::{from_poll, to_poll};
use crate::sched::sys::{Errno, IoAddress, Result, SignedSize, ToC};

/// Uses `buffer` and `length`.
pub const XCO_IO_READ: u32 = 0x78630000;
pub const XCO_IO_WRITE: u32 = 0x78630001;
/// `buffer` is an array of `length` iovecs.
pub const XCO_IO_WRITEV: u32 = 0x78630002;
/// Uses `buffer`, `length` and `address`, which may be NULL.
pub const XCO_IO_RECVFROM: u32 = 0x78630003;
pub const XCO_IO_SENDTO: u32 = 0x78630004;
/// Stores the peer in `address`, which may be NULL.
pub const XCO_IO_ACCEPT: u32 = 0x78630005;
/// Connects the socket `fd` to `address`. If that is cancelled, close the socket.
pub const XCO_IO_CONNECT: u32 = 0x78630006;
/// Waits for any of `events`, as `xco_fiber_wait_fd` does.
pub const XCO_IO_WAIT: u32 = 0x78630007;
/// Uses `buffer`, `length` and `offset`.
pub const XCO_IO_PREAD: u32 = 0x78630008;
pub const XCO_IO_PWRITE: u32 = 0x78630009;
pub const XCO_IO_FSYNC: u32 = 0x7863000A;

#[repr(C)]
pub struct IoOp {
    pub op: Op,
    pub fd: c_int,
    pub events: c_int,
    pub buffer: *mut c_void,
    pub length: Size,
    pub offset: u64,
    pub address: *mut IoAddress,
    /// A count, a descriptor or a negative errno.
    pub result: Cell<SignedSize>,
    /// The scheduler's.
    pub reserved: UnsafeCell<MaybeUninit<[u64; 16]>>,
}

const _: () = assert!(size_of::<IoWaiter>() <= size_of::<[u64; 16]>());

impl IoOp {
    pub(super) fn is_reserved_kind(kind: u32) -> bool {
        kind >> 16 == XCO_IO_READ >> 16
    }

    /// The op belongs to a scheduler's runtime.
    pub(super) fn of(op: Ptr<Op>) -> Option<Ptr<Self>> {
        // SAFETY: an op of one of these kinds is the first member of an I/O op.
        (XCO_IO_READ..=XCO_IO_FSYNC).contains(&op.kind.get()).then(|| unsafe { op.cast() })
    }

    /// # Safety
    /// The waiter is an op's.
    pub(super) unsafe fn of_waiter(waiter: Ptr<IoWaiter>) -> Ptr<Self> {
        // SAFETY: the caller's contract.
        unsafe { container_of!(waiter, IoOp, reserved) }
    }

    fn operation(&self) -> Result<Operation> {
        let Self { buffer, length, offset, address, .. } = *self;
        Ok(match self.op.kind.get() {
            XCO_IO_READ => Operation::Read { buffer, length },
            XCO_IO_WRITE => Operation::Write { buffer, length },
            XCO_IO_WRITEV => Operation::WriteVectored { parts: buffer.cast(), count: length },
            XCO_IO_RECVFROM => Operation::ReceiveFrom {
                buffer,
                length,
                from: address,
                truncated: core::ptr::null_mut(),
            },
            XCO_IO_SENDTO => Operation::SendTo { buffer, length, to: address },
            XCO_IO_ACCEPT => Operation::Accept { peer: address },
            XCO_IO_CONNECT => Operation::Connect { to: address },
            XCO_IO_WAIT => Operation::Poll { events: to_poll(self.events)? },
            XCO_IO_PREAD => Operation::ReadAt { buffer, length, offset },
            XCO_IO_PWRITE => Operation::WriteAt { buffer, length, offset },
            XCO_IO_FSYNC => Operation::Sync,
            _ => return Err(Errno::INVAL),
        })
    }
}

fn on_done(op: Ptr<IoOp>, _: usize) {
    op.resolve(op.waiter().result());
}

impl Ptr<IoOp> {
    /// The waiter that lies in `reserved`.
    pub(super) fn waiter(self) -> Ptr<IoWaiter> {
        // SAFETY: the scheduler sees an op first when it is submitted, and calls `hold_place` then.
        unsafe { field!(self, reserved).cast() }
    }

    /// Gives the op a new waiter. Its last one is on no list.
    fn set_waiter(self, operation: Operation, descriptor: Descriptor) -> Ptr<IoWaiter> {
        let on_done = callback!(IoOp, reserved, on_done);
        // SAFETY: whoever submitted the op lent us `reserved`, and what the op points to.
        unsafe { self.waiter().write(IoWaiter::new(operation, descriptor, on_done)) };
        self.waiter()
    }

    /// Gives the op a waiter that only holds its place among the pending ops.
    pub(super) fn hold_place(self) -> Ptr<IoWaiter> {
        self.set_waiter(Operation::Sync, Descriptor { fd: self.fd, ..Descriptor::NONE })
    }

    /// Gives the op the waiter that does what it asks for.
    pub(super) fn make_request(self) -> Result<Ptr<IoWaiter>> {
        let operation = self.operation()?;
        Ok(self.set_waiter(operation, system().describe(self.fd, &operation)?))
    }

    pub(super) fn resolve(self, mut result: Result<usize>) {
        if self.op.kind.get() == XCO_IO_WAIT {
            result = result.map(|ready| from_poll(ready, self.events) as usize);
        }
        self.result.set(result.to_c());
        let is_cancelled = result == Err(Errno::CANCELED);
        let status = if is_cancelled { XCO_OP_CANCELLED } else { XCO_OP_COMPLETED };
        field!(self, op).complete(FromC::new(status));
    }
}
