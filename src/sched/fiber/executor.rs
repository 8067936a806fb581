//! What the fibers of one scheduler share: the ready queue, the timers, the clock and the stacks.

use core::cell::Cell;

use super::dispatch::Dispatcher;
use super::inbox::Inbox;
use super::life::Fibers;
use super::order::RunOrder;
use super::schedule::Schedule;
use super::scope::Scopes;
use super::spread::Worker;
use crate::coro::Coro;
use crate::ptr::{Link, Ptr};
use crate::runtime::Runtime;
use crate::sched::reactor::Reactor;
use crate::sched::stack::{Class, Stacks, guard_kind};
use crate::sched::sys::ambient::Ambient;
use crate::sched::sys::process::with_setting;
use crate::sched::sys::{Result, free};
use crate::sched::timer::Wheel;
use crate::wait::Thread;

pub(crate) struct ExecutorOptions {
    pub(crate) has_virtual_clock: bool,
    /// These two are whole numbers of pages.
    pub(crate) stack_size: usize,
    pub(crate) guard_size: usize,
    pub(crate) seed: u64,
}

pub(crate) struct Executor {
    pub(crate) runtime: Runtime,
    pub(crate) timers: Ptr<Wheel>,
    pub(crate) order: RunOrder,
    pub(super) dispatcher: Dispatcher,
    /// No reading of the clock that the program has been given is later than this.
    pub(super) latest_reading: Cell<u64>,
    pub(crate) fibers: Fibers,
    pub(super) scopes: Scopes,
    /// Set if its scopes may share members with the other threads of an `xco_sched_main`.
    pub(crate) worker: Link<Worker>,
    pub(crate) reactor: Ptr<Reactor>,
    /// The virtual clock is the time of the timers' latest advance.
    pub(crate) has_virtual_clock: bool,
    pub(crate) stacks: Stacks,
    pub(super) default_stacks: Ptr<Class>,
    pub(crate) inbox: Inbox,
    pub(super) tidying: Schedule,
    is_running: Cell<bool>,
    was_abandoned: Cell<bool>,
    /// While it runs: the executor inside which it does.
    outer: Link<Executor>,
}

thread_link! {
    static RUNNING;
    fn running() -> Executor;
}

impl Executor {
    /// An executor that is to be stored at `place`. Only the addresses of `place` and `reactor` are
    /// used here. Call `connect` once both are there.
    pub(crate) fn new(
        place: Ptr<Self>,
        reactor: Ptr<Reactor>,
        options: &ExecutorOptions,
    ) -> Result<Self> {
        let stacks = Stacks::new(options.guard_size, with_setting(c"XCO_STACK_GUARD", guard_kind)?);
        let default_stacks = stacks.class(options.stack_size)?;
        let order = RunOrder::new(options.seed);
        order.make_room(0)?;
        Ok(Self {
            runtime: Runtime::new(),
            timers: Wheel::new(0)?,
            dispatcher: Dispatcher::new(order.is_fifo()),
            fibers: Fibers::new(!order.is_fifo() || !Coro::can_hand_off()),
            order,
            latest_reading: Cell::new(0),
            scopes: Scopes::default(),
            worker: Cell::new(None),
            reactor,
            has_virtual_clock: options.has_virtual_clock,
            stacks,
            default_stacks,
            inbox: Inbox::new(field!(place, inbox), reactor),
            tidying: Schedule::new(),
            is_running: Cell::new(false),
            was_abandoned: Cell::new(false),
            outer: Cell::new(None),
        })
    }

    #[inline]
    pub(crate) fn running() -> Option<Ptr<Self>> {
        running().get()
    }

    /// Runs `body` with no running executor.
    #[inline]
    pub(crate) fn aside<R>(body: impl FnOnce() -> R) -> R {
        let own = running().take();
        let result = body();
        running().set(own);
        result
    }

    /// The running executor, and those inside which it runs.
    pub(crate) fn all_running() -> impl Iterator<Item = Ptr<Self>> {
        core::iter::successors(Self::running(), |executor| executor.outer.get())
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_running.get()
    }

    /// If it is running, it no longer is: its thread is ending, and will not return from `enter`.
    pub(crate) fn abandon_run(&self) {
        if self.is_running.replace(false) {
            self.outer.set(None);
            self.was_abandoned.set(true);
        }
    }

    pub(crate) fn was_abandoned(&self) -> bool {
        self.was_abandoned.get()
    }

    /// For a thread whose runs have been abandoned.
    pub(crate) fn forget_running() {
        running().set(None);
        Coro::forget_current();
        Thread::forget_current();
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // SAFETY: the wheel is ours.
        unsafe { free(self.timers) }
    }
}

impl Ptr<Executor> {
    /// Attaches the timers and the inbox to the runtime.
    pub(crate) fn connect(self) {
        self.timers.source.now.set(self.now());
        self.runtime.timers.set(Some(field!(self.timers, source)));
        field!(self, runtime).attach(Some(field!(self, inbox.thread)));
    }

    /// Runs `body` with this as the running executor.
    pub(crate) fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.is_running.set(true);
        self.outer.set(running().replace(Some(self)));
        let ambient = Ambient::of_this_thread();
        self.dispatcher.ambient.set(ambient);
        let exceptions = ambient.exceptions.take();
        let result = field!(self, inbox.thread).enter(body);
        ambient.exceptions.set(exceptions);
        running().set(self.outer.take());
        self.is_running.set(false);
        result
    }
}
