//! Schedulers
//!
//! A scheduler runs many fibers on one OS thread. All calls on it, and all signalling of the events
//! that its fibers wait on, belong to that thread, except where a comment says otherwise. It may be
//! made on one thread and handed to another.

use core::cell::Cell;
use core::ffi::c_int;
use core::ptr::{fn_addr_eq, null_mut};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::fiber::Fibers;
use super::host::Host;
use super::io::Engine;
use super::options::{Clock, SchedOptions, XCO_SCHED_QUIET, setting};
use super::order::Picker;
use super::os::fork::{self, Shared};
use super::os::{Errno, Result, ToC, allocate, free};
use super::pool::Pool;
use super::remote::{self, Remote};
use super::report::overflow;
use super::stack::{Class, Stacks, guard_kind};
use super::wheel::Wheel;
use crate::ptr::{Link, Ptr, store};
use crate::runtime::Runtime;
use crate::wait::{List, Thread, chained};

pub struct Sched {
    pub(super) runtime: Runtime,
    pub(super) timers: Ptr<Wheel>,
    pub(super) picker: Picker,
    pub(super) fibers: Fibers,
    pub(super) clock: Clock,
    pub(super) quiet: bool,
    pub(super) is_running: Cell<bool>,
    /// While it runs: the scheduler inside which it does.
    pub(super) outer: Link<Sched>,

    pub(super) stacks: Stacks,
    pub(super) default_stacks: Ptr<Class>,
    pub(super) io: Engine,
    pub(super) host: Host,
    pub(super) pool: Pool,
    pub(super) thread: Thread,
    pub(super) remote: Remote,

    /// The process that made it, and the thread that made it or ran it last.
    generation: usize,
    owner: AtomicUsize,
    pub(super) next: Link<Sched>,
    prev: Link<Sched>,
}

chained!(Sched);

/// Every scheduler in the process.
pub(super) static SCHEDULERS: Shared<List<Sched>> = Shared::new(List::new());

thread_link! {
    static RUNNING;
    fn running() -> Sched;
}

fn this_thread() -> usize {
    running().as_raw().addr()
}

impl Sched {
    fn new(options: &SchedOptions) -> Result<Ptr<Self>> {
        fork::watch()?;
        overflow::watch_this_thread()?;
        let stacks = Stacks::new(options.guard_size, guard_kind(setting(c"XCO_STACK_GUARD"))?);
        let default_stacks = stacks.class(options.stack_size)?;
        let picker = Picker::new(options.seed);
        picker.make_room(0)?;
        let io = Engine::new(options.flags)?;

        let timers = allocate::<Wheel>()?;
        timers.init(0);
        // SAFETY: nothing refers to the wheel yet.
        let sched = allocate::<Self>().inspect_err(|_| unsafe { free(timers) })?;
        sched.write(Self {
            runtime: Runtime::new(),
            timers,
            fibers: Fibers::new(picker.is_fifo()),
            picker,
            clock: options.clock,
            quiet: options.flags & XCO_SCHED_QUIET != 0,
            is_running: Cell::new(false),
            outer: Cell::new(None),
            stacks,
            default_stacks,
            io,
            host: Host::new(),
            pool: Pool::new(),
            thread: Thread::new(field!(sched, thread), Some(remote::WAKE), null_mut()),
            remote: Remote::default(),
            generation: fork::generation(),
            owner: AtomicUsize::new(this_thread()),
            next: Cell::new(None),
            prev: Cell::new(None),
        });
        sched.timers.source.now.set(sched.now());
        sched.runtime.timers.set(Some(field!(timers, source)));
        field!(sched, runtime).attach(Some(field!(sched, thread)));
        SCHEDULERS.with(|all| all.push(sched));
        Ok(sched)
    }

    pub(super) fn running() -> Option<Ptr<Self>> {
        running().get()
    }

    /// The running scheduler, and those inside which it runs.
    pub(super) fn all_running() -> impl Iterator<Item = Ptr<Self>> {
        core::iter::successors(Self::running(), |sched| sched.outer.get())
    }

    pub(super) fn of_runtime(runtime: Ptr<Runtime>) -> Option<Ptr<Self>> {
        let thread = runtime.thread.get()?;
        let is_ours = thread.wakeup.is_some_and(|hook| fn_addr_eq(hook, remote::WAKE));
        // SAFETY: only a scheduler's thread has that hook.
        let sched = is_ours.then(|| unsafe { container_of!(thread, Sched, thread) })?;
        (field!(sched, runtime) == runtime).then_some(sched)
    }

    /// Whether this is a forked child's copy, which shares its poller with the parent.
    pub(super) fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    /// The first of this thread's schedulers, running or not, that passes `test`.
    pub(super) fn find_on_this_thread(test: impl Fn(&Self) -> bool) -> Option<Ptr<Self>> {
        let ours =
            |sched: &Self| sched.owner.load(Relaxed) == this_thread() && !sched.is_inherited();
        SCHEDULERS.with(|all| all.iter().find(|sched| ours(sched) && test(sched)))
    }
}

impl Drop for Sched {
    fn drop(&mut self) {
        // SAFETY: the wheel is ours.
        unsafe { free(self.timers) }
    }
}

impl Ptr<Sched> {
    /// Runs `body` with this as the running scheduler.
    pub(super) fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.is_running.set(true);
        if self.owner.load(Relaxed) != this_thread() {
            // Under the lock, since the last owner may be looking at it in `find_on_this_thread`.
            SCHEDULERS.with(|_| self.owner.store(this_thread(), Relaxed));
        }
        self.outer.set(running().replace(Some(self)));
        let result = field!(self, thread).enter(body);
        running().set(self.outer.take());
        self.is_running.set(false);
        result
    }
}

/// Makes a scheduler and stores it in `out`, or NULL if that fails. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_new(
    out: Option<Ptr<Option<Ptr<Sched>>>>,
    options: *const SchedOptions,
) -> c_int {
    if out.is_none() {
        return Errno::INVAL.to_c();
    }
    // SAFETY: the caller's contract.
    let sched = unsafe { SchedOptions::read(options) }.and_then(|options| Sched::new(&options));
    store(out, sched.ok());
    sched.map(drop).to_c()
}

/// The scheduler that is running on this thread, or NULL.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_self() -> Option<Ptr<Sched>> {
    Sched::running()
}

/// The scheduler's runtime, with its timer source and its thread attached, for wakers, timers and
/// ops of your own. Leave running it to `xco_sched_run`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_runtime(sched: Ptr<Sched>) -> Ptr<Runtime> {
    field!(sched, runtime)
}
