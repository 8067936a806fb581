//! Model-based tests of the core, through its C ABI.
//!
//! A test case is a list of random moves. The model plays them first, and writes down a `Script`:
//! each call to make, each callback that must come, and each result. The library then has to
//! follow that script. Callbacks make moves too, so they re-enter, unpark and free.
//!
//! Each topic's file has its model and its `ACTIONS`, the moves that it adds to the game.

#![cfg(test)]

#[macro_use]
mod script;

mod event;
mod ffi;
mod memory;
mod watcher;
mod world;

mod group;
mod latch;
mod op;
mod queue;
mod select;
mod semaphore;
mod signal;
mod timer;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use script::Script;
use world::{Action, Dice, World};

fn scripts(topics: &[&[Action]]) -> impl Strategy<Value = Script> + use<> {
    let actions = [&topics.concat(), watcher::ACTIONS, world::ACTIONS].concat();
    let moves = vec(any::<u64>().prop_map(Dice).no_shrink(), 0..300);
    moves.prop_map(move |moves| World::play(actions.clone(), moves))
}

macro_rules! follow_the_model {
    ($($name:ident: $($topic:ident),+;)+) => {
        proptest! {
            // A child process runs the cases, so that a crash shrinks like any other failure.
            #![proptest_config(ProptestConfig {
                rng_seed: RngSeed::Fixed(1),
                fork: true,
                failure_persistence: None,
                ..ProptestConfig::default()
            })]
            $(
                #[test]
                fn $name(script in scripts(&[$($topic::ACTIONS),+])) {
                    script.replay().map_err(TestCaseError::fail)?;
                }
            )+
        }
    };
}

follow_the_model! {
    latches_and_countdowns_follow_the_model: latch;
    notifies_and_broadcasts_follow_the_model: signal;
    semaphores_follow_the_model: semaphore;
    queues_follow_the_model: queue;
    selects_of_sticky_and_transient_events_follow_the_model: select, latch, signal;
    selects_of_events_that_are_consumed_follow_the_model: select, queue, semaphore;
    timers_timeouts_and_tickers_follow_the_model: timer;
    task_groups_follow_the_model: group;
    ops_follow_the_model: op;
    everything_together_follows_the_model: latch, signal, semaphore, queue, select, timer, group, op;
}
