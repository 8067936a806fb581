//! Select: a wait for the first of several cases.
//!
//! It tries every case before it parks on any. A case that succeeds can run callbacks, and if one
//! of those completed a case that was already parked, there would be two winners.

pub(crate) mod case;
mod waiting;

use core::cell::Cell;

use self::case::{Cases, FiberCase};
use super::channel::Caller;
use crate::ptr::Ptr;
use crate::sched::fiber::Fiber;
use crate::sched::sys::{Errno, Result};

/// Tries the cases in a random order. It is shuffled as it goes, in their `reserved` fields.
#[cold]
fn attempt_shuffled(
    fiber: Ptr<Fiber>,
    cases: Cases,
    attempt: impl Fn(Ptr<FiberCase>) -> bool,
) -> Option<usize> {
    // SAFETY: nothing else uses the field yet, and each is written before it is read.
    let place = |index| unsafe { field!(cases.get(index), reserved).cast::<Cell<usize>>() };
    // SAFETY: as above.
    (0..cases.len()).for_each(|index| unsafe { place(index).write(Cell::new(index)) });
    (1..=cases.len()).rev().find_map(|left| {
        let pick = place(fiber.executor.order.pick(left));
        Some(pick.replace(place(left - 1).get())).filter(|&index| attempt(cases.get(index)))
    })
}

/// Tries the cases until `attempt` makes one the winner, and returns its index.
#[inline(always)]
fn attempt_each(
    fiber: Ptr<Fiber>,
    cases: Cases,
    attempt: impl Fn(Ptr<FiberCase>) -> bool,
) -> Option<usize> {
    if fiber.executor.order.is_unseeded() {
        cases.iter().position(attempt)
    } else {
        attempt_shuffled(fiber, cases, attempt)
    }
}

/// `select` for a fiber that may neither wait nor take anything. Only a send that succeeds wins.
///
/// # Safety
/// As for `select`.
#[cold]
pub(crate) unsafe fn select_a_send(
    fiber: Ptr<Fiber>,
    first: *mut FiberCase,
    count: usize,
    caller: fn() -> Caller,
) -> Option<usize> {
    // SAFETY: the caller's contract.
    let cases = unsafe { Cases::new(first, count) };
    let is_valid = cases.iter().all(|case| case.is_valid());
    is_valid.then(|| attempt_each(fiber, cases, |case| case.attempt_to_send(fiber, caller)))?
}

/// Returns the winner's index. `caller` is asked only if there is a channel among the cases.
///
/// # Safety
/// `first` points to `count` cases. Each object is what its kind says, and outlasts the call.
#[inline]
pub(crate) unsafe fn select(
    fiber: Ptr<Fiber>,
    first: *mut FiberCase,
    count: usize,
    deadline: u64,
    caller: fn() -> Caller,
) -> Result<usize> {
    // SAFETY: the caller's contract.
    let cases = unsafe { Cases::new(first, count) };
    if !cases.iter().all(|case| case.is_valid()) {
        return Err(Errno::INVAL);
    }
    let winner = attempt_each(fiber, cases, move |case| case.attempt(fiber, caller));
    let Some(winner) = winner else { return waiting::wait(fiber, cases, deadline, caller) };
    if cases.get(winner).is_external() && !fiber.executor.is_past(deadline) {
        // A yield before the attempts could miss a notify. Now the select has its result, whatever
        // happens during the yield.
        let _ = fiber.be_fair(deadline);
    }
    Ok(winner)
}
