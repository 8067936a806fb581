//! Opening a FIFO, which waits for its other end.
//!
//! The kernel's own wait cannot be ended at a deadline, and no event tells when the other end has
//! been opened. So the FIFO is opened without waiting, and the fiber looks for its peer at
//! intervals.

use core::ffi::{c_char, c_int, c_uint};
use core::fmt;

use super::request::perform_job;
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::driver::{Operation, System, system};
use crate::sched::fiber::{External, Fiber};
use crate::sched::scheduler::close;
use crate::sched::sys::io::{O_ACCMODE, O_NONBLOCK, O_RDONLY};
use crate::sched::sys::{Errno, MILLISECOND, Result};

const FIRST_PAUSE: u64 = MILLISECOND / 4;
const LONGEST_PAUSE: u64 = 10 * MILLISECOND;

/// A sleep, during which the fiber may hold a descriptor that nobody else knows of.
struct Pause {
    done: Latch,
    held: Option<c_int>,
}

impl External for Ptr<Pause> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {
        self.done().set(0);
    }

    fn release_result(&self) {
        self.held.map(close);
    }
}

impl fmt::Display for Ptr<Pause> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("waiting for the other end of a FIFO")
    }
}

/// Repeats `look` until it finds something.
fn await_peer<T>(
    held: Option<c_int>,
    deadline: u64,
    look: impl Fn() -> Result<Option<T>>,
) -> Result<T> {
    let mut length = FIRST_PAUSE;
    loop {
        if let Some(found) = look()? {
            return Ok(found);
        }
        let fiber = Fiber::calling()?;
        if fiber.executor.is_past(deadline) {
            return Err(Errno::TIMEDOUT);
        }
        let mut storage = Pause { done: Latch::new(), held };
        // SAFETY: it outlives the wait.
        let pause = unsafe { Ptr::from_raw(&raw mut storage) };
        let _ = fiber.wait_for(&pause, deadline.min(fiber.executor.now().saturating_add(length)));
        length = LONGEST_PAUSE.min(2 * length);
    }
}

/// # Safety
/// `path` is a C string.
#[cold]
pub(super) unsafe fn open(
    path: *const c_char,
    flags: c_int,
    mode: c_uint,
    deadline: u64,
) -> Result<c_int> {
    let operation = Operation::Open { path, flags: flags | O_NONBLOCK, mode };
    // SAFETY: the caller's contract.
    let open = || unsafe { perform_job(operation, deadline) }.map(|fd| fd as c_int);
    let fifo = await_peer(None, deadline, || match open() {
        // A writer is refused until there is a reader.
        Err(Errno::NXIO) => Ok(None),
        result => result.map(Some),
    })?;
    await_writer(fifo, flags, deadline)
}

/// Finishes opening a FIFO that has been opened without waiting. If that fails, it is closed.
#[cold]
pub(super) fn await_writer(fifo: c_int, flags: c_int, deadline: u64) -> Result<c_int> {
    let is_reader = flags & O_ACCMODE == O_RDONLY;
    let look = || Ok((!is_reader || system().fifo_has_writer(fifo)?).then_some(fifo));
    await_peer(Some(fifo), deadline, look).inspect_err(|_| _ = close(fifo))
}
