//! All that the hooks use of the scheduler.

use core::cell::Cell;
use core::ffi::c_int;
use core::fmt;

use libc::pollfd;

use super::{FiberState, SchedState};
use crate::ptr::Ptr;
use crate::sched::calls::request::{perform_job, wait_until_ready};
pub(super) use crate::sched::driver::descriptor::generation;
use crate::sched::driver::descriptor::register;
use crate::sched::driver::{Kind, Operation};
use crate::sched::fiber::{Fiber, Phase, Wait};
pub(super) use crate::sched::scheduler::{Sched, close, replace};
use crate::sched::sync;
use crate::sched::sys::allocate;
pub(super) use crate::sched::sys::process::with_setting;
pub(crate) use crate::sched::sys::{Errno, Result};
pub(super) use crate::sched::timer::XCO_FOREVER as FOREVER;

/// The running fiber.
#[derive(Clone, Copy)]
pub(crate) struct Caller(Ptr<Fiber>);

/// Why a fiber may no longer wait.
pub(super) struct Interruption {
    /// `ECANCELED` or `ETIMEDOUT`.
    pub(super) error: Errno,
    /// Tells one pushed deadline from another, and from a cancel.
    pub(super) identity: u64,
}

/// A call of the resolver that owns its arguments and results, so that it can be left behind.
pub(crate) trait Lookup: 'static {
    fn run(&mut self);
}

/// Where a look-up lies while no pool thread has it.
pub(crate) type LookupSlot = Cell<Option<Box<dyn Lookup>>>;

/// `None` if another copy of the scheduler's code made `sched`, whose layout is then not ours.
pub(super) fn state_of(sched: Ptr<Sched>) -> Option<Ptr<SchedState>> {
    Sched::exists(sched).then(|| field!(sched, hook))
}

/// Notes that the number is being closed, without ending any wait. It is safe in a signal handler.
pub(super) fn forget(fd: c_int) {
    register(fd, Kind::Unknown);
}

impl Caller {
    #[inline(always)]
    pub(crate) fn current() -> Option<Self> {
        Fiber::current().map(Self)
    }

    #[inline(always)]
    pub(super) fn state(&self) -> &FiberState {
        &self.0.hook
    }

    #[inline]
    pub(super) fn sched_state(self) -> Ptr<SchedState> {
        field!(Sched::of(self.0.executor), hook)
    }

    /// False in a forked child, and in a callback that the scheduler makes on the fiber's stack
    /// while it switches.
    #[inline]
    pub(super) fn may_block(self) -> bool {
        self.0.state.phase() == Phase::Running && !self.0.executor.reactor.is_inherited()
    }

    #[inline]
    pub(super) fn interruption(self) -> Option<Interruption> {
        let error = self.0.may_be_refused().then(|| self.0.refusal())??;
        let identity = if error == Errno::CANCELED { FOREVER } else { self.0.pushed_deadline() };
        Some(Interruption { error, identity })
    }

    pub(super) fn now(self) -> u64 {
        self.0.executor.now()
    }

    /// Yields, if many calls in a row have not had to wait.
    #[inline]
    pub(super) fn be_fair(self) {
        let _ = self.0.be_fair(FOREVER);
    }

    pub(super) fn yield_now(self) {
        self.0.yield_now();
    }

    /// Runs `body` with cancellation and pushed deadlines hidden.
    pub(super) fn shielded<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.shield();
        let result = body();
        self.0.unshield();
        result
    }

    /// It always fails, with `ETIMEDOUT` if the time has come.
    pub(super) fn sleep_until(self, deadline: u64) -> Result<()> {
        Errno::decode(Fiber::calling()?.sleep(Wait::Pause, deadline) as isize).map(drop)
    }

    /// See `wait_until_ready` for how it differs from `xco_fiber_wait_fd`.
    #[inline]
    pub(super) fn wait_fd(self, fd: c_int, events: i16, deadline: u64) -> Result<()> {
        wait_until_ready(Fiber::calling()?, fd, events, deadline)
    }

    pub(super) fn poll(self, entries: &mut [pollfd], deadline: u64) -> Result<()> {
        sync::poll::poll(Fiber::calling()?, entries, deadline).map(drop)
    }

    /// Runs `work` on the pool, whatever cancel or deadline comes. If the pool can start no thread,
    /// it runs here.
    pub(super) fn offload<R>(self, work: impl Fn() -> R) -> R {
        unsafe extern "C" fn run(job: usize) -> usize {
            // SAFETY: this is the address of `job`, and the fiber waits until we return.
            unsafe { (*core::ptr::with_exposed_provenance_mut::<&mut dyn FnMut()>(job))() };
            0
        }
        let mut result = None;
        let mut job: &mut dyn FnMut() = &mut || result = Some(work());
        let call = Operation::Call { function: run, argument: (&raw mut job).expose_provenance() };
        // SAFETY: the function accepts its argument.
        let _ = self.shielded(|| unsafe { perform_job(call, FOREVER) });
        result.unwrap_or_else(work)
    }

    /// Runs `lookup` on the pool for names, and gives it back. If the call fails, the look-up is
    /// dropped, at once or when it ends.
    pub(super) fn look_up<T: Lookup>(self, lookup: T) -> Result<T> {
        let job = allocate::<T>()?.write(lookup).as_raw();
        // SAFETY: `allocate` uses the layout that `Box` does. The slot outlives the request, and
        // holds the same box whenever it holds one.
        unsafe {
            let mut slot: LookupSlot = Cell::new(Some(Box::from_raw(job)));
            perform_job(Operation::LookUpWith { slot: Ptr::from_raw(&raw mut slot) }, FOREVER)?;
            let finished = slot.take().ok_or(Errno::CANCELED)?;
            Ok(*Box::from_raw(Box::into_raw(finished).cast::<T>()))
        }
    }

    /// Writes a line about the fiber to stderr, and then its stack, if `is_new` accepts a hash of
    /// that stack.
    pub(super) fn report(self, line: fmt::Arguments, is_new: impl FnOnce(u64) -> bool) {
        crate::sched::report::dump::report_running(self.0, line, is_new);
    }
}
