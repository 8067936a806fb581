//! loom's atomics, with a switch that takes half of the ordering away from one line of the inbox.

use std::cell::Cell;
use std::panic::Location;
pub use std::sync::atomic::Ordering;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use loom::sync::atomic as real;

const SOURCE: &str = include_str!("../../../src/wait/inbox.rs");

#[derive(Clone, Copy, Debug)]
pub enum Half {
    Acquire,
    Release,
}

thread_local! {
    // loom runs all of a model's threads on the one that calls it.
    static WEAKENED: Cell<Option<(u32, Half)>> = const { Cell::new(None) };
}

/// In force until it is dropped.
pub struct Weakening;

impl Weakening {
    pub fn begin(code: &str, half: Half) -> Self {
        let lines: Vec<_> =
            (1..).zip(SOURCE.lines()).filter(|line| line.1.contains(code)).collect();
        assert_eq!(lines.len(), 1, "`{code}` must be on one line of the inbox");
        WEAKENED.set(Some((lines[0].0, half)));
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
    let here = |&(line, _): &_| caller.line() == line && caller.file().ends_with("inbox.rs");
    match (WEAKENED.get().filter(here), order) {
        (Some((_, Half::Acquire)), AcqRel) => Release,
        (Some((_, Half::Release)), AcqRel) => Acquire,
        (Some((_, Half::Acquire)), Acquire) | (Some((_, Half::Release)), Release) => Relaxed,
        _ => order,
    }
}

pub struct AtomicBool(pub real::AtomicBool);

impl AtomicBool {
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
}
