//! The library's own channel: its ring, its lines of waiters and its mailboxes.

#[path = "../../../../src/sched/sync/channel/line.rs"]
mod line;
#[path = "../../../../src/sched/sync/channel/lines.rs"]
mod lines;
#[path = "../../../../src/sched/sync/channel/mailbox.rs"]
mod mailbox;
#[path = "../../../../src/sched/sync/channel/operations.rs"]
mod operations;
#[path = "../../../../src/sched/sync/channel/ring.rs"]
mod ring;

mod model;

use lines::Transfer::{Receive, Send};
use model::Style::*;
use model::{Fault, Step, check};

use crate::atomic::{Half, Weakening};

/// Each scenario is the capacities of its channels, and the steps of each thread.
type Scenario = (&'static [usize], &'static [&'static [Step]]);

/// A select of these cases, each with the number of its channel.
macro_rules! select {
    ($style:ident: $($channel:literal $transfer:expr),+) => {
        Step::Select($style, &[$(($channel, $transfer)),+])
    };
}

const SEND_THREE: &[Step] =
    &[select!(Plain: 0 Send(1)), select!(Plain: 0 Send(2)), select!(Plain: 0 Send(3))];
const RECEIVE: Step = select!(Plain: 0 Receive);

const STREAMS: &[Scenario] = &[
    (&[1], &[SEND_THREE, &[RECEIVE, RECEIVE, RECEIVE]]),
    (&[2], &[SEND_THREE, &[RECEIVE, RECEIVE, RECEIVE]]),
    (&[0], &[SEND_THREE, &[RECEIVE, RECEIVE, RECEIVE]]),
    (&[1], &[&[select!(Plain: 0 Send(1))], &[select!(Plain: 0 Send(2))], &[RECEIVE, RECEIVE]]),
];

const ENDINGS: &[Scenario] = &[
    (&[0], &[&[select!(Plain: 0 Send(1)), Step::Close(0)], &[RECEIVE, RECEIVE]]),
    (&[1], &[SEND_THREE, &[RECEIVE, Step::Close(0)]]),
    (&[1], &[&[select!(Plain: 0 Send(1)), Step::Close(0)], &[select!(Busy: 0 Receive), RECEIVE]]),
    (&[0], &[&[select!(TimesOut: 0 Send(1))], &[select!(TimesOut: 0 Receive)]]),
    (&[1], &[&[select!(Plain: 0 Send(1))], &[select!(TimesOut: 0 Receive)]]),
];

const SELECTS: &[Scenario] = &[
    (&[0, 0], &[&[select!(Plain: 0 Send(1), 1 Receive)], &[select!(Plain: 1 Send(2), 0 Receive)]]),
    (&[0], &[&[select!(Plain: 0 Send(1), 0 Receive)], &[select!(Plain: 0 Send(2), 0 Receive)]]),
    (
        &[0, 1],
        &[
            &[select!(TimesOut: 0 Send(1))],
            &[select!(Plain: 1 Send(2))],
            &[select!(Plain: 0 Receive, 1 Receive)],
        ],
    ),
];

const MIXED: &[Scenario] = &[
    (&[1], &[&[select!(Plain: 0 Send(1))], &[select!(Busy: 0 Receive)]]),
    (&[0], &[&[select!(TimesOut: 0 Send(1))], &[select!(LocalCaseFires: 0 Receive)]]),
    (&[0], &[&[select!(Plain: 0 Send(1))], &[select!(Busy: 0 Receive)]]),
    (&[0], &[&[select!(Sleeps: 0 Send(1))], &[select!(Sleeps: 0 Receive)]]),
    (&[0], &[&[select!(Busy: 0 Send(1))], &[select!(Busy: 0 Receive)]]),
    (&[1], &[&[select!(Busy: 0 Send(1)), select!(Busy: 0 Send(2))], &[RECEIVE]]),
    (
        &[1],
        &[
            &[select!(Plain: 0 Send(1)), select!(Plain: 0 Send(2))],
            &[select!(LocalCaseFires: 0 Receive)],
            &[select!(Busy: 0 Receive)],
        ],
    ),
];

fn check_all(scenarios: &[Scenario], fault: Option<Fault>) {
    scenarios.iter().for_each(|&(capacities, threads)| check(capacities, threads, fault));
}

#[test]
fn stream_loses_no_value_and_no_wake_up() {
    check_all(STREAMS, None);
}

#[test]
fn close_and_deadline_lose_no_value() {
    check_all(ENDINGS, None);
}

#[test]
fn select_has_one_winner() {
    check_all(SELECTS, None);
}

#[test]
fn select_with_a_local_case_has_one_winner() {
    check_all(MIXED, None);
}

#[test]
#[should_panic(expected = "received is not what was sent")]
fn ring_must_release_its_count() {
    let _weakening = Weakening::begin("count.store(", Half::Release);
    check_all(STREAMS, None);
}

#[test]
#[should_panic(expected = "received is not what was sent")]
fn ring_must_acquire_the_other_count() {
    let _weakening = Weakening::begin("count.load(Acquire)", Half::Acquire);
    check_all(STREAMS, None);
}

#[test]
#[should_panic(expected = "two cases won")]
fn select_with_a_local_case_must_be_guarded() {
    check_all(MIXED, Some(Fault::NoGuard));
}

#[test]
#[should_panic(expected = "deadlock")]
fn guarded_select_must_be_nudged() {
    check_all(MIXED, Some(Fault::BusyThreadIgnoresRings));
}
