//! The schedulers of a simulated process: keeping track of them, and freeing them.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::sync::atomic::AtomicU32;

use super::stacks::keep_stacks;
use super::{Caller, outside};
use crate::ptr::Ptr;
use crate::sched::fiber::Executor;
use crate::sched::report::dump::dump;
use crate::sched::scheduler::Sched;
use crate::wait::Thread;

#[derive(Default)]
pub struct Schedulers {
    /// Those that have not been freed. The first runs the host's program.
    all: RefCell<Vec<Ptr<Sched>>>,
    /// The rest is what the scheduler would keep in globals. To it, all of a process's threads are
    /// one.
    pub(super) thread_number: Cell<usize>,
    pub tags: RefCell<Vec<AtomicU32>>,
}

impl Schedulers {
    pub fn is_empty(&self) -> bool {
        self.all.borrow().is_empty()
    }

    pub fn first(&self) -> Ptr<Sched> {
        self.all.borrow()[0]
    }

    pub fn add(&self, sched: Ptr<Sched>) {
        self.all.borrow_mut().push(sched);
    }

    pub fn contains(&self, sched: Ptr<Sched>) -> bool {
        self.all.borrow().contains(&sched)
    }

    /// The scheduler whose memory has this address in it is gone.
    pub fn forget(&self, address: usize) {
        let is_other =
            |it: &Ptr<Sched>| address.wrapping_sub(it.as_raw().addr()) >= size_of::<Sched>();
        self.all.borrow_mut().retain(is_other);
    }

    /// Ends the chosen fibers' waits in calls of xco, and makes their next ones fail.
    pub fn cancel_fibers(&self, is_chosen: impl Fn(Caller) -> bool) {
        let mut chosen = Vec::new();
        for sched in self.all.borrow().iter() {
            chosen
                .extend(sched.executor.fibers.live.iter().filter(|&it| is_chosen(Caller::of(it))));
        }
        chosen.into_iter().for_each(|fiber| fiber.cancel());
    }

    pub fn dump(&self, fd: c_int) {
        let all = self.all.borrow().clone();
        outside(|| all.iter().for_each(|sched| _ = dump(&sched.executor, fd, "")));
    }

    /// Takes back all that refers to the fibers' stacks, and returns the schedulers for `free`.
    /// Their threads will not run again.
    pub fn withdraw_waits(&self) -> Vec<Ptr<Sched>> {
        let all = self.all.take();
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
