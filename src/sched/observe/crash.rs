//! Writing the timelines that `XCO_TRACE` asks for when the process crashes.
//!
//! A timeline belongs to the thread that runs its scheduler. So the thread that has crashed writes
//! its own, and then summons each of the others to do the same in a signal handler. A handler can
//! take no lock, so the observers are found through a list that only ever grows.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use super::Observer;
use crate::ptr::Ptr;
use crate::sched::report::allocator::{PATIENCE, rescue};
use crate::sched::sys::fault::{self, Witness};
use crate::sched::sys::fork::{self, ProcessWide};
use crate::sched::sys::{Errno, Result, allocate, inspect, monotonic, thread};

/// An observer's place in the list. It is never freed, but may be used again.
pub(super) struct Entry {
    /// Null while the entry is free.
    observer: AtomicPtr<Observer>,
    /// The thread that last ran the observer's scheduler.
    thread: AtomicU64,
    /// Set from when that thread is summoned until it has answered.
    is_summoned: AtomicBool,
    /// Set from a crash until the timeline has been written.
    is_due: AtomicBool,
    /// A forked child leaves the entries of its parent alone.
    generation: usize,
    next: Option<&'static Entry>,
}

static NEWEST: AtomicPtr<Entry> = AtomicPtr::new(null_mut());

fn newest() -> Option<&'static Entry> {
    // SAFETY: an entry is written before it is published, and is never freed.
    unsafe { NEWEST.load(Acquire).as_ref() }
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    let all = core::iter::successors(newest(), |entry| entry.next);
    all.filter(|entry| entry.generation == fork::generation())
}

impl Entry {
    /// The calling thread has the observer's scheduler. Call `leave` before the observer goes.
    pub(super) fn enter(observer: Ptr<Observer>) -> Result<&'static Self> {
        static ONE_AT_A_TIME: ProcessWide<()> = ProcessWide::new(());
        fault::watch_crashes(Witness { on_crash, on_summons })?;
        ONE_AT_A_TIME.with(|()| {
            let entry = entries().find(|entry| entry.is_free()).map_or_else(Self::add, Ok)?;
            entry.follow(inspect::thread_id());
            entry.observer.store(observer.as_raw(), Release);
            Ok(entry)
        })
    }

    fn add() -> Result<&'static Self> {
        let (observer, thread, is_summoned, is_due) = Default::default();
        let (generation, next) = (fork::generation(), newest());
        let entry =
            allocate()?.write(Self { observer, thread, is_summoned, is_due, generation, next });
        NEWEST.store(entry.as_raw(), Release);
        // SAFETY: it is never freed.
        Ok(unsafe { &*entry.as_raw() })
    }

    fn is_free(&self) -> bool {
        self.observer.load(Acquire).is_null()
    }

    /// The scheduler runs on this thread from now on.
    pub(super) fn follow(&self, thread: u64) {
        self.thread.store(thread, Relaxed);
    }

    pub(super) fn leave(&self) {
        self.observer.store(null_mut(), Release);
    }

    /// The entry's thread is in this handler, or has ended.
    fn save(&self) {
        let observer = self.observer.load(Acquire);
        // SAFETY: only that thread would free the observer, and the writer keeps no allocation.
        unsafe {
            rescue(|| {
                if observer.as_ref().is_none_or(Observer::save_trace_in_handler) {
                    self.is_due.store(false, Release);
                }
            });
        }
    }

    /// A thread that was interrupted in the middle of adding an event has to be asked again.
    fn have_it_saved(&self) {
        let end = monotonic() + PATIENCE;
        while self.is_due.load(Acquire) && monotonic() < end {
            if !self.is_summoned.swap(true, AcqRel)
                && let Err(error) = fault::summon(self.thread.load(Relaxed))
            {
                self.is_summoned.store(false, Release);
                if error == Errno::SRCH {
                    self.save();
                }
                return;
            }
            thread::yield_now();
        }
    }
}

fn on_crash() {
    let here = inspect::thread_id();
    let in_use = || entries().filter(|entry| !entry.is_free());
    in_use().for_each(|entry| entry.is_due.store(true, Release));
    in_use().filter(|entry| entry.thread.load(Relaxed) == here).for_each(Entry::save);
    in_use().filter(|entry| entry.thread.load(Relaxed) != here).for_each(Entry::have_it_saved);
}

fn on_summons() -> bool {
    let (here, mut was_summoned) = (inspect::thread_id(), false);
    for entry in entries().filter(|entry| entry.thread.load(Relaxed) == here) {
        if entry.is_summoned.load(Acquire) {
            entry.save();
            entry.is_summoned.store(false, Release);
            was_summoned = true;
        }
    }
    was_summoned
}
