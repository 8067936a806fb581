//! What every hooked call in a fiber shares: whether it may wait, how it does, and fairness.

use core::ffi::c_int;

use super::descriptor::Descriptor;
use super::errno::{self, Errno, Reply, Result};
use super::handlers::{self, OnSignal};
use super::scheduler::{Caller, FOREVER};
use super::{allocator, debug, fork, real, state};

/// A hooked call that may let other fibers run.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) caller: Caller,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waited {
    Ready,
    /// The call's own time-out has passed.
    Expired,
}

impl Call {
    /// `None` if the call of `function` is to go straight to libc.
    #[inline]
    pub(crate) fn begin(function: &'static str) -> Option<Self> {
        let call = Self::begin_quietly(Caller::current()?)?;
        if call.caller.state().thread_locks.get() > 0 {
            debug::note_blocked_call(call.caller, function);
            return None;
        }
        if debug::is_on() {
            // A library may have been loaded since the last call.
            state::name_inseparable();
        }
        Some(call)
    }

    /// `begin`, for a call that would not block the thread, and only wants to let others run.
    #[inline]
    pub(super) fn begin_if_free(caller: Caller) -> Option<Self> {
        Self::begin_quietly(caller).filter(|_| caller.state().thread_locks.get() == 0)
    }

    #[inline]
    fn begin_quietly(caller: Caller) -> Option<Self> {
        let may_switch = !handlers::is_in_handler()
            && !fork::is_vfork_child()
            && caller.sched_state().is_enabled.get()
            && caller.may_block()
            && caller.state().pauses.get() == 0;
        may_switch.then(|| Self::new(caller))
    }

    #[inline]
    pub(crate) fn new(caller: Caller) -> Self {
        caller.state().is_never_fair.set(false);
        caller.state().interrupted.begin_call();
        if caller.is_first() {
            caller.sched_state().signals.forget();
        }
        Self { caller }
    }

    /// Makes the call. Any call can be retried in a loop, so each counts towards a yield.
    #[inline(always)]
    pub(crate) fn run<T, R: Reply<T>>(self, body: impl FnOnce(Self) -> R) -> T {
        errno::reply(|| {
            let reply = body(self);
            if !self.caller.state().is_never_fair.get() {
                self.be_fair();
            }
            reply
        })
    }

    /// Keeps this call from yielding for fairness.
    pub(super) fn keep_the_thread(self) {
        self.caller.state().is_never_fair.set(true);
    }

    #[inline]
    pub(crate) fn be_fair(self) {
        if !self.caller.is_yield_due() || !allocator::is_calling() {
            self.caller.be_fair();
        }
    }

    /// Blocks the fiber by calling `block` with a deadline. After a cancel or a pushed deadline it
    /// fails with `ECANCELED` or `ETIMEDOUT`, at the pace that `interrupted` sets.
    #[inline]
    pub(crate) fn wait(
        self,
        deadline: u64,
        on_signal: OnSignal,
        mut block: impl FnMut(u64) -> Result<()>,
    ) -> Result<Waited> {
        let mut block = |until| self.caller.until_signal(on_signal, || block(until));
        match block(deadline) {
            Err(Errno::CANCELED | Errno::TIMEDOUT) => match self.caller.interruption() {
                Some(interruption) => self.wait_interrupted(interruption, deadline, &mut block),
                None => Ok(Waited::Expired),
            },
            result => result.map(|()| Waited::Ready),
        }
    }

    /// `events` is `POLLIN` or `POLLOUT`.
    #[inline]
    pub(super) fn wait_on(
        self,
        on: Descriptor,
        events: i16,
        deadline: u64,
        on_signal: OnSignal,
    ) -> Result<Waited> {
        let block = |until| self.caller.wait_fd(on.fd, events, until);
        let waited = self.wait(deadline, on_signal, block)?;
        on.ensure_open().map(|()| waited)
    }

    /// Makes a call that moves bytes through `on`.
    #[inline(always)]
    pub(super) fn transfer_on<T>(
        self,
        on: Descriptor,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.transfer(|| on.connection(), body)
    }

    pub(super) fn sleep_until(self, deadline: u64, on_signal: OnSignal) -> Result<()> {
        if allocator::is_calling() {
            let time = super::times::Time::from_nanoseconds(self.time_until(deadline));
            // SAFETY: the time is readable.
            return errno::check(unsafe { real::nanosleep(&time, core::ptr::null_mut()) })
                .map(drop);
        }
        self.wait(deadline, on_signal, |until| self.caller.sleep_until(until)).map(drop)
    }

    pub(super) fn yield_now(self) {
        if allocator::is_calling() {
            // SAFETY: no preconditions.
            unsafe { real::sched_yield() };
        } else {
            self.caller.yield_now();
        }
    }

    /// Runs `work` on the pool, whatever cancel or deadline comes.
    pub(super) fn offload<R>(self, work: impl Fn() -> R) -> R {
        if allocator::is_calling() { work() } else { self.caller.offload(work) }
    }

    /// The deadline for a time-out in nanoseconds.
    pub(super) fn deadline(self, timeout: u64) -> u64 {
        if timeout == FOREVER { FOREVER } else { self.caller.now().saturating_add(timeout) }
    }

    pub(super) fn time_until(self, deadline: u64) -> u64 {
        deadline.saturating_sub(self.caller.now())
    }

    pub(super) fn is_past(self, deadline: u64) -> bool {
        deadline != FOREVER && self.time_until(deadline) == 0
    }
}

/// The pauses between tries, for a wait whose end the kernel does not announce. Each is an eighth
/// of the time waited so far, within limits.
pub(super) struct Pauses {
    call: Call,
    waited: u64,
}

impl Pauses {
    const SHORTEST: u64 = 50_000;
    const LONGEST: u64 = 20_000_000;

    pub(super) fn new(call: Call) -> Self {
        Self { call, waited: 0 }
    }

    pub(super) fn next_length(&mut self) -> u64 {
        let pause = (self.waited / 8).clamp(Self::SHORTEST, Self::LONGEST);
        self.waited += pause;
        pause
    }

    /// When the next pause ends, if it begins now.
    pub(super) fn next_end(&mut self, deadline: u64) -> u64 {
        self.call.deadline(self.next_length()).min(deadline)
    }

    pub(super) fn take(&mut self, deadline: u64, on_signal: OnSignal) -> Result<Waited> {
        if self.call.is_past(deadline) {
            return Ok(Waited::Expired);
        }
        self.call.sleep_until(self.next_end(deadline), on_signal).map(|()| Waited::Ready)
    }

    /// Repeats `attempt` until it has a result.
    pub(super) fn until<T>(mut self, mut attempt: impl FnMut() -> Option<Result<T>>) -> Result<T> {
        loop {
            if let Some(result) = attempt() {
                return result;
            }
            self.take(FOREVER, OnSignal::MayRestart)?;
        }
    }
}

/// For a call that does not wait, and has just failed in a way that invites another try.
#[inline(never)]
pub(super) fn count_failed_try() {
    Caller::current().and_then(Call::begin_if_free).inspect(|it| it.run(|_| ((), None::<Errno>)));
}

/// The result of a pthread function, which is its error.
pub(super) fn as_code(result: Result<()>) -> (c_int, Option<Errno>) {
    (result.map_or_else(|error| error.0, |()| 0), None)
}
