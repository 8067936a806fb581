//! The library's own inbox, channel, deques and locks, under loom's interleavings and reorderings.

#![cfg(test)]

// They take their atomics from `core::sync::atomic`. Here that path leads to `atomic.rs`.
extern crate self as core;
use std::{cell, hint, iter, mem, ops};

#[macro_use]
mod library;
use library::{ptr, sched, tools, wait};
mod callers;
mod channel;
mod deques;
mod locks;
mod sync {
    pub(crate) use crate::atomic;
}

#[path = "../../../src/core/wait/inbox.rs"]
mod inbox;

mod atomic;
mod scenario;

use atomic::{Half, Weakening};
use scenario::{Owner, Scenario};

const fn scenario(owner: Owner, waiting: usize, producers: &'static [usize]) -> Scenario {
    Scenario { owner, waiting, producers }
}

/// From the cheapest to the dearest.
const SCENARIOS: &[Scenario] = &[
    scenario(Owner::Parks, 0, &[1]),
    scenario(Owner::Drains, 0, &[1]),
    scenario(Owner::Drains, 1, &[1]),
    scenario(Owner::DrainsAndParks, 1, &[1]),
    scenario(Owner::Parks, 0, &[2]),
    scenario(Owner::DrainsAndParks, 0, &[2]),
    scenario(Owner::Parks, 0, &[1, 1]),
    scenario(Owner::Drains, 0, &[1, 1]),
    scenario(Owner::DrainsAndParks, 1, &[1, 1]),
];

#[test]
fn no_message_and_no_wake_up_is_lost() {
    SCENARIOS.iter().for_each(Scenario::check);
}

/// Makes a test that takes that half of the ordering from the line with that code, and passes
/// only if a scenario then fails in that way.
macro_rules! needs {
    ($name:ident, $half:ident, $code:literal, $failure:literal) => {
        #[test]
        #[should_panic(expected = $failure)]
        fn $name() {
            let _weakening = Weakening::begin($code, Half::$half);
            SCENARIOS.iter().for_each(Scenario::check);
        }
    };
}

needs!(post_must_release_pending, Release, "pending.swap(true", "a wake-up was lost");
needs!(drain_must_acquire_pending, Acquire, "&& self.pending.swap(", "a wake-up was lost");
needs!(try_park_must_acquire_pending, Acquire, "  self.pending.swap(", "a wake-up was lost");
needs!(push_must_acquire_the_tail, Acquire, "tail.swap(", "a message was lost");
needs!(push_must_release_the_tail, Release, "tail.swap(", "a message was lost");
needs!(push_must_release_the_link, Release, "link(last).store(", "Causality violation");
needs!(pop_must_release_the_tail, Release, "tail.compare_exchange(", "a message was lost");
needs!(pop_must_acquire_the_link, Acquire, "link(node) }.load(", "Causality violation");
