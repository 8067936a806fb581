//! The schedulers of a simulated process: making, running and freeing them.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;

use super::stacks::keep_stacks;
use super::{Caller, Simulated, outside};
use crate::ptr::Ptr;
use crate::sched::driver::AnyDriver;
use crate::sched::fiber::Executor;
use crate::sched::report::dump::dump;
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::SchedOptions;
pub(crate) use crate::sched::scheduler::{as_thread, close};
use crate::sim::wait::Wait;
use crate::sim::{Errno, Result, current};
use crate::wait::Thread;

/// Those that have not been freed. The first runs the host's program.
#[derive(Default)]
pub struct Schedulers(RefCell<Vec<Ptr<Sched>>>);

fn driver_of(sched: &Sched) -> Option<&Simulated> {
    match &sched.reactor.driver {
        AnyDriver::Simulated(driver) => Some(driver),
        _ => None,
    }
}

/// `Sched::new` in a simulation. `None` elsewhere.
pub(crate) fn new_scheduler(options: &SchedOptions) -> Option<Result<Ptr<Sched>>> {
    let process = current()?;
    let sched = Sched::with_driver(AnyDriver::Simulated(Simulated::new(process)), options);
    Some(sched.inspect(|&sched| {
        process.schedulers.0.borrow_mut().push(sched);
        if let Some(recorder) = &process.host.world.recorder {
            field!(sched, observer).join(recorder.timeline(), process.host.index);
        }
    }))
}

/// Calls `run`, which runs the scheduler. In a simulated fiber that happens on a new thread, so
/// that only the fiber is blocked meanwhile.
pub(crate) fn run_scheduler<R>(sched: Ptr<Sched>, run: impl FnOnce() -> Result<R>) -> Result<R> {
    let process = match (current(), driver_of(&sched)) {
        (None, None) => return run(),
        (Some(process), Some(_)) if process.schedulers.0.borrow().contains(&sched) => process,
        _ => return Err(Errno::PERM),
    };
    if process.caller().fiber().is_none() {
        return run();
    }
    let (run, result) = (Cell::new(Some(run)), Cell::new(None));
    process.run_on_new_thread(Wait::Firm("xco_sched_run"), &|| {
        result.set(run.take().map(|run| run()))
    })?;
    result.take().expect("the thread has run")
}

impl Schedulers {
    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    pub fn first(&self) -> Ptr<Sched> {
        self.0.borrow()[0]
    }

    /// The driver's scheduler is being freed. False if that was known.
    pub fn forget(&self, driver: &Simulated) -> bool {
        let is_its =
            |sched: &mut Ptr<Sched>| driver_of(sched).is_some_and(|it| core::ptr::eq(it, driver));
        self.0.borrow_mut().extract_if(.., is_its).count() > 0
    }

    /// Ends the chosen fibers' waits in calls of xco, and makes their next ones fail.
    pub fn cancel_fibers(&self, is_chosen: impl Fn(Caller) -> bool) {
        let mut chosen = Vec::new();
        for sched in self.0.borrow().iter() {
            chosen
                .extend(sched.executor.fibers.live.iter().filter(|&it| is_chosen(Caller::of(it))));
        }
        chosen.into_iter().for_each(|fiber| fiber.cancel());
    }

    pub fn dump(&self, fd: c_int) {
        let all = self.0.borrow().clone();
        outside(|| all.iter().for_each(|sched| _ = dump(&sched.executor, fd, "")));
    }

    /// Takes back all that refers to the fibers' stacks, and returns the schedulers for `free`.
    /// Their threads will not run again.
    pub fn withdraw_waits(&self) -> Vec<Ptr<Sched>> {
        let all = self.0.take();
        for &sched in all.iter().rev() {
            sched.executor().enter(|| sched.wind_down());
        }
        all
    }

    /// # Safety
    /// The scheduler came from `withdraw_waits`, and its process is current.
    pub unsafe fn free(sched: Ptr<Sched>, is_first: bool) {
        // SAFETY: the caller's contract.
        unsafe {
            if is_first {
                keep_stacks(sched.executor());
            }
            sched.free();
        }
    }
}

/// Runs `body`, which may switch to another simulated thread, with no scheduler running.
#[inline]
pub fn in_other_thread<R>(body: impl FnOnce() -> R) -> R {
    Executor::aside(|| Thread::aside(body))
}
