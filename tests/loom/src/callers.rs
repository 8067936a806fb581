//! Threads post to a scheduler, which is freed once their posts have arrived and none is inside.

use std::ptr::from_ref;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicUsize;

use crate::atomic::{Half, Weakening};
use crate::ptr::Ptr;

#[path = "../../../src/sched/fiber/callers.rs"]
mod source;
use source::{Callers, SEATS};

const THREADS: usize = 2;

#[derive(Default)]
struct Scheduler {
    callers: Callers,
    posts: AtomicUsize,
    /// Plain data, so loom checks that freeing it races with no call.
    memory: loom::cell::Cell<u8>,
}

impl Scheduler {
    fn call(&self, thread: usize, body: impl FnOnce()) {
        unsafe { Ptr::from_raw(from_ref(&self.callers).cast_mut()) }.count(thread, body);
    }

    fn post(&self, thread: usize) {
        self.call(thread, || {
            self.posts.fetch_add(1, Release);
            // As a signal handler would.
            self.call(thread, || ());
            self.memory.get();
        });
    }
}

fn check(free_seats: usize) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(move || {
        let scheduler = Rc::new(Scheduler::default());
        (free_seats..SEATS).for_each(|earlier| scheduler.call(100 + earlier, || ()));
        let spawn = |thread| {
            let scheduler = scheduler.clone();
            loom::thread::spawn(move || scheduler.post(thread))
        };
        let threads: Vec<_> = (1..=THREADS).map(spawn).collect();
        loom::thread::yield_now();
        if scheduler.posts.load(Acquire) == THREADS && !scheduler.callers.is_any_inside() {
            scheduler.memory.set(1);
        }
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(!scheduler.callers.is_any_inside(), "a call that has ended is still counted");
    });
}

#[test]
fn a_scheduler_outlasts_its_callers_with_or_without_a_seat() {
    (0..=THREADS).for_each(check);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn leaving_must_release_the_seat() {
    let _weakening = Weakening::begin("seat.calls.load(Relaxed) - 1", Half::Release);
    check(THREADS);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn freeing_must_acquire_the_counts() {
    let _weakening = Weakening::begin("calls.load(Acquire)", Half::Acquire);
    check(THREADS);
}
