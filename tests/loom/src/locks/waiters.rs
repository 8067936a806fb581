//! The library's own lines and protocol, in a table of one bucket, with loom's threads as waiters.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use loom::sync::Notify;

use crate::atomic::{AtomicBool, AtomicUsize, fence};
use crate::ptr::Ptr;
use crate::sched::sys::{Result, SpinLock};

#[path = "../../../../src/sched/sync/waiters/line.rs"]
#[allow(dead_code)]
mod line;
#[path = "../../../../src/sched/sync/waiters/protocol.rs"]
mod protocol;

pub(crate) use line::Line;
use line::{Bucket, Waiter};
pub(crate) use protocol::Attempt;

thread_local! {
    // loom runs all of a model's threads on the one that calls it.
    static BUCKET: RefCell<Option<Rc<Bucket>>> = const { RefCell::new(None) };
}

fn bucket() -> Rc<Bucket> {
    BUCKET.with_borrow(|bucket| bucket.clone().expect("the table exists"))
}

/// Runs one execution of a model, which must leave the table empty.
pub(super) fn with_table(body: impl FnOnce()) {
    let (waiting, starving) = (AtomicUsize::new(0), AtomicUsize::new(0));
    BUCKET.set(Some(Rc::new(Bucket { root: SpinLock::new(Cell::new(None)), waiting, starving })));
    body();
    assert!(bucket().root.lock().get().is_none(), "a waiter was left in line");
    assert!(!may_have_waiters(0) && !may_be_starving(0), "a count is wrong");
}

pub(crate) fn fence_after_release() {
    fence(SeqCst);
}

pub(crate) fn may_have_waiters(_: usize) -> bool {
    bucket().waiting.load(Relaxed) != 0
}

pub(crate) fn may_be_starving(_: usize) -> bool {
    bucket().starving.load(Relaxed) != 0
}

pub(crate) fn with_line<R>(key: usize, body: impl FnOnce(&Line) -> R) -> R {
    let (result, woken) = bucket().with_line(key, body);
    woken.notify(0);
    result
}

pub(crate) fn wake_first(key: usize) {
    with_line(key, |line| line.wake_first());
}

pub(crate) struct Place {
    waiter: Waiter,
    is_told: AtomicBool,
    /// With a mutex and a condition variable, a deadlock would abort before loom had reported it.
    changed: Rc<Notify>,
    clock: Cell<u64>,
}

fn notify(place: Ptr<Place>, _: usize) {
    // The place may be gone as soon as it has been told.
    let changed = place.changed.clone();
    assert!(!place.is_told.swap(true, Release), "a waiter was told twice");
    changed.notify();
}

impl Place {
    pub(super) fn with<R>(key: usize, body: impl FnOnce(Ptr<Self>) -> R) -> R {
        // SAFETY: the callback accepts its field.
        let waiter = unsafe { Waiter::new(key, 0, callback!(Place, waiter, notify)) };
        let (is_told, changed, clock) = (AtomicBool::new(false), Rc::default(), Cell::new(0));
        let mut place = Self { waiter, is_told, changed, clock };
        // SAFETY: the protocol returns only when nothing refers to the place any more.
        let result = body(unsafe { Ptr::from_raw(&raw mut place) });
        assert!(!place.waiter.is_in_line.get(), "a waiter returned while it was in line");
        result
    }
}

impl Ptr<Place> {
    /// Each reading is a second later, so a first waiter that is passed over once is starving.
    fn now(self) -> u64 {
        self.clock.replace(self.clock.get() + 1_000_000_000)
    }

    pub(super) fn sleep(self) -> Result<()> {
        while !self.is_told.load(Acquire) {
            self.changed.wait();
        }
        Ok(())
    }

    fn settle(self) {
        if !self.wake_itself() {
            self.sleep().unwrap();
            self.is_told.store(false, Relaxed);
        }
    }
}
