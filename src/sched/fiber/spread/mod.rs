//! Work stealing, for scopes with `XCO_FIBER_SPREAD`.
//!
//! Each scheduler of an `xco_sched_main` has a *worker*. A member of such a scope is a *job* on a
//! worker's deque until some worker starts it. On the opener's thread it then becomes an ordinary
//! member. On any other it is a *guest*, and the job goes back as a message when it has ended. So
//! only the opener's thread ever touches a scope, apart from the few atomics of its `Spread`.
//!
//! Whatever another thread sends to a scope comes from a member or its descendant, and so arrives
//! before the message that says that member has ended. That keeps the scope alive for it.

mod deques;
mod guests;
mod stall;
mod worker;

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

pub(crate) use self::worker::{Search, Worker, Workers};
use super::{Executor, Fiber, FiberScope, Message, Spawn};
use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Errno, Result, allocate, free};
use crate::wait::chained;

/// The part of a scope that other threads use.
pub(super) struct Spread {
    scope: Ptr<FiberScope>,
    /// The worker of the opener's thread.
    home: Ptr<Worker>,
    /// A canceller sets the first and then reads the second. A worker that starts a guest does the
    /// reverse. So one of them cancels the guest.
    is_cancelled: AtomicBool,
    has_guests: AtomicBool,
    /// The members that other threads have spawned, and that the scope has not counted yet.
    uncounted: AtomicUsize,
    /// Sent once at most, if another thread is the first to cancel the scope.
    cancel: Message,
}

pub(super) struct Job {
    spawn: Spawn,
    spread: Ptr<Spread>,
    /// Whether its scope's worker counts it as being on another thread.
    is_away: Cell<bool>,
    /// Set once it has started as a guest, or could not.
    has_started: Cell<bool>,
    fiber: Link<Fiber>,
    /// Whether the scope's cancellation has been passed on to that fiber.
    is_told: Cell<bool>,
    failure: Cell<Option<Errno>>,
    /// Whether the deadline that it had from its scope has ended one of its calls.
    pub(super) has_timed_out: Cell<bool>,
    message: Message,
    /// Its place on a deque, and then among its worker's guests.
    next: Link<Job>,
    prev: Link<Job>,
}

chained!(Job);

impl Spread {
    /// Only the address of `scope` is used here.
    pub(super) fn new(
        scope: Ptr<FiberScope>,
        home: Ptr<Worker>,
        is_cancelled: bool,
    ) -> Result<Ptr<Self>> {
        fn cancel(spread: Ptr<Spread>, _: usize) {
            spread.home.note_received();
            spread.scope.cancel();
        }
        home.workers.note_use();
        Ok(allocate()?.write(Self {
            scope,
            home,
            is_cancelled: AtomicBool::new(is_cancelled),
            has_guests: AtomicBool::new(false),
            uncounted: AtomicUsize::new(0),
            // SAFETY: the message lies in this field.
            cancel: unsafe { Message::new(home.executor, callback!(Spread, cancel, cancel)) },
        }))
    }

    /// The calling thread's worker, unless that is the opener's thread.
    #[inline]
    pub(super) fn visitor(&self) -> Option<Ptr<Worker>> {
        Executor::running()?.worker.get().filter(|&worker| worker != self.home)
    }

    /// False in a forked child and while the schedulers are being freed, when nothing would take a
    /// job off a deque.
    pub(super) fn takes_jobs(&self) -> bool {
        !self.home.workers.is_over() && !self.home.executor.reactor.is_inherited()
    }

    pub(super) fn take_uncounted(&self) -> usize {
        if self.uncounted.load(Relaxed) == 0 { 0 } else { self.uncounted.swap(0, Relaxed) }
    }
}

impl Ptr<Spread> {
    /// Has every worker cancel its guests of this scope. True if the scope was not cancelled yet.
    pub(super) fn cancel_guests(self) -> bool {
        let is_first = !self.is_cancelled.swap(true, SeqCst);
        if is_first && self.has_guests.load(SeqCst) && self.takes_jobs() {
            self.home.workers.announce_cancel(self);
        }
        is_first
    }

    fn new_job(self, spawn: &Spawn) -> Result<Ptr<Job>> {
        Ok(allocate()?.write(Job {
            spawn: Spawn { runs_at_once: false, ..*spawn },
            spread: self,
            is_away: Cell::new(false),
            has_started: Cell::new(false),
            fiber: Cell::new(None),
            is_told: Cell::new(false),
            failure: Cell::new(None),
            has_timed_out: Cell::new(false),
            // SAFETY: the message lies in this field.
            message: unsafe { Message::new(self.home.executor, callback!(Job, message, arrived)) },
            next: Cell::new(None),
            prev: Cell::new(None),
        }))
    }

    /// On the opener's thread, for a member that has its place in the scope.
    pub(super) fn push(self, spawn: &Spawn) -> Result<()> {
        self.new_job(spawn).map(|job| self.home.push(job))
    }

    /// A spawn on the thread of `visitor`.
    pub(super) fn spawn_from(self, visitor: Ptr<Worker>, spawn: &Spawn) -> Result<()> {
        if self.is_cancelled.load(Relaxed) {
            // A caller that returns this error must be cancelled by then, or it would have failed.
            visitor.cancel_guests(self);
            return Err(Errno::CANCELED);
        }
        if visitor.executor.reactor.is_inherited() {
            return Err(Errno::CHILD);
        }
        let job = self.new_job(spawn)?;
        if self.scope.limit == usize::MAX {
            self.uncounted.fetch_add(1, Relaxed);
            job.count_as_away();
            visitor.push(job);
        } else {
            // Only the opener's thread knows whether there is room.
            visitor.send(field!(job, message));
        }
        Ok(())
    }

    /// A cancel on the thread of `visitor`.
    pub(super) fn cancel_from(self, visitor: Ptr<Worker>) {
        if self.cancel_guests() {
            visitor.send(field!(self, cancel));
        }
        visitor.cancel_guests(self);
    }
}

/// A job has come to the opener's thread, either to ask for a place or because it has ended.
fn arrived(job: Ptr<Job>, _: usize) {
    job.spread.home.note_received();
    let (scope, has_started) = (job.spread.scope, job.has_started.get());
    let (failure, has_timed_out) = (job.failure.get(), job.has_timed_out.get());
    let spawn = job.come_home();
    if !has_started {
        return scope.admit_from_elsewhere(&spawn);
    }
    if has_timed_out {
        scope.note_interruption(Errno::TIMEDOUT);
    }
    scope.member_ended(failure);
}

impl Ptr<Job> {
    pub(super) fn scope(self) -> Ptr<FiberScope> {
        self.spread.scope
    }

    fn count_as_away(self) {
        if !self.is_away.replace(true) {
            self.spread.home.jobs_away.fetch_add(1, Relaxed);
        }
    }

    /// Frees the job, which is on no list, and returns what it was to do.
    fn into_spawn(self) -> Spawn {
        let spawn = self.spawn;
        // SAFETY: a job has one holder at a time, and that is done with it.
        unsafe { free(self) };
        spawn
    }

    /// `into_spawn`, on the opener's thread.
    fn come_home(self) -> Spawn {
        if self.is_away.get() {
            self.spread.home.jobs_away.fetch_sub(1, Relaxed);
        }
        self.into_spawn()
    }

    /// Gives the job a fiber on the thread of `worker`.
    fn start_on(self, worker: Ptr<Worker>) {
        let spread = self.spread;
        if worker == spread.home {
            return spread.scope.start_or_fail(&self.come_home());
        }
        self.has_started.set(true);
        let spawn =
            |()| worker.executor.spawn(&self.spawn).inspect_err(|_| worker.guests.remove(self));
        let Ok(fiber) = worker.guests.add(self).and_then(spawn) else {
            self.spawn.discard();
            return self.go_home(worker, Some(Errno::NOMEM));
        };
        self.fiber.set(Some(fiber));
        fiber.membership.job.set(Some(self));
        fiber.inherit_deadline(spread.scope.deadline);
        if !spread.has_guests.load(SeqCst) {
            spread.has_guests.store(true, SeqCst);
        }
        if spread.is_cancelled.load(SeqCst) {
            self.tell_of_cancel();
        }
    }

    fn tell_of_cancel(self) {
        self.is_told.set(true);
        self.fiber.get().inspect(|fiber| fiber.cancel());
    }

    pub(super) fn end_as_guest(self, worker: Ptr<Worker>, failure: Option<Errno>) {
        worker.guests.remove(self);
        self.go_home(worker, failure);
    }

    /// Tells the job's scope, from the thread of `worker`, that the job has ended.
    fn go_home(self, worker: Ptr<Worker>, failure: Option<Errno>) {
        self.failure.set(failure);
        if worker.workers.is_over() {
            // The schedulers are being freed, and its scope may be gone.
            self.into_spawn();
        } else {
            worker.send(field!(self, message));
        }
    }
}
