//! What all I/O calls share: having the reactor do one request for the calling fiber.

use core::ffi::c_int;
use core::fmt;

use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::driver::descriptor::generation;
use crate::sched::driver::{Descriptor, Operation, System, system};
use crate::sched::fiber::{External, Fiber};
use crate::sched::reactor::{IoWaiter, Reactor};
use crate::sched::scheduler::{Sched, close};
use crate::sched::sys::{Errno, MILLISECOND, Result, keeping_errno};

/// A request that a fiber is waiting for. It lies on the fiber's stack.
struct IoCall {
    waiter: IoWaiter,
    done: Latch,
    reactor: Ptr<Reactor>,
    /// Whether `xco_fiber_wake` ends it.
    is_wakeable: bool,
}

impl IoCall {
    /// # Safety
    /// What the operation points to can be used as its system call would.
    #[inline(always)]
    unsafe fn new(
        fiber: Ptr<Fiber>,
        operation: Operation,
        descriptor: Descriptor,
        is_wakeable: bool,
    ) -> Self {
        let on_done = callback!(IoCall, waiter, on_done);
        // SAFETY: the caller's contract, and the waiter lies in an `IoCall`.
        let waiter = unsafe { IoWaiter::new(operation, descriptor, on_done) };
        waiter.request.owner_memory.set(fiber.as_raw().cast());
        Self { waiter, done: Latch::new(), reactor: fiber.executor.reactor, is_wakeable }
    }
}

fn on_done(call: Ptr<IoCall>, _: usize) {
    field!(call, done).set(0);
}

impl External for Ptr<IoCall> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {
        self.reactor.cancel(field!(*self, waiter), Errno::CANCELED);
        self.reactor.deliver();
    }

    /// A descriptor that is being opened, accepted or connected is known to nobody else.
    fn release_result(&self) {
        match (self.waiter.request.operation(), self.waiter.result()) {
            (Operation::Accept { .. } | Operation::Open { .. }, Ok(fd)) => _ = close(fd as c_int),
            (Operation::Connect { .. }, _) => _ = close(self.waiter.request.fd()),
            _ => {}
        }
    }

    fn is_wakeable(&self) -> bool {
        self.is_wakeable && self.waiter.request.cancel_reason().is_none()
    }
}

impl fmt::Display for Ptr<IoCall> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.waiter.request.fmt(out)
    }
}

/// A descriptor as it was when a C call began. The call may yield or make several requests, and
/// must not go on to another file that has got the same number meanwhile.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    fd: c_int,
    generation: u32,
}

impl Target {
    #[inline]
    pub(crate) fn new(fd: c_int) -> Self {
        Self { fd, generation: generation(fd) }
    }

    /// Does `operation` on the descriptor, for the calling fiber.
    ///
    /// # Safety
    /// What the operation points to can be used as its system call would.
    #[inline]
    pub(crate) unsafe fn perform(self, operation: Operation, deadline: u64) -> Result<usize> {
        // SAFETY: the caller's contract.
        keeping_errno(|| unsafe { self.perform_for(Fiber::calling()?, operation, deadline) })
    }

    /// # Safety
    /// As for `perform`.
    #[inline(always)]
    unsafe fn perform_for(
        self,
        fiber: Ptr<Fiber>,
        operation: Operation,
        deadline: u64,
    ) -> Result<usize> {
        // A poll or a connect must not yield first. `xco_fiber_wake` ignores a fiber that is only
        // yielding, and nothing would close a half-connected socket if the scheduler were freed.
        if !matches!(operation, Operation::Poll { .. } | Operation::Connect { .. }) {
            fiber.be_fair(deadline)?;
        }
        if generation(self.fd) != self.generation {
            return Err(Errno::BADF);
        }
        let sched = Sched::of(fiber.executor);
        if sched.ops.has_pending_on(self.fd) {
            sched.start_pending_io(self.fd);
        }
        let descriptor = system().describe(self.fd, &operation)?;
        // SAFETY: the caller's contract.
        unsafe { run(fiber, operation, descriptor, deadline) }
    }
}

/// `Target::perform`, for an operation that has no descriptor.
///
/// # Safety
/// As there.
pub(crate) unsafe fn perform_job(operation: Operation, deadline: u64) -> Result<usize> {
    // A job that has started cannot be taken back.
    Fiber::current().inspect(|fiber| fiber.look_at_clock_next_time());
    // SAFETY: the caller's contract.
    keeping_errno(|| unsafe { run(Fiber::calling()?, operation, Descriptor::NONE, deadline) })
}

/// # Safety
/// What the operation points to can be used as its system call would, until this returns.
#[inline(always)]
unsafe fn run(
    fiber: Ptr<Fiber>,
    operation: Operation,
    descriptor: Descriptor,
    deadline: u64,
) -> Result<usize> {
    let (reactor, may_wait) = (fiber.executor.reactor, !fiber.executor.is_past(deadline));
    let is_poll = matches!(operation, Operation::Poll { .. });
    let mut storage;
    // SAFETY: the caller's contract, and `wait_for` returns only once the reactor has let go.
    let call = unsafe {
        storage = IoCall::new(fiber, operation, descriptor, is_poll);
        Ptr::from_raw(&raw mut storage)
    };
    if let Some(result) = reactor.start(field!(call, waiter), may_wait) {
        if is_poll && may_wait {
            // It has its result, whatever happens meanwhile.
            let _ = fiber.be_fair(deadline);
        }
        return result;
    }
    fiber.conclude(match (fiber.wait_for(&call, deadline), call.waiter.result()) {
        // Whoever woke the fiber was told so, and readiness is not lost by being ignored.
        (Err(Errno::INTR), _) => Err(Errno::INTR),
        (Err(reason), Err(Errno::CANCELED)) => Err(reason),
        (_, result) => result,
    })
}

/// Waits for a descriptor that the caller has just found to be open and not ready, so it does not
/// poll first. `events` is `POLLIN` or `POLLOUT`. Callers are woken in order and one at a time, and
/// `xco_fiber_wake` does not end the wait.
#[inline]
pub(crate) fn wait_until_ready(
    fiber: Ptr<Fiber>,
    fd: c_int,
    events: i16,
    deadline: u64,
) -> Result<()> {
    if fiber.executor.is_past(deadline) {
        return Err(Errno::TIMEDOUT);
    }
    let mut storage;
    // SAFETY: a poll points to nothing, and `wait_for` returns only once the reactor has let go.
    let call = unsafe {
        storage = IoCall::new(fiber, Operation::Poll { events }, Descriptor::known(fd), false);
        Ptr::from_raw(&raw mut storage)
    };
    call.waiter.request.takes_turns.set(true);
    let waited = || fiber.wait_for(&call, deadline).and_then(|()| call.waiter.result());
    call.reactor.start_polled(field!(call, waiter)).unwrap_or_else(waited).map(drop)
}

/// The body of an export that hands its own arguments to one operation, and so has its contract.
macro_rules! perform {
    ($target:expr, $operation:expr, $deadline:expr) => {{
        let (target, operation, deadline) = ($target, $operation, $deadline);
        // SAFETY: the C caller's contract.
        unsafe { target.perform(operation, deadline) }
    }};
}
pub(super) use perform;

/// Repeats a call to a Unix address that has no room, since no event tells when it has.
pub(super) fn while_peer_is_full<T>(call: impl Fn() -> Result<T>, deadline: u64) -> Result<T> {
    loop {
        let result = call();
        if !matches!(result, Err(Errno::AGAIN)) {
            return result;
        }
        let fiber = Fiber::calling()?;
        if fiber.executor.is_past(deadline) {
            return Err(Errno::TIMEDOUT);
        }
        fiber.pause(MILLISECOND, deadline)?;
    }
}
