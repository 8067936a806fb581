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

use super::address::IoAddress;
use super::request::Request;
pub(super) use crate::ptr::SignedSize;
use crate::ptr::{Ptr, Size};
use crate::runtime::Op;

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

const _: () = assert!(size_of::<Request>() <= size_of::<[u64; 16]>());

impl IoOp {
    /// An op that will not go through a runtime.
    #[inline]
    pub(super) fn new(kind: u32, fd: c_int, buffer: *const c_void, length: usize) -> Self {
        Self {
            op: Op::new(kind),
            fd,
            events: 0,
            buffer: buffer.cast_mut(),
            length,
            offset: 0,
            address: core::ptr::null_mut(),
            result: Cell::new(0),
            reserved: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    pub(crate) fn of(op: Ptr<Op>) -> Option<Ptr<Self>> {
        // SAFETY: an op of one of these kinds is the first member of an I/O op.
        (XCO_IO_READ..=XCO_IO_FSYNC).contains(&op.kind.get()).then(|| unsafe { op.cast() })
    }

    pub(super) fn kind(&self) -> u32 {
        self.op.kind.get()
    }
}
