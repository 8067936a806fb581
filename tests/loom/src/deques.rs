//! The library's own deques for work stealing: each job is taken once, and no worker sleeps while
//! another has a job that it could take.

use std::cell::Cell;

use loom::sync::Arc;
use loom::thread;

use crate::atomic::{Half, Weakening};
use crate::ptr::{Link, Ptr};

#[path = "../../../src/sched/fiber/spread/deques.rs"]
mod own;

#[derive(Default)]
struct Job {
    takers: Cell<usize>,
    next: Link<Job>,
    prev: Link<Job>,
}

crate::wait::chained!(Job);

struct World {
    deques: own::Deques<Job>,
    jobs: [Job; 2],
    /// Stands for the count of jobs that are away, which the thief raises as it steals.
    noted: loom::sync::atomic::AtomicUsize,
}

// SAFETY: loom runs one thread at a time, and a job is used only by whoever has taken it.
unsafe impl Sync for World {}
// SAFETY: as above.
unsafe impl Send for World {}

impl World {
    fn new() -> Arc<Self> {
        let deques = own::Deques::new(Vec::new(), 2);
        deques.clear_idle(0);
        deques.clear_idle(1);
        Arc::new(Self { deques, jobs: Default::default(), noted: Default::default() })
    }

    fn push(&self, index: usize) -> Option<usize> {
        // SAFETY: the world outlives its deques.
        self.deques.push(0, unsafe { Ptr::from_raw((&raw const self.jobs[index]).cast_mut()) })
    }

    fn steal(&self) -> bool {
        let note = |_| _ = self.noted.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        take(self.deques.steal(1, note))
    }
}

fn take(job: Option<Ptr<Job>>) -> bool {
    job.inspect(|job| job.takers.set(job.takers.get() + 1)).is_some()
}

#[test]
fn a_worker_that_sleeps_is_woken_for_a_job() {
    loom::model(|| {
        let world = World::new();
        let other = world.clone();
        let sleeps = thread::spawn(move || !other.steal() && other.deques.mark_idle(1));
        let woken = world.push(0);
        assert!(!sleeps.join().unwrap() || woken == Some(1), "a wake-up was lost");
    });
}

fn race_for_two_jobs() {
    loom::model(|| {
        let world = World::new();
        let other = world.clone();
        let thief = thread::spawn(move || other.steal());
        world.push(0);
        world.push(1);
        let mut popped = 0;
        while take(world.deques.pop(0)) {
            popped += 1;
        }
        let noted = world.noted.load(std::sync::atomic::Ordering::Relaxed);
        assert_eq!(popped + noted, 2, "a job vanished");
        thief.join().unwrap();
        assert!(world.jobs.iter().all(|job| job.takers.get() == 1));
    });
}

#[test]
fn each_job_is_taken_once_and_its_worker_knows_of_a_theft() {
    race_for_two_jobs();
}

#[test]
#[should_panic(expected = "a job vanished")]
fn a_thief_must_release_the_empty_deque() {
    let _weakening = Weakening::begin("has_jobs.store(!jobs", Half::Release);
    race_for_two_jobs();
}
