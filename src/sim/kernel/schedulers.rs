//! The schedulers of a simulated process: keeping track of them, and freeing them.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use std::collections::BTreeMap;

use super::outside;
use super::stacks::keep_stacks;
use crate::ptr::Ptr;
use crate::sched::fiber::Executor;
use crate::sched::report::dump::dump;
use crate::sched::scheduler::Sched;
use crate::wait::Thread;

#[derive(Clone, Copy)]
pub struct Listed {
    sched: Ptr<Sched>,
    /// Tells the order in which they were made.
    serial: u64,
    /// Whether the kernel has made it, to run a pthread.
    is_own: bool,
}

#[derive(Default)]
pub struct Schedulers {
    /// Those that have not been freed, by their addresses.
    all: RefCell<BTreeMap<usize, Listed>>,
    count: Cell<u64>,
    /// Set while the kernel makes one.
    pub(super) is_next_own: Cell<bool>,
    /// What the scheduler would keep in a global.
    pub tags: RefCell<Vec<AtomicU32>>,
}

impl Schedulers {
    pub fn add(&self, sched: Ptr<Sched>) {
        self.count.update(|count| count + 1);
        let listed = Listed { sched, serial: self.count.get(), is_own: self.is_next_own.get() };
        self.all.borrow_mut().insert(sched.as_raw().addr(), listed);
    }

    pub fn contains(&self, sched: Ptr<Sched>) -> bool {
        self.all.borrow().contains_key(&sched.as_raw().addr())
    }

    /// The scheduler whose memory has this address in it is gone.
    pub fn forget(&self, address: usize) {
        let mut all = self.all.borrow_mut();
        let within = address.saturating_sub(size_of::<Sched>() - 1)..=address;
        if let Some((&start, _)) = all.range(within).next_back() {
            all.remove(&start);
        }
    }

    /// For the first fiber of a pthread's own scheduler, which is ending. If it has spawned others,
    /// the scheduler stays for them and their handles until the process ends.
    pub(super) fn let_own_end(&self) {
        let listed = |sched: Ptr<Sched>| self.all.borrow().get(&sched.as_raw().addr()).copied();
        if let Some(Listed { sched, is_own: true, .. }) = Sched::running().and_then(listed)
            && sched.executor.fibers.last_id.get() == 1
        {
            field!(sched, executor.inbox).release();
        }
    }

    /// Frees a pthread's own scheduler, which has run to its end.
    ///
    /// # Safety
    /// Nothing refers to it any more.
    pub(super) unsafe fn free_own(sched: Ptr<Sched>) {
        // SAFETY: the caller's contract.
        unsafe { Self::free(Listed { sched, serial: 0, is_own: true }) }
    }

    fn in_order(all: &BTreeMap<usize, Listed>) -> Vec<Listed> {
        let mut all = Vec::from_iter(all.values().copied());
        all.sort_unstable_by_key(|listed| listed.serial);
        all
    }

    pub fn dump(&self, fd: c_int) {
        let all = Self::in_order(&self.all.borrow());
        let has_fibers = |it: &&Listed| !it.sched.executor.fibers.live.is_empty();
        outside(|| {
            all.iter().filter(has_fibers).for_each(|it| _ = dump(&it.sched.executor, fd, ""))
        });
    }

    /// Takes back all that refers to the fibers' stacks, and returns the schedulers for `free`, the
    /// newest first. Their threads will not run again.
    pub fn withdraw_waits(&self) -> impl Iterator<Item = Listed> + use<> {
        let all = Self::in_order(&self.all.take());
        for &Listed { sched, .. } in all.iter().rev() {
            sched.executor().enter(|| sched.wind_down());
        }
        all.into_iter().rev()
    }

    /// # Safety
    /// The scheduler came from `withdraw_waits`, and its process is current.
    pub unsafe fn free(Listed { sched, is_own, .. }: Listed) {
        // SAFETY: the caller's contract.
        unsafe {
            if is_own {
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
