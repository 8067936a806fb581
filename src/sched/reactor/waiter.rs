//! A request, with its place in line and whom to tell when it ends.

use core::cell::Cell;
use core::ffi::c_int;

use crate::ptr::{Link, Ptr};
use crate::sched::driver::descriptor::register;
use crate::sched::driver::{Descriptor, Kind, Operation, Request};
use crate::sched::sys::Result;
use crate::sched::util::Callback;
use crate::wait::chained;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The reactor has not seen it. Its owner may use its links meanwhile.
    New,
    /// Behind another request in the same direction.
    Queued,
    /// The driver has it.
    Submitted,
    /// It has its result.
    Finished,
}

pub(crate) struct IoWaiter {
    pub(crate) request: Request,
    on_done: Callback<IoWaiter>,
    pub(super) stage: Cell<Stage>,
    /// A request on a closed descriptor leaves its line at once, even if the kernel still has it.
    pub(super) is_in_line: Cell<bool>,
    next: Link<IoWaiter>,
    prev: Link<IoWaiter>,
}

chained!(IoWaiter);

impl IoWaiter {
    /// # Safety
    /// What `operation` points to stays usable until the request has its result, and `on_done`
    /// accepts this waiter where it will lie.
    #[inline(always)]
    pub(crate) unsafe fn new(
        operation: Operation,
        descriptor: Descriptor,
        on_done: Callback<IoWaiter>,
    ) -> Self {
        Self {
            // SAFETY: the caller's contract.
            request: unsafe { Request::new(operation, descriptor) },
            on_done,
            stage: Cell::new(Stage::New),
            is_in_line: Cell::new(false),
            next: Cell::new(None),
            prev: Cell::new(None),
        }
    }

    /// Meaningful once the request has finished.
    pub(crate) fn result(&self) -> Result<usize> {
        self.request.result.get()
    }

    /// An accepted connection becomes the library's own.
    #[inline]
    pub(super) fn set_result(&self, result: Result<usize>) {
        let is_first = self.stage.replace(Stage::Finished) != Stage::Finished;
        if let (true, Operation::Accept { .. }, Ok(fd)) =
            (is_first, self.request.operation(), result)
        {
            let is_tcp = self.request.descriptor.kind == Kind::Tcp;
            register(fd as c_int, if is_tcp { Kind::Tcp } else { Kind::Socket });
        }
        self.request.result.set(result);
    }
}

impl Ptr<IoWaiter> {
    pub(super) fn notify(self) {
        let on_done = self.on_done;
        // SAFETY: the contract of `new`.
        unsafe { on_done(self, 0) }
    }
}
