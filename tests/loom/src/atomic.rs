//! loom's atomics, with a switch that takes half of the ordering away from one line of source.

use std::cell::Cell;
use std::panic::Location;
pub use std::sync::atomic::Ordering;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use loom::sync::atomic as real;
pub use real::fence;

const SOURCES: [(&str, &str); 5] = [
    ("callers.rs", include_str!("../../../src/sched/fiber/callers.rs")),
    ("inbox.rs", include_str!("../../../src/core/wait/inbox.rs")),
    ("deques.rs", include_str!("../../../src/sched/fiber/spread/deques.rs")),
    ("ring.rs", include_str!("../../../src/sched/sync/channel/ring.rs")),
    ("locks.rs", include_str!("../../../src/sched/sync/locks.rs")),
];

#[derive(Clone, Copy, Debug)]
pub enum Half {
    Acquire,
    Release,
}

thread_local! {
    // loom runs all of a model's threads on the one that calls it.
    static WEAKENED: Cell<Option<(&str, u32, Half)>> = const { Cell::new(None) };
}

/// In force until it is dropped.
pub struct Weakening;

impl Weakening {
    pub fn begin(code: &str, half: Half) -> Self {
        let find = |(file, source): (_, &'static str)| {
            let lines = (1..).zip(source.lines()).filter(|line| line.1.contains(code));
            lines.map(move |(number, _)| (file, number, half))
        };
        let places: Vec<_> = SOURCES.into_iter().flat_map(find).collect();
        assert_eq!(places.len(), 1, "`{code}` must be on one line");
        WEAKENED.set(Some(places[0]));
        Self
    }
}

impl Drop for Weakening {
    fn drop(&mut self) {
        WEAKENED.set(None);
    }
}

#[track_caller]
fn effective(order: Ordering) -> Ordering {
    let caller = Location::caller();
    let here = |&(file, line, _): &_| caller.line() == line && caller.file().ends_with(file);
    match (WEAKENED.get().filter(here), order) {
        (Some((.., Half::Acquire)), AcqRel) => Release,
        (Some((.., Half::Release)), AcqRel) => Acquire,
        (Some((.., Half::Acquire)), Acquire) | (Some((.., Half::Release)), Release) => Relaxed,
        _ => order,
    }
}

pub struct AtomicBool(pub real::AtomicBool);

impl AtomicBool {
    pub fn new(value: bool) -> Self {
        Self(real::AtomicBool::new(value))
    }

    #[track_caller]
    pub fn store(&self, value: bool, order: Ordering) {
        self.0.store(value, effective(order));
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> bool {
        self.0.load(effective(order))
    }

    #[track_caller]
    pub fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, effective(order))
    }
}

pub struct AtomicPtr<T>(pub real::AtomicPtr<T>);

impl<T> AtomicPtr<T> {
    #[track_caller]
    pub fn load(&self, order: Ordering) -> *mut T {
        self.0.load(effective(order))
    }

    #[track_caller]
    pub fn store(&self, value: *mut T, order: Ordering) {
        self.0.store(value, effective(order));
    }

    #[track_caller]
    pub fn swap(&self, value: *mut T, order: Ordering) -> *mut T {
        self.0.swap(value, effective(order))
    }

    #[track_caller]
    pub fn compare_exchange(
        &self,
        old: *mut T,
        new: *mut T,
        success: Ordering,
        failure: Ordering,
    ) -> Result<*mut T, *mut T> {
        self.0.compare_exchange(old, new, effective(success), failure)
    }
}

#[derive(Default)]
pub struct AtomicUsize(real::AtomicUsize);

impl AtomicUsize {
    pub fn new(value: usize) -> Self {
        Self(real::AtomicUsize::new(value))
    }

    pub fn fetch_add(&self, value: usize, order: Ordering) -> usize {
        self.0.fetch_add(value, order)
    }

    pub fn fetch_sub(&self, value: usize, order: Ordering) -> usize {
        self.0.fetch_sub(value, order)
    }

    pub fn compare_exchange(
        &self,
        old: usize,
        new: usize,
        success: Ordering,
        failure: Ordering,
    ) -> Result<usize, usize> {
        self.0.compare_exchange(old, new, success, failure)
    }

    #[track_caller]
    pub fn fetch_update(
        &self,
        success: Ordering,
        failure: Ordering,
        change: impl FnMut(usize) -> Option<usize>,
    ) -> Result<usize, usize> {
        self.0.fetch_update(effective(success), failure, change)
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> usize {
        self.0.load(effective(order))
    }

    #[track_caller]
    pub fn store(&self, value: usize, order: Ordering) {
        self.0.store(value, effective(order));
    }
}

pub struct AtomicU32(real::AtomicU32);

impl AtomicU32 {
    pub fn new(value: u32) -> Self {
        Self(real::AtomicU32::new(value))
    }

    #[track_caller]
    pub fn load(&self, order: Ordering) -> u32 {
        self.0.load(effective(order))
    }

    #[track_caller]
    pub fn store(&self, value: u32, order: Ordering) {
        self.0.store(value, effective(order));
    }

    #[track_caller]
    pub fn swap(&self, value: u32, order: Ordering) -> u32 {
        self.0.swap(value, effective(order))
    }

    #[track_caller]
    pub fn compare_exchange(
        &self,
        old: u32,
        new: u32,
        success: Ordering,
        failure: Ordering,
    ) -> Result<u32, u32> {
        self.0.compare_exchange(old, new, effective(success), failure)
    }
}
