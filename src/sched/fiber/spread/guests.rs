//! The guests of one worker, by scope, so that a cancel looks only at those of its own scope.
//!
//! A scope is known here by the address of its `Spread`. A notice of a cancel may arrive after its
//! scope has gone and another has got the address, so each guest's own scope has the last word.

use core::cell::{Cell, RefCell};
use core::sync::atomic::Ordering::SeqCst;

use super::{Job, Spread};
use crate::ptr::Ptr;
use crate::sched::sys::{Lock, Result};
use crate::sched::util::{AddressMap, List};

/// In each list, those that have been told of a cancel come last. Other threads use only `notices`.
pub(super) struct Guests {
    /// The guests of the scope `usual_key`. Most of the time all are of one scope, and need no
    /// table.
    usual: List<Job>,
    usual_key: Cell<usize>,
    /// Those of all other scopes. No list here is empty.
    others: RefCell<AddressMap<List<Job>>>,
    notices: Lock<Notices>,
}

#[derive(Default)]
struct Notices {
    /// The scopes that have been cancelled since the worker last looked.
    scopes: RefCell<Vec<usize>>,
    /// There was no memory to record one, so the worker must look at every scope.
    is_incomplete: Cell<bool>,
}

fn key(spread: Ptr<Spread>) -> usize {
    spread.as_raw().addr()
}

/// The next guest of this list that has to be cancelled.
fn first_due(jobs: &List<Job>) -> Option<Ptr<Job>> {
    jobs.first().filter(|job| !job.is_told.get() && job.spread.is_cancelled.load(SeqCst))
}

impl Guests {
    pub(super) fn new() -> Self {
        let (usual, usual_key, others) = Default::default();
        Self { usual, usual_key, others, notices: Lock::new(Notices::default()) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.usual.is_empty() && self.others.borrow().is_empty()
    }

    #[inline]
    pub(super) fn add(&self, job: Ptr<Job>) -> Result<()> {
        let key = key(job.spread);
        if self.is_empty() {
            self.usual_key.set(key);
        }
        if key == self.usual_key.get() {
            self.usual.push(job);
        } else {
            let mut others = self.others.borrow_mut();
            others.try_reserve(1)?;
            others.entry(key).or_default().push(job);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn remove(&self, job: Ptr<Job>) {
        let key = key(job.spread);
        if key == self.usual_key.get() {
            return self.usual.remove(job);
        }
        let mut others = self.others.borrow_mut();
        others[&key].remove(job);
        if others[&key].is_empty() {
            others.remove(&key);
        }
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = Ptr<Job>> {
        self.usual.take().chain(self.others.take().into_values().flat_map(|jobs| jobs.take()))
    }

    /// Any thread may call it. It must then wake the worker, which calls `follow_notices`.
    pub(super) fn post_notice(&self, cancelled: Ptr<Spread>) {
        let notices = self.notices.lock();
        let mut scopes = notices.scopes.borrow_mut();
        match scopes.try_reserve(1) {
            Ok(()) => scopes.push(key(cancelled)),
            Err(_) => notices.is_incomplete.set(true),
        }
    }

    pub(super) fn follow_notices(&self) {
        let (scopes, is_incomplete) = {
            let notices = self.notices.lock();
            (notices.scopes.take(), notices.is_incomplete.take())
        };
        scopes.into_iter().for_each(|key| self.cancel_by_key(key));
        let any_due = || self.others.borrow().values().chain([&self.usual]).find_map(first_due);
        while is_incomplete && let Some(job) = any_due() {
            self.cancel(job.spread);
        }
    }

    /// Cancels the guests of this scope, if it is cancelled.
    pub(super) fn cancel(&self, spread: Ptr<Spread>) {
        self.cancel_by_key(key(spread));
    }

    fn cancel_by_key(&self, key: usize) {
        // A callback may end any guest. So each moves to the back before it is told, and the walk
        // has no place to lose.
        let next = || {
            let others = self.others.borrow();
            let jobs = if key == self.usual_key.get() { &self.usual } else { others.get(&key)? };
            first_due(jobs).inspect(|&job| {
                jobs.remove(job);
                jobs.push(job);
            })
        };
        while let Some(job) = next() {
            job.tell_of_cancel();
        }
    }
}
