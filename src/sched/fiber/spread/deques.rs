//! A deque of jobs for each worker, and the handshake that lets a worker with no job sleep.
//!
//! A worker pushes and pops at the back of its own deque, so it walks a tree of jobs depth first.
//! Others steal from the front, where the oldest and so usually the largest job is.
//!
//! A worker that wants to sleep marks itself idle, and then looks at each deque under its lock. One
//! that pushes looks for an idle worker after it has had that lock. So either the sleeper sees the
//! job, or the pusher sees the mark.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::ptr::Ptr;
use crate::sched::sys::Lock;
use crate::sched::util::{Apart, List};
use crate::wait::Chained;

pub(super) struct Deque<J> {
    jobs: Lock<List<J>>,
    /// Written under the lock, so that an empty deque can be passed over without it.
    has_jobs: AtomicBool,
    /// Whether its worker wants to be woken for the next job.
    is_idle: AtomicBool,
}

pub(super) struct Deques<J> {
    all: Vec<Apart<Deque<J>>>,
    /// How many are marked idle, so that a push need not look at each.
    idle_count: AtomicUsize,
}

impl<J: Chained> Deques<J> {
    /// `room` has capacity for `count` deques. Every worker starts as idle.
    pub(super) fn new(mut room: Vec<Apart<Deque<J>>>, count: usize) -> Self {
        room.resize_with(count, || {
            let (has_jobs, is_idle) = (AtomicBool::new(false), AtomicBool::new(true));
            Apart(Deque { jobs: Lock::new(List::new()), has_jobs, is_idle })
        });
        Self { all: room, idle_count: AtomicUsize::new(count) }
    }

    /// Every worker but `own`, starting with the next.
    fn others(&self, own: usize) -> impl Iterator<Item = usize> + use<J> {
        (own + 1..self.all.len()).chain(0..own)
    }

    /// Returns the worker that the caller must now wake, if there is one.
    pub(super) fn push(&self, own: usize, job: Ptr<J>) -> Option<usize> {
        let deque = &self.all[own].0;
        let jobs = deque.jobs.lock();
        jobs.push(job);
        deque.has_jobs.store(true, Relaxed);
        drop(jobs);
        if self.idle_count.load(Relaxed) == 0 {
            return None;
        }
        self.others(own).find(|&other| self.clear_idle(other))
    }

    #[inline]
    fn take(
        &self,
        index: usize,
        choose: impl FnOnce(&List<J>) -> Option<Ptr<J>>,
    ) -> Option<Ptr<J>> {
        let deque = &self.all[index].0;
        if !deque.has_jobs.load(Acquire) {
            return None;
        }
        let jobs = deque.jobs.lock();
        let job = choose(&jobs)?;
        jobs.remove(job);
        deque.has_jobs.store(!jobs.is_empty(), Release);
        Some(job)
    }

    pub(super) fn pop(&self, own: usize) -> Option<Ptr<J>> {
        self.take(own, List::last)
    }

    /// What `note` does with the job happens before its deque's worker can see that it has gone.
    pub(super) fn steal(&self, own: usize, note: impl Fn(Ptr<J>)) -> Option<Ptr<J>> {
        let oldest = |jobs: &List<J>| jobs.first().inspect(|&job| note(job));
        self.others(own).find_map(|other| self.take(other, oldest))
    }

    /// True if the worker may sleep, because no other has a job and the next push will wake one.
    pub(super) fn mark_idle(&self, own: usize) -> bool {
        if !self.all[own].0.is_idle.load(Relaxed) {
            // The count comes first, so that it is never below the number of marks.
            self.idle_count.fetch_add(1, Relaxed);
            self.all[own].0.is_idle.store(true, Release);
        }
        self.others(own).all(|other| self.all[other].0.jobs.lock().is_empty())
    }

    /// True if the worker was marked idle.
    pub(super) fn clear_idle(&self, index: usize) -> bool {
        let is_idle = &self.all[index].0.is_idle;
        let was_idle = is_idle.load(Relaxed) && is_idle.swap(false, Acquire);
        if was_idle {
            self.idle_count.fetch_sub(1, Relaxed);
        }
        was_idle
    }
}
