//! What a driver can be asked to do.

use core::cell::Cell;
use core::ffi::{c_char, c_int, c_short, c_uint, c_void};
use core::fmt;
use core::ops::Range;
use core::ptr::null_mut;

use super::addresses::Addresses;
use super::descriptor::{Descriptor, Kind};
use crate::hint::prefetch;
use crate::ptr::{Link, Ptr};
use crate::sched::sys::io::{POLLIN, POLLOUT};
use crate::sched::sys::resolver::Query;
use crate::sched::sys::{Errno, IoAddress, Result, iovec};
use crate::wait::chained;

/// Unless a comment says otherwise, the result is a number of bytes, as from the system call.
#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Read {
        buffer: *mut c_void,
        length: usize,
    },
    Write {
        buffer: *const c_void,
        length: usize,
    },
    WriteVectored {
        parts: *const iovec,
        count: usize,
    },
    /// `from` may be null, and so may `truncated`, which is set if the datagram did not fit.
    ReceiveFrom {
        buffer: *mut c_void,
        length: usize,
        from: *mut IoAddress,
        truncated: *mut bool,
    },
    /// `to` may be null.
    SendTo {
        buffer: *const c_void,
        length: usize,
        to: *const IoAddress,
    },
    /// Gives the new descriptor. `peer` may be null.
    Accept {
        peer: *mut IoAddress,
    },
    /// Gives 0.
    Connect {
        to: *const IoAddress,
    },
    /// Waits for any of the `events` of `poll`, or for a hang-up or an error. Gives the `revents`.
    Poll {
        events: c_short,
    },
    ReadAt {
        buffer: *mut c_void,
        length: usize,
        offset: u64,
    },
    WriteAt {
        buffer: *const c_void,
        length: usize,
        offset: u64,
    },
    /// Gives 0.
    Sync,

    // The rest have no descriptor.
    /// Gives a descriptor of the library's own. Where `open` would wait for the other end of a
    /// FIFO, this may give `EINPROGRESS` instead, having done nothing.
    Open {
        path: *const c_char,
        flags: c_int,
        mode: c_uint,
    },
    /// Adds at least one address to `found`, and gives 0.
    LookUp {
        query: Ptr<Query>,
        found: Ptr<Addresses>,
    },
    /// Runs the look-up in `slot`, and gives 0. If it is cancelled, the slot may be left empty.
    LookUpWith {
        slot: Ptr<LookupSlot>,
    },
    /// Calls a function of the program's that may block, and gives what that returns.
    Call {
        function: unsafe extern "C" fn(usize) -> usize,
        argument: usize,
    },
}

/// The two ways in which bytes flow through a socket or a pipe. Each has its own order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    In,
    Out,
}

/// A call of the resolver that owns its arguments and results, so that it can be left behind.
pub(crate) trait Lookup: 'static {
    fn run(&mut self);
}

/// Where a look-up lies while no pool thread has it.
pub(crate) type LookupSlot = Cell<Option<Box<dyn Lookup>>>;

/// How a driver is serving a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Usual,
    /// io_uring has it, and not the readiness driver behind that.
    #[cfg(target_os = "linux")]
    Ring,
    /// It is a write to a file that ought to be quick.
    Timed,
    /// It is a write to a file that is too large for that.
    Large,
}

/// # Invariants
/// What the operation points to can be used as its system call would, from any thread, for as long
/// as the request exists.
pub(crate) struct Request {
    operation: Operation,
    pub(crate) descriptor: Descriptor,
    /// Why it was asked to end, as an errno, or 0.
    cancel_reason: Cell<u8>,
    /// Whether a `Poll` for one direction stands in line, as a read or a write does. An event then
    /// wakes only the first of those who wait to use the descriptor.
    pub(crate) takes_turns: Cell<bool>,
    pub(super) route: Cell<Route>,
    /// While a pool has the request, this and the next three are guarded by the pool's lock.
    pub(super) is_queued: Cell<bool>,
    pub(crate) result: Cell<Result<usize>>,
    /// The driver's to use, from `submit` until the request is finished.
    next: Link<Request>,
    prev: Link<Request>,
    /// Memory that its owner will use first when it completes, to be fetched ahead. It may be null.
    pub(crate) owner_memory: Cell<*mut u8>,
}

chained!(Request);

impl Request {
    /// # Safety
    /// The invariants of the type hold.
    #[inline(always)]
    pub(crate) unsafe fn new(operation: Operation, descriptor: Descriptor) -> Self {
        Self {
            operation,
            descriptor,
            cancel_reason: Cell::new(0),
            takes_turns: Cell::new(false),
            route: Cell::new(Route::Usual),
            is_queued: Cell::new(false),
            result: Cell::new(Ok(0)),
            next: Cell::new(None),
            prev: Cell::new(None),
            owner_memory: Cell::new(null_mut()),
        }
    }

    #[inline(always)]
    pub(crate) fn operation(&self) -> Operation {
        self.operation
    }

    pub(crate) fn fd(&self) -> c_int {
        self.descriptor.fd
    }

    pub(crate) fn is_poll(&self) -> bool {
        matches!(self.operation, Operation::Poll { .. })
    }

    /// `None` unless it moves bytes or connections through a socket or a pipe.
    #[inline]
    pub(crate) fn direction(&self) -> Option<Direction> {
        use Operation::*;
        match self.operation {
            Read { .. } | Write { .. } | WriteVectored { .. }
                if self.descriptor.kind == Kind::File =>
            {
                None
            }
            Read { .. } | ReceiveFrom { .. } | Accept { .. } => Some(Direction::In),
            Write { .. } | WriteVectored { .. } | SendTo { .. } | Connect { .. } => {
                Some(Direction::Out)
            }
            Poll { events } if self.takes_turns.get() => {
                Some(if events == POLLIN { Direction::In } else { Direction::Out })
            }
            Poll { .. } | ReadAt { .. } | WriteAt { .. } | Sync => None,
            Open { .. } | LookUp { .. } | LookUpWith { .. } | Call { .. } => None,
        }
    }

    /// The events of `poll` after which it is worth trying. `None` if no poller can tell, so that
    /// it needs a thread to block in.
    #[inline]
    pub(crate) fn events(&self) -> Option<c_short> {
        match (self.direction(), self.operation) {
            (Some(Direction::In), _) => Some(POLLIN),
            (Some(Direction::Out), _) => Some(POLLOUT),
            (None, Operation::Poll { events }) => Some(events),
            (None, _) => None,
        }
    }

    pub(crate) fn cancel_reason(&self) -> Option<Errno> {
        (self.cancel_reason.get() != 0).then(|| Errno(self.cancel_reason.get().into()))
    }

    /// Records the reason, unless there is one. True if this is the first.
    pub(crate) fn set_cancel_reason(&self, reason: Errno) -> bool {
        let is_first = self.cancel_reason.get() == 0;
        if is_first {
            self.cancel_reason.set(reason.0 as u8);
        }
        is_first
    }
}

#[inline(always)]
fn prefetch_lines<T>(origin: *mut T, lines: Range<isize>) {
    lines.for_each(|line| prefetch(origin.wrapping_byte_offset(line * 64)));
}

impl Ptr<Request> {
    /// Fetches the request and what lies around it, which for a fiber's call is its open frames.
    #[inline]
    pub(super) fn prefetch(self) {
        prefetch_lines(self.as_raw(), -4..5);
    }

    /// Fetches the start of the buffer, and the owner's memory.
    #[inline]
    pub(super) fn prefetch_owner(self) {
        if let Operation::Read { buffer, .. } = self.operation {
            prefetch_lines(buffer, 0..2);
        }
        prefetch_lines(self.owner_memory.get(), 0..6);
    }
}

/// Says what is being waited for, in the dump.
impl fmt::Display for Request {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        use Operation::*;
        let doing = match self.operation {
            Open { .. } => return out.write_str("opening a file"),
            LookUp { .. } | LookUpWith { .. } => return out.write_str("looking up a name"),
            Call { .. } => return out.write_str("waiting for a function on the pool"),
            Poll { events: POLLIN } => "waiting to read",
            Poll { events: POLLOUT } => "waiting to write",
            Poll { .. } => "waiting to read or write",
            Read { .. } | ReceiveFrom { .. } | ReadAt { .. } => "reading",
            Write { .. } | WriteVectored { .. } | SendTo { .. } | WriteAt { .. } => "writing",
            Accept { .. } => "accepting on",
            Connect { .. } => "connecting",
            Sync => "syncing",
        };
        write!(out, "{doing} fd {}", self.fd())
    }
}
