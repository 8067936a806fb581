//! The library's own mutex, condition variable and semaphore. A lost wake-up leaves a thread
//! asleep, which loom reports as a deadlock. Two holders at once are a race on `World::count`.

use std::rc::Rc;

use loom::cell::Cell;

use crate::atomic::{AtomicU32, AtomicUsize, Half, Weakening};
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};

#[path = "../../../../src/sched/sync/locks.rs"]
#[allow(dead_code)]
mod own;
mod waiters;

use waiters::Place;

type Sleep = fn(Ptr<Place>) -> Result<()>;

const FOR_EVER: Sleep = Ptr::<Place>::sleep;
/// loom may stop the thread before this, so it stands for a deadline or a cancel at any moment.
const GIVE_UP: Sleep = |_| Err(Errno::TIMEDOUT);

/// The condition is only a key in the table.
const CONDITION: usize = 1;

struct World {
    mutex: own::Mutex,
    semaphore: own::Semaphore,
    count: Cell<usize>,
}

fn pointer<T>(object: &T) -> Ptr<T> {
    // SAFETY: the world outlives its threads.
    unsafe { Ptr::from_raw((&raw const *object).cast_mut()) }
}

/// The calls of src/sched/calls/lock.rs, less what concerns fibers.
impl World {
    fn lock(&self, sleep: Sleep) -> bool {
        let mutex = pointer(&self.mutex);
        mutex.try_lock() || Place::with(mutex.key(), |place| mutex.lock(place, sleep)).is_ok()
    }

    fn unlock(&self) {
        assert!(pointer(&self.mutex).unlock(), "the mutex was not locked");
    }

    fn wait(&self, sleep: Sleep) -> bool {
        let wait = |place| own::wait_for_signal(place, || self.unlock(), sleep);
        let waited = Place::with(CONDITION, wait);
        self.lock(FOR_EVER);
        waited.is_ok()
    }

    fn acquire(&self, sleep: Sleep) -> bool {
        let semaphore = pointer(&self.semaphore);
        semaphore.try_acquire()
            || Place::with(semaphore.as_raw().addr(), |it| semaphore.acquire(it, sleep)).is_ok()
    }

    fn release(&self, permits: usize) {
        pointer(&self.semaphore).release(permits);
    }

    fn add_one(&self) {
        self.count.set(self.count.get() + 1);
    }

    fn add_under_mutex(&self, sleep: Sleep) {
        if self.lock(sleep) {
            self.add_one();
            self.unlock();
        }
    }

    fn add_with_permit(&self, sleep: Sleep) {
        if self.acquire(sleep) {
            self.add_one();
            self.release(1);
        }
    }

    fn wait_for_count(&self) {
        self.lock(FOR_EVER);
        while self.count.get() == 0 {
            self.wait(FOR_EVER);
        }
        self.unlock();
    }

    fn permits(&self) -> usize {
        (0..).take_while(|_| pointer(&self.semaphore).try_acquire()).count()
    }
}

type Step = fn(&World);

/// Runs `before`, then `threads` side by side, and then `after`.
fn check(before: Step, threads: &'static [Step], after: Step) {
    let mut model = loom::model::Builder::new();
    // LOOM_MAX_PREEMPTIONS raises this.
    model.preemption_bound.get_or_insert(if threads.len() > 2 { 2 } else { 3 });
    model.check(move || {
        waiters::with_table(|| {
            let world = Rc::new(World {
                mutex: own::Mutex { state: AtomicU32::new(0), thread: AtomicU32::new(0) },
                semaphore: own::Semaphore { permits: AtomicUsize::new(0) },
                count: Cell::new(0),
            });
            before(&world);
            let spawn = |&step: &Step| {
                let world = world.clone();
                loom::thread::spawn(move || step(&world))
            };
            let others: Vec<_> = threads[1..].iter().map(spawn).collect();
            threads[0](&world);
            others.into_iter().for_each(|thread| thread.join().unwrap());
            after(&world);
        });
    });
}

const NOTHING: Step = |_| {};
const LOCK: Step = |world| assert!(world.lock(GIVE_UP), "the mutex was left locked");
const ADD: Step = |world| world.add_under_mutex(FOR_EVER);

#[test]
fn mutex_has_one_holder_and_loses_no_wake_up() {
    check(NOTHING, &[ADD, ADD], |world| assert_eq!(world.count.get(), 2));
    check(LOCK, &[World::unlock, ADD, ADD], |world| assert_eq!(world.count.get(), 2));
}

#[test]
fn mutex_waiter_that_is_passed_over_is_woken_again() {
    const RETAKE: Step = |world| {
        world.unlock();
        ADD(world);
        ADD(world);
    };
    check(LOCK, &[RETAKE, ADD], |world| assert_eq!(world.count.get(), 3));
}

#[test]
fn mutex_waiter_that_gives_up_strands_nobody() {
    check(LOCK, &[World::unlock, |world| world.add_under_mutex(GIVE_UP), ADD], LOCK);
}

const ADD_AND_SIGNAL: Step = |world| {
    ADD(world);
    own::signal(CONDITION, 1);
};

#[test]
fn signal_after_the_waiter_has_unlocked_is_not_missed() {
    check(NOTHING, &[World::wait_for_count, ADD_AND_SIGNAL], LOCK);
}

#[test]
fn broadcast_wakes_every_waiter() {
    const BROADCAST: Step = |world| {
        ADD(world);
        own::signal(CONDITION, usize::MAX);
    };
    check(NOTHING, &[World::wait_for_count, World::wait_for_count, BROADCAST], LOCK);
}

#[test]
fn condition_waiter_that_gives_up_uses_no_signal() {
    /// It starts with the mutex, so it is first in line. It passes on a signal that it gets.
    const IMPATIENT: Step = |world| {
        if world.wait(GIVE_UP) {
            own::signal(CONDITION, 1);
        }
        world.unlock();
    };
    check(LOCK, &[IMPATIENT, World::wait_for_count, ADD_AND_SIGNAL], LOCK);
}

const ACQUIRE: Step = |world| assert!(world.acquire(FOR_EVER));
const RELEASE: Step = |world| world.release(1);
const BORROW: Step = |world| world.add_with_permit(FOR_EVER);

#[test]
fn one_permit_has_one_holder_and_loses_no_wake_up() {
    check(RELEASE, &[BORROW, BORROW], |world| assert_eq!(world.permits(), 1));
}

#[test]
fn two_permits_wake_two_waiters() {
    const NONE_LEFT: Step = |world| assert_eq!(world.permits(), 0);
    check(NOTHING, &[ACQUIRE, ACQUIRE, |world| world.release(2)], NONE_LEFT);
    check(NOTHING, &[ACQUIRE, ACQUIRE, |world| (0..2).for_each(|_| RELEASE(world))], NONE_LEFT);
}

#[test]
fn semaphore_waiter_that_gives_up_takes_nothing_and_strands_nobody() {
    const IMPATIENT: Step = |world| world.add_with_permit(GIVE_UP);
    check(NOTHING, &[IMPATIENT, BORROW, RELEASE], |world| assert_eq!(world.permits(), 1));
}

/// Makes a test that takes that half of the ordering from the line with that code, and passes only
/// if that other test then finds a race.
macro_rules! needs {
    ($name:ident, $half:ident, $code:literal, $test:ident) => {
        #[test]
        #[should_panic(expected = "Causality violation")]
        fn $name() {
            let _weakening = Weakening::begin($code, Half::$half);
            $test();
        }
    };
}

use mutex_has_one_holder_and_loses_no_wake_up as mutex_test;
use one_permit_has_one_holder_and_loses_no_wake_up as semaphore_test;

needs!(try_lock_must_acquire, Acquire, "compare_exchange(FREE, LOCKED", mutex_test);
needs!(unlock_must_release, Release, "state.swap(FREE", mutex_test);
needs!(taking_a_permit_must_acquire, Acquire, "permits.fetch_update(Acquire", semaphore_test);
needs!(adding_a_permit_must_release, Release, "permits.fetch_update(Release", semaphore_test);
