//! A scheduler: an executor for its fibers, a reactor for its I/O, and the loop that serves both.

mod close;
#[cfg(target_os = "linux")]
mod debugger;
mod embed;
mod exits;
pub(crate) mod holders;
pub(crate) mod io_op;
mod ops;
pub(crate) mod options;
mod owner;
mod pending;
mod run;
pub(crate) mod team;
mod teardown;
#[cfg(test)]
mod tests;

use core::cell::Cell;

pub(crate) use self::close::replace;
pub(crate) use self::close::{close, disown};
use self::ops::Ops;
use self::options::SchedOptions;
use self::owner::Owner;
pub(crate) use self::owner::as_thread;
use super::driver::{AnyDriver, signals};
use super::fiber::Executor;
use super::observe::{Observer, Reports, Settings};
use super::reactor::Reactor;
use super::report::overflow;
use super::seam;
use super::sync::channel::{Caller, ChannelInbox};
use super::sys::fork::{self, ProcessWide};
use super::sys::{Result, allocate, free_unwritten, inspect};
use super::util::List;
use crate::ptr::{Link, Ptr};
use crate::wait::chained;

pub struct Sched {
    pub(crate) executor: Executor,
    pub(crate) reactor: Reactor,
    pub(crate) ops: Ops,
    pub(crate) observer: Observer,
    channels: ChannelInbox,
    owner: Owner,
    is_quiet: Cell<bool>,
    pub(crate) place: Cell<Place>,
    pub(crate) hook: seam::SchedState,
    next: Link<Sched>,
    prev: Link<Sched>,
}

chained!(Sched);

/// Which of the schedulers of an `xco_sched_main` this is.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) index: usize,
    pub(crate) count: usize,
}

// SAFETY: through the list, another thread uses only a scheduler's links and its address. A new
// child uses more, but has no other thread.
unsafe impl Send for List<Sched> {}

/// Every scheduler in the process, for the debugger.
static SCHEDULERS: ProcessWide<List<Sched>> = ProcessWide::new(List::new());

/// Has the library's state put right in any child that the process forks from now on.
pub(crate) fn watch_forks() -> Result<()> {
    /// # Safety
    /// The process is a new child, and has one thread.
    unsafe fn in_child() {
        signals::forget_signals();
        // SAFETY: the child has one thread.
        unsafe {
            owner::forget_all();
            super::report::symbols::forget_reader();
        }
        // If a fiber forked, it is the last of its scheduler's to run here.
        Executor::all_running().for_each(|executor| executor.order.cut_short());
    }
    fork::watch(in_child)
}

impl Sched {
    /// The result is for `free`.
    pub(crate) fn new(options: &SchedOptions) -> Result<Ptr<Self>> {
        options.check()?;
        watch_forks()?;
        overflow::watch_this_thread()?;
        if let Some(result) = seam::new_scheduler(options) {
            return result;
        }
        let reports = Reports::from_environment()?;
        if reports.settings != Settings::default() {
            inspect::at_exit(exits::on_process_exit)?;
        }
        let sched = Self::with_driver(AnyDriver::new(options.driver()?)?, options)?;
        // SAFETY: it is not running, and nobody else knows of it.
        field!(sched, observer).start(reports).inspect_err(|_| unsafe { sched.free() })?;
        Ok(sched)
    }

    pub(crate) fn with_driver(driver: AnyDriver, options: &SchedOptions) -> Result<Ptr<Self>> {
        let executor_options = options.executor()?;
        let memory = allocate::<Self>()?;
        // SAFETY: only addresses are taken from it before it is written.
        let place = unsafe { memory.address() };
        let executor =
            match Executor::new(field!(place, executor), field!(place, reactor), &executor_options)
            {
                Ok(executor) => executor,
                Err(error) => {
                    // SAFETY: it came from `allocate`.
                    unsafe { free_unwritten(memory) };
                    return Err(error);
                }
            };
        let sched = memory.write(Self {
            executor,
            reactor: Reactor::new(driver),
            ops: Ops::new(),
            observer: Observer::new(field!(place, executor)),
            channels: ChannelInbox::new(field!(place, executor)),
            owner: Owner::default(),
            is_quiet: Cell::new(options.is_quiet()),
            place: Cell::new(Place { index: 0, count: 1 }),
            hook: Default::default(),
            next: Cell::new(None),
            prev: Cell::new(None),
        });
        field!(sched, executor).connect();
        sched.claim();
        SCHEDULERS.with(|all| all.push(sched));
        Ok(sched)
    }

    #[inline]
    pub(crate) fn of(executor: Ptr<Executor>) -> Ptr<Self> {
        // SAFETY: every executor is made by `with_driver`.
        unsafe { container_of!(executor, Sched, executor) }
    }

    /// False for a scheduler that another copy of the library made.
    pub(crate) fn exists(sched: Ptr<Self>) -> bool {
        SCHEDULERS.with(|all| all.iter().any(|each| each == sched))
    }

    pub(crate) fn running() -> Option<Ptr<Self>> {
        Executor::running().map(Self::of)
    }

    /// The calling thread, as a channel knows it.
    #[inline]
    pub(crate) fn caller() -> Caller {
        let mailbox = Self::running().map(|sched| field!(sched, channels.mailbox));
        Caller { thread: owner::this_thread(), mailbox }
    }
}

impl Ptr<Sched> {
    #[inline(always)]
    pub(crate) fn executor(self) -> Ptr<Executor> {
        field!(self, executor)
    }

    #[inline(always)]
    pub(crate) fn reactor(self) -> Ptr<Reactor> {
        field!(self, reactor)
    }

    /// Runs `body` with this as the running scheduler.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.claim();
        self.executor().enter(body)
    }
}
