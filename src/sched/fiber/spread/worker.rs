//! The workers of one `xco_sched_main`: finding the next job, waking each other, and knowing when
//! all have run out of work.

use core::cell::Cell;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::deques::Deques;
use super::guests::Guests;
use super::stall::{Activity, Share};
use super::{Job, Spread};
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Message};
use crate::sched::sys::{Result, allocate, free};

pub(crate) struct Workers {
    deques: Deques<Job>,
    all: Vec<Ptr<Worker>>,
    /// How many are not resting.
    busy: AtomicUsize,
    activity: Activity,
    /// Set when all have stalled, until a worker that has guests takes it and reports them.
    is_deadlocked: AtomicBool,
    /// Until a scope spreads, an idle scheduler need not look at the deques.
    is_used: AtomicBool,
    /// One has stopped with fibers left, so its guests will never end.
    has_quitter: AtomicBool,
    /// Every thread has stopped, and the schedulers are being freed.
    is_over: Cell<bool>,
    /// This is a forked child, where the other threads have vanished with whatever locks they held.
    is_torn: Cell<bool>,
}

pub(crate) struct Worker {
    pub(super) workers: Ptr<Workers>,
    index: usize,
    pub(super) executor: Ptr<Executor>,
    /// The jobs of this thread's scopes that are on other threads.
    pub(super) jobs_away: AtomicUsize,
    /// The jobs of other threads' scopes that have started here.
    pub(super) guests: Guests,
    /// Whether its scheduler has nothing left to do, and only waits for the others.
    is_resting: Cell<bool>,
    share: Share,
    /// Makes the loop take a turn. The flag is set while it is in the inbox.
    call: Message,
    is_called: AtomicBool,
    /// Set when its `guests` have been given notice of a cancel.
    has_cancels: AtomicBool,
}

/// What a worker with nothing ready has found.
pub(crate) enum Search {
    /// It has started a job, or should look again at once.
    Found,
    Nothing,
}

impl Workers {
    /// Call `add` for each of the `count` executors, before any of them runs.
    pub(crate) fn new(count: usize) -> Result<Self> {
        let (mut deques, mut all) = (Vec::new(), Vec::new());
        deques.try_reserve_exact(count)?;
        all.try_reserve_exact(count)?;
        Ok(Self {
            deques: Deques::new(deques, count),
            all,
            busy: AtomicUsize::new(count),
            activity: Activity::new(count),
            is_deadlocked: AtomicBool::new(false),
            is_used: AtomicBool::new(false),
            has_quitter: AtomicBool::new(false),
            is_over: Cell::new(false),
            is_torn: Cell::new(false),
        })
    }

    /// # Safety
    /// Nothing borrows `this`, and it outlives the executor.
    pub(crate) unsafe fn add(this: Ptr<Self>, executor: Ptr<Executor>) -> Result<()> {
        // SAFETY: the caller's contract, and the message lies in that field.
        unsafe {
            let worker = allocate()?.write(Worker {
                workers: this,
                index: this.all.len(),
                executor,
                jobs_away: AtomicUsize::new(0),
                guests: Guests::new(),
                is_resting: Cell::new(false),
                share: Share::default(),
                call: Message::new(executor, callback!(Worker, call, called)),
                is_called: AtomicBool::new(false),
                has_cancels: AtomicBool::new(false),
            });
            (*this.as_raw()).all.push(worker);
            executor.worker.set(Some(worker));
        }
        Ok(())
    }

    pub(super) fn note_use(&self) {
        if !self.is_used.load(Relaxed) {
            self.is_used.store(true, Relaxed);
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.get()
    }

    pub(super) fn announce_cancel(&self, spread: Ptr<Spread>) {
        // A scope has no guests on its own thread.
        for worker in self.all.iter().filter(|&&worker| worker != spread.home) {
            worker.guests.post_notice(spread);
            worker.has_cancels.swap(true, AcqRel);
            worker.wake();
        }
    }

    fn wake_all(&self) {
        self.all.iter().for_each(|worker| worker.wake());
    }
}

impl Ptr<Workers> {
    /// Call it when the threads have ended, and before the first scheduler is freed: after a failed
    /// run, the jobs that are left may point into their openers' stacks.
    pub(crate) fn end(self) {
        self.is_over.set(true);
        if self.all.len() > 1 && self.all[0].executor.reactor.is_inherited() {
            return self.is_torn.set(true);
        }
        for index in 0..self.all.len() {
            while let Some(job) = self.deques.pop(index) {
                job.into_spawn().discard();
            }
        }
    }
}

/// The schedulers have been freed by now. Only after a failed run is any guest left.
impl Drop for Workers {
    fn drop(&mut self) {
        for &worker in self.all.iter().filter(|_| !self.is_torn.get()) {
            worker.guests.take_all().for_each(|job| _ = job.into_spawn());
            // SAFETY: nothing refers to it any more.
            unsafe { free(worker) };
        }
    }
}

fn called(worker: Ptr<Worker>, _: usize) {
    worker.note_received();
    worker.is_called.swap(false, AcqRel);
    worker.follow_cancels();
}

impl Ptr<Worker> {
    fn wake(self) {
        if !self.workers.is_over() && !self.is_called.swap(true, AcqRel) {
            self.workers.activity.note_sent();
            field!(self, call).send();
        }
    }

    /// On this worker's thread, for a message whose handler calls `note_received` first.
    pub(crate) fn send(self, message: Ptr<Message>) {
        self.share.note_sent();
        message.send();
    }

    pub(crate) fn note_received(self) {
        self.share.note_received(&self.workers.activity);
    }

    pub(super) fn push(self, job: Ptr<Job>) {
        if let Some(idle) = self.workers.deques.push(self.index, job) {
            self.workers.all[idle].wake();
        }
    }

    fn follow_cancels(self) {
        if self.has_cancels.swap(false, AcqRel)
            && !self.workers.is_over()
            && !self.executor.reactor.is_inherited()
        {
            self.guests.follow_notices();
        }
    }

    /// Cancels the guests of a cancelled scope, whose notice may still be on its way. The caller
    /// may be the guest of a scope below that one, so this follows the notices that have come too.
    pub(super) fn cancel_guests(self, spread: Ptr<Spread>) {
        self.guests.cancel(spread);
        self.follow_cancels();
    }

    /// For a scheduler that has other things ready. It starts one of its own jobs, if `is_due`.
    #[inline]
    pub(crate) fn keep_busy(self, is_due: bool) {
        self.stop_resting();
        if self.workers.is_used.load(Relaxed) {
            self.workers.deques.clear_idle(self.index);
            if is_due && let Some(job) = self.workers.deques.pop(self.index) {
                job.start_on(self);
            }
        }
    }

    /// For a scheduler that has nothing ready. Unless it finds a job, the next push may wake it.
    pub(crate) fn search(self) -> Search {
        self.share.resume(&self.workers.activity);
        if !self.workers.is_used.load(Relaxed) {
            return Search::Nothing;
        }
        let (workers, own) = (self.workers, self.index);
        let steal = || workers.deques.steal(own, Ptr::count_as_away);
        if let Some(job) = workers.deques.pop(own).or_else(steal) {
            self.keep_busy(false);
            job.start_on(self);
            Search::Found
        } else if !workers.deques.mark_idle(own) {
            Search::Found
        } else {
            Search::Nothing
        }
    }

    /// For a scheduler whose search has found nothing, and which awaits nothing of its own. True if
    /// it is to sleep until another worker wakes it. Otherwise its run is over.
    pub(crate) fn awaits_others(self) -> bool {
        let (workers, has_guests) = (self.workers, !self.guests.is_empty());
        let awaits = if self.executor.fibers.live.is_empty() {
            !self.rest()
        } else if workers.has_quitter.load(Relaxed) {
            false
        } else if has_guests {
            !(workers.is_deadlocked.load(Relaxed) && workers.is_deadlocked.swap(false, Relaxed))
        } else {
            self.jobs_away.load(Relaxed) > 0
        };
        if awaits && self.share.stall(&workers.activity) {
            workers.is_deadlocked.store(true, Relaxed);
            workers.wake_all();
        }
        awaits
    }

    #[inline]
    pub(crate) fn stop_resting(self) {
        if self.is_resting.replace(false) {
            self.workers.busy.fetch_add(1, AcqRel);
        }
    }

    /// For a scheduler that has nothing left to do. True if no other has either. Otherwise it will
    /// be woken when that is so.
    fn rest(self) -> bool {
        if !self.is_resting.replace(true) && self.workers.busy.fetch_sub(1, AcqRel) == 1 {
            self.workers.wake_all();
            return true;
        }
        self.workers.busy.load(Acquire) == 0
    }

    /// For a scheduler that cannot go on, so that no other waits for it.
    pub(crate) fn quit(self) {
        self.workers.has_quitter.store(true, Relaxed);
        self.rest();
        self.workers.wake_all();
    }
}
