//! All that the hooks use of the scheduler.

use core::cell::{Cell, OnceCell};
use core::ffi::c_int;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use libc::pollfd;

use super::{FiberState, SchedState};
use crate::ptr::Ptr;
use crate::sched::calls::request::{perform_job, wait_until_ready};
pub(super) use crate::sched::driver::descriptor::generation;
use crate::sched::driver::descriptor::register;
pub(super) use crate::sched::driver::signals::is_catcher;
use crate::sched::driver::{Kind, Operation};
pub(super) use crate::sched::driver::{Lookup, LookupSlot};
use crate::sched::fiber::{Executor, Fiber, Message, Phase, Vacancy, Wait};
pub(super) use crate::sched::pool::threads_started;
use crate::sched::report::output::Output;
use crate::sched::scheduler::holders;
pub(super) use crate::sched::scheduler::holders::stop_if_holder_is_parked;
pub(super) use crate::sched::scheduler::{Sched, close, replace};
pub(super) use crate::sched::seam::{divert, is_simulated, keeper_of_thread_state, note_jump};
use crate::sched::sync;
pub(super) use crate::sched::sync::locks::signal;
pub(super) use crate::sched::sync::waiters::{self, Attempt, Place, Subject};
use crate::sched::sys::fork;
pub(super) use crate::sched::sys::fork::generation as forks;
pub(super) use crate::sched::sys::inspect::thread_id;
pub(super) use crate::sched::sys::process::with_setting;
pub(super) use crate::sched::sys::storage::{Status, Storage, open_now};
pub(super) use crate::sched::sys::thread::{cached_id, is_alone, known_id};
pub(crate) use crate::sched::sys::{Errno, Result};
pub(super) use crate::sched::sys::{allocate, coarse, free, page_size};
pub(super) use crate::sched::timer::XCO_FOREVER as FOREVER;

/// The running fiber.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Caller(pub(crate) Ptr<Fiber>);

/// Why a fiber may no longer wait.
#[derive(Clone, Copy)]
pub(crate) struct Interruption {
    /// `ECANCELED` or `ETIMEDOUT`.
    pub(super) error: Errno,
    /// Tells one pushed deadline from another, and from a cancel.
    pub(super) identity: u64,
}

/// `None` if another copy of the scheduler's code made `sched`, whose layout is then not ours.
pub(super) fn state_of(sched: Ptr<Sched>) -> Option<Ptr<SchedState>> {
    Sched::exists(sched).then(|| field!(sched, hook))
}

/// Notes that the number is being closed, without ending any wait. It is safe in a signal handler.
pub(super) fn forget(fd: c_int) {
    register(fd, Kind::Unknown);
}

/// For a child that was made without the handlers of `pthread_atfork`.
pub(super) fn note_bare_child() {
    // SAFETY: a new child has one thread.
    unsafe { waiters::forget_all() };
    fork::note_bare_child();
}

/// Writes a line to stderr.
pub(super) fn say(line: fmt::Arguments) {
    let mut out = Output::new(libc::STDERR_FILENO);
    writeln!(out, "xco: {line}");
    let _ = out.flush();
}

/// Whether a fiber of this thread holds the lock, is not running, and has the hooks enabled.
pub(super) fn has_parked_holder(lock: usize) -> bool {
    holders::parked_holder_of(lock).is_some_and(|it| Caller(it).sched_state().is_enabled.get())
}

/// Shows `body` a place in the subject's line, for the fiber or else for the calling thread.
pub(super) fn in_line<R>(
    subject: Subject,
    caller: Option<Caller>,
    body: impl FnOnce(Ptr<Place>) -> R,
) -> R {
    // SAFETY: a lock is alive while somebody waits for it.
    unsafe { Place::with(subject, caller.map(|caller| caller.0), body) }
}

/// That of the scheduler which is running on this thread. It is safe in a signal handler.
pub(super) fn running_state() -> Option<Ptr<SchedState>> {
    let executor = Executor::running().filter(|executor| !executor.reactor.is_inherited())?;
    Some(field!(Sched::of(executor), hook))
}

/// How a signal handler asks its scheduler to end the wait of the first fiber.
pub(super) type SignalMessage = OnceCell<Message>;

pub(super) fn expect_signals(sched: Ptr<Sched>) {
    unsafe extern "C" fn arrived(message: Ptr<Message>, _: usize) {
        let signals = &Sched::of(message.executor).hook.signals;
        signals.is_message_sent.store(false, Relaxed);
        let first = message.executor.fibers.live.first().filter(|it| Caller(*it).is_first());
        if let Some(first) = first.filter(|it| it.state.is_blocked() && signals.must_end_wait()) {
            first.interrupt(Err(Errno::INTR));
        }
    }
    // SAFETY: the handler accepts any message.
    sched.hook.signal_message.get_or_init(|| unsafe { Message::new(sched.executor(), arrived) });
}

/// It is safe in a signal handler. The last message has arrived.
pub(super) fn send_signal_message(state: Ptr<SchedState>) {
    // SAFETY: a message changes only through its cells.
    let pointer = |message: &Message| unsafe { Ptr::from_raw((&raw const *message).cast_mut()) };
    state.signal_message.get().map(pointer).inspect(|message| message.send_from_handler());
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

    /// Whether it is its scheduler's first, which stands for the thread.
    #[inline(always)]
    pub(super) fn is_first(self) -> bool {
        self.0.id == 1
    }

    /// The callbacks of a fiber that has ended run on its stack, but have the thread's state.
    #[inline(always)]
    pub(crate) fn has_own_thread_state(self) -> bool {
        !self.is_first()
            && self.sched_state().separates_fibers.get()
            && !self.0.cotask.task.done.set.get()
    }

    /// Where its stack begins, and how long that is.
    pub(super) fn stack(self) -> Option<(*mut u8, usize)> {
        self.0.stack.get().map(|slot| (slot.base().cast(), slot.usable()))
    }

    #[inline(always)]
    pub(super) fn hold(self, lock: usize) {
        self.0.hold(lock);
    }

    #[inline(always)]
    pub(super) fn next_lock_slot(&self) -> Option<Vacancy<'_>> {
        self.0.held.next_slot()
    }

    pub(super) fn holds(self, lock: usize) -> bool {
        self.0.held.contains(lock)
    }

    pub(super) fn holds_any(self) -> bool {
        !self.0.held.all().is_empty()
    }

    #[inline(always)]
    pub(super) fn let_go(self, lock: usize) {
        self.0.let_go(lock);
    }

    #[inline(always)]
    pub(super) fn let_go_if_newest(self, lock: usize) -> bool {
        self.0.held.remove_if_newest(lock)
    }

    /// True once in every few thousand calls.
    #[inline(always)]
    pub(super) fn count_lock(self) -> bool {
        self.state().lock_count.update(|count| count.wrapping_add(16));
        self.state().lock_count.get() == 0
    }

    /// Does nothing, and gives false, if `count_lock` would give true.
    #[inline(always)]
    pub(super) fn count_lock_unless_due(self) -> bool {
        let count = self.state().lock_count.get().checked_add(16);
        count.inspect(|&count| self.state().lock_count.set(count)).is_some()
    }

    /// Whether the fiber has probably not left the thread since it last asked.
    pub(super) fn is_in_same_turn(self) -> bool {
        let turn = self.0.executor.order.budget.get();
        self.state().turn.replace(turn) == turn
    }

    pub(super) fn in_line<R>(self, subject: Subject, body: impl FnOnce(Ptr<Place>) -> R) -> R {
        in_line(subject, Some(self), body)
    }

    #[inline]
    pub(crate) fn interruption(self) -> Option<Interruption> {
        let error = self.0.may_be_refused().then(|| self.0.interruption())??;
        let identity = if error == Errno::CANCELED { FOREVER } else { self.0.pushed_deadline() };
        Some(Interruption { error, identity })
    }

    pub(super) fn now(self) -> u64 {
        self.0.executor.now()
    }

    #[inline]
    pub(super) fn is_yield_due(self) -> bool {
        self.0.is_yield_due()
    }

    /// Yields, if many calls in a row have not had to wait.
    #[inline]
    pub(super) fn be_fair(self) {
        self.0.be_fair_regardless(FOREVER);
    }

    pub(super) fn yield_now(self) {
        self.0.yield_regardless();
    }

    /// Records that a call fails because of the interruption, although it has not waited.
    pub(super) fn note_failure(self) {
        self.0.refusal();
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

    /// Runs `lookup` on the pool for names, and gives it back. `wait` is given a function that does
    /// so, with a deadline. If it fails, the look-up is dropped, at once or when it ends.
    pub(super) fn look_up<T: Lookup>(
        self,
        lookup: T,
        wait: impl FnOnce(&mut dyn FnMut(u64) -> Result<()>) -> Result<()>,
    ) -> Result<T> {
        let job = allocate::<T>()?.write(lookup).as_raw();
        // SAFETY: `allocate` uses the layout that `Box` does. The slot outlives the request, and
        // holds the same box whenever it holds one.
        unsafe {
            let mut slot: LookupSlot = Cell::new(Some(Box::from_raw(job)));
            let slot = Ptr::from_raw(&raw mut slot);
            wait(&mut |deadline| perform_job(Operation::LookUpWith { slot }, deadline).map(drop))?;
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
