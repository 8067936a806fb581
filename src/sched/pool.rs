//! A bounded pool of threads for jobs that block. The threads are started as they are needed.
//!
//! One thread, the owner, submits jobs and collects them when they are finished. A job is on the
//! queue, with a pool thread, or on the finished list, and moves only under the pool's lock.
//!
//! Waking a thread takes far longer than a small job. So a thread that has finished one looks for
//! the next for a moment before it sleeps, and the owner does the same for the result.

use core::cell::{Cell, RefCell};
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use super::sys::signal::SignalSet;
use super::sys::thread::Thread;
use super::sys::{Condition, Doorbell, Lock, Patience, Result};
use super::util::List;
use crate::ptr::{Link, Ptr};
use crate::wait::{Chained, chained};

const DEFAULT_THREADS: usize = 8;

/// How long a thread looks for its next job, in nanoseconds. It covers the waking of the owner.
const LOOK_FOR_WORK: u64 = 50_000;
/// How long the owner looks for the result of a job that such a thread has taken.
const LOOK_FOR_RESULT: u64 = 10_000;

// The values of `Pool::results`.
const NONE: u8 = 0;
/// There is none, and the owner is looking, so it needs no doorbell.
const AWAITED: u8 = 1;
const SOME: u8 = 2;

static STARTED: AtomicU64 = AtomicU64::new(0);

/// How many threads all the pools of the process have started.
pub(crate) fn threads_started() -> u64 {
    STARTED.load(Relaxed)
}

/// What a pool does with its jobs. Only `run` is called without the lock. So if the input and the
/// output do not point to the job, the job can be abandoned while it runs.
pub(crate) trait Work {
    type Job: Chained;
    type Input;
    type Output;

    /// Set by the pool while the job is on the queue.
    fn is_queued(job: &Self::Job) -> &Cell<bool>;
    fn input(job: Ptr<Self::Job>) -> Self::Input;
    fn run(input: Self::Input) -> Self::Output;
    /// Stores the output in the job.
    fn finish(job: Ptr<Self::Job>, output: Self::Output);
}

pub(crate) struct Pool<W: Work> {
    shared: Lock<Queues<W::Job>>,
    has_work: Condition,
    /// Counts the jobs that have been submitted, and wraps.
    submitted: AtomicUsize,
    /// Whether the finished list has a job, so that the owner need not lock to see that it has not.
    results: AtomicU8,
    /// Rung when the finished list gets its first job.
    doorbell: Doorbell,

    // The rest is the owner's alone.
    threads: RefCell<Vec<Thread>>,
    limit: Cell<usize>,
    /// The jobs that are neither collected, withdrawn nor abandoned.
    outstanding: Cell<usize>,
    /// Whether a job has gone to a thread that was awake, since the owner last waited.
    has_quick_start: Cell<bool>,
    patience: Patience,
}

struct Queues<J> {
    queue: List<J>,
    queue_length: Cell<usize>,
    finished: List<J>,
    workers: List<Worker<J>>,
    /// Threads that have no job, less jobs that have no thread.
    spare: Cell<isize>,
    /// Whether a thread is looking for a job, and so need not be woken. Only one does.
    is_looking: Cell<bool>,
    is_stopping: Cell<bool>,
}

/// A pool thread's record, on its own stack.
struct Worker<J> {
    /// The job that it is running, unless that has been abandoned.
    job: Link<J>,
    next: Link<Self>,
    prev: Link<Self>,
}

chained!(Worker<J>, J);

extern "C" fn serve<W: Work>(pool: *mut c_void) -> *mut c_void {
    SignalSet::faults().unblock();
    let mut worker = Worker { job: Cell::new(None), next: Cell::new(None), prev: Cell::new(None) };
    // SAFETY: the pool outlives its threads, and the worker leaves its list before this returns.
    let (pool, worker) =
        unsafe { (Ptr::from_raw(pool.cast::<Pool<W>>()), Ptr::from_raw(&raw mut worker)) };
    let (mut shared, patience) = (pool.shared.lock(), Patience::default());
    shared.workers.push(worker);
    while !shared.is_stopping.get() {
        let Some(job) = shared.queue.pop() else {
            pool.has_work.wait(&mut shared);
            continue;
        };
        W::is_queued(&job).set(false);
        shared.queue_length.set(shared.queue_length.get() - 1);
        worker.job.set(Some(job));
        let input = W::input(job);
        drop(shared);
        let output = W::run(input);
        shared = pool.shared.lock();
        shared.spare.set(shared.spare.get() + 1);
        let Some(job) = worker.job.take() else { continue };
        W::finish(job, output);
        shared.finished.push(job);
        let will_look = shared.queue.is_empty() && !shared.is_looking.replace(true);
        let submitted = pool.submitted.load(Relaxed);
        // The owner will take the lock as soon as it hears.
        drop(shared);
        if pool.results.swap(SOME, Relaxed) == NONE {
            pool.doorbell.ring();
        }
        if will_look {
            patience.spin(LOOK_FOR_WORK, || pool.submitted.load(Relaxed) != submitted);
        }
        shared = pool.shared.lock();
        shared.is_looking.update(|is_looking| is_looking && !will_look);
    }
    shared.workers.remove(worker);
    null_mut()
}

impl<W: Work> Pool<W> {
    pub(crate) fn new(doorbell: Doorbell) -> Self {
        Self {
            shared: Lock::new(Queues {
                queue: List::new(),
                queue_length: Cell::new(0),
                finished: List::new(),
                workers: List::new(),
                spare: Cell::new(0),
                is_looking: Cell::new(false),
                is_stopping: Cell::new(false),
            }),
            has_work: Condition::new(),
            submitted: AtomicUsize::new(0),
            results: AtomicU8::new(NONE),
            doorbell,
            threads: RefCell::default(),
            limit: Cell::new(DEFAULT_THREADS),
            outstanding: Cell::new(0),
            has_quick_start: Cell::new(false),
            patience: Patience::default(),
        }
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.outstanding.get() > 0
    }

    /// How many jobs wait for a thread.
    pub(crate) fn queued(&self) -> usize {
        if self.is_busy() { self.shared.lock().queue_length.get() } else { 0 }
    }

    fn forget_one(&self) {
        self.outstanding.set(self.outstanding.get() - 1);
    }

    /// The new thread starts with every signal blocked, so that the program's handlers do not run
    /// on it, except for a fault of its own.
    fn add_thread(&self) -> Result<()> {
        let mut threads = self.threads.borrow_mut();
        threads.try_reserve(1)?;
        let mask = SignalSet::all().block();
        // SAFETY: the contract of `submit`, which has been called if a job needs a thread.
        let thread = unsafe { Thread::start(serve::<W>, (&raw const *self).cast_mut().cast()) };
        mask.set_as_mask();
        threads.push(thread?);
        STARTED.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Starts threads, within the limit, for the queued jobs and `more`. Fails only with no thread.
    fn add_threads(&self, shared: &Queues<W::Job>, more: isize) -> Result<()> {
        let threads = || self.threads.borrow().len();
        while shared.spare.get() < more && threads() < self.limit.get() {
            if let Err(error) = self.add_thread() {
                return if threads() == 0 { Err(error) } else { Ok(()) };
            }
            shared.spare.set(shared.spare.get() + 1);
        }
        Ok(())
    }

    /// Threads that have been started stay, even if there are more than `limit`.
    pub(crate) fn set_limit(&self, limit: usize) -> Result<()> {
        self.limit.set(limit);
        self.add_threads(&self.shared.lock(), 0)
    }

    /// # Safety
    /// The pool stays in place until `stop` has been called.
    pub(crate) unsafe fn submit(&self, job: Ptr<W::Job>) -> Result<()> {
        let shared = self.shared.lock();
        self.add_threads(&shared, 1)?;
        W::is_queued(&job).set(true);
        shared.queue.push(job);
        shared.queue_length.set(shared.queue_length.get() + 1);
        shared.spare.set(shared.spare.get() - 1);
        let is_expected = shared.is_looking.get() && shared.queue_length.get() == 1;
        drop(shared);
        self.submitted.fetch_add(1, Relaxed);
        if is_expected {
            self.has_quick_start.set(true);
        } else {
            self.has_work.wake_one();
        }
        self.outstanding.set(self.outstanding.get() + 1);
        Ok(())
    }

    /// True if the job had not started, and now never will.
    pub(crate) fn withdraw(&self, job: Ptr<W::Job>) -> bool {
        let shared = self.shared.lock();
        let was_queued = W::is_queued(&job).replace(false);
        if was_queued {
            shared.queue.remove(job);
            shared.queue_length.set(shared.queue_length.get() - 1);
            shared.spare.set(shared.spare.get() + 1);
            self.forget_one();
        }
        was_queued
    }

    /// True if the job is running. Its thread then carries on, but drops the output.
    pub(crate) fn abandon(&self, job: Ptr<W::Job>) -> bool {
        let shared = self.shared.lock();
        let worker = shared.workers.iter().find(|worker| worker.job.get() == Some(job));
        if let Some(worker) = worker {
            worker.job.set(None);
            self.forget_one();
        }
        worker.is_some()
    }

    /// For an owner that is about to sleep: waits a moment for a job that has started at once. True
    /// if there is something to collect.
    #[inline]
    pub(crate) fn await_quick_job(&self) -> bool {
        let change = |from, to| self.results.compare_exchange(from, to, Relaxed, Relaxed).is_ok();
        if !self.has_quick_start.take() || !self.is_busy() || !change(NONE, AWAITED) {
            return false;
        }
        self.patience.spin(LOOK_FOR_RESULT, || self.results.load(Relaxed) == SOME);
        !change(AWAITED, NONE)
    }

    /// Hands over the jobs that are finished, in the order in which they ended.
    #[inline]
    pub(crate) fn collect(&self, mut receive: impl FnMut(Ptr<W::Job>)) {
        if self.results.load(Relaxed) != SOME {
            return;
        }
        let shared = self.shared.lock();
        self.results.store(NONE, Relaxed);
        let finished = shared.finished.take();
        drop(shared);
        for job in finished {
            self.forget_one();
            receive(job);
        }
    }

    /// Ends the threads, once they have finished what they are running. No job is queued.
    pub(crate) fn stop(&self) {
        self.shared.lock().is_stopping.set(true);
        self.has_work.wake_all();
        self.threads.take().into_iter().for_each(Thread::join);
    }
}
