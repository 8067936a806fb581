//! A select that has to block. Each case parks a waiter, which lies in its `reserved` field.
//!
//! The first to fire takes the others off their queues and events at once, so that those hand over
//! nothing. Channels are shut out by the selector, and readiness is not lost by being ignored, so
//! those two kinds of waiter are left for the fiber to withdraw.

use core::cell::Cell;
use core::fmt;
use core::mem::{ManuallyDrop, MaybeUninit};

use super::case::{Action, Cases, FiberCase};
use crate::event::Latch;
use crate::event::queue::QueueSendWaiter;
use crate::ptr::Ptr;
use crate::runtime::Waker;
use crate::sched::fiber::{External, Fiber};
use crate::sched::reactor::IoWaiter;
use crate::sched::sync::channel::{Caller, ChannelWaiter, Rivals, Selector, Win};
use crate::sched::sys::{Errno, Result, keeping_errno};
use crate::wait::Waiter;

/// The dump lists this many cases.
const MOST_SHOWN: usize = 8;

/// It lies in the blocked fiber's frame.
struct Waiting {
    done: Latch,
    fiber: Ptr<Fiber>,
    cases: Cases,
    winner: Cell<Option<usize>>,
    caller: fn() -> Caller,
    /// Whether `selector` has been written, and has not left.
    has_channels: Cell<bool>,
    selector: MaybeUninit<Selector>,
    has_descriptors: Cell<bool>,
}

/// What a case's `reserved` field holds during the wait.
#[repr(C)]
struct Slot {
    /// Written when it is parked. The case's kind says as which type. It comes first, so that a
    /// callback finds the case from the waiter's address.
    waiter: MaybeUninit<AnyWaiter>,
    select: Ptr<Waiting>,
    /// Whether an event, a queue, a fiber or the reactor has the waiter.
    is_parked: Cell<bool>,
}

#[repr(C)]
union AnyWaiter {
    local: ManuallyDrop<QueueSendWaiter>,
    channel: ManuallyDrop<ChannelWaiter>,
    descriptor: ManuallyDrop<IoWaiter>,
}

const _: () = assert!(size_of::<Slot>() <= size_of::<[u64; 24]>());

fn slot(case: Ptr<FiberCase>) -> Ptr<Slot> {
    // SAFETY: `wait` writes a slot there before anything else.
    unsafe { field!(case, reserved).cast() }
}

/// The callback of a waiter on an event, a queue or a fiber.
fn fired(case: Ptr<FiberCase>, payload: usize) {
    let result = match case.action() {
        Action::Send(queue) | Action::Receive(queue) if queue.closed.get() => Err(Errno::PIPE),
        Action::Join(other) => other.joined(),
        _ => Ok(payload),
    };
    slot(case).select.complete(case, result);
}

fn reported(case: Ptr<FiberCase>, _: usize) {
    // SAFETY: this is the callback of a request.
    let waiter = unsafe { field!(slot(case), waiter).cast::<IoWaiter>() };
    slot(case).select.complete(case, waiter.result());
}

fn channel_won(select: Ptr<Waiting>, _: usize) {
    select.end(None);
}

impl Ptr<Waiting> {
    fn selector(self) -> Option<Ptr<Selector>> {
        // SAFETY: it has been written, and the wrapper is transparent.
        self.has_channels.get().then(|| unsafe { field!(self, selector).cast() })
    }

    /// A case other than a channel has its result, and its waiter is free.
    fn complete(self, case: Ptr<FiberCase>, result: Result<usize>) {
        slot(case).is_parked.set(false);
        self.end(Some((case, result)));
    }

    /// Ends the wait, unless it has ended. The winner is the channel that has won, if one has, and
    /// otherwise `candidate`. A guarded selector cannot have won while a candidate could fire.
    fn end(self, candidate: Option<(Ptr<FiberCase>, Result<usize>)>) {
        if self.done.set.get() {
            return;
        }
        // SAFETY: the selector has only the waiters of slots.
        let of_channel =
            |(waiter, result): Win| (unsafe { container_of!(waiter, FiberCase, reserved) }, result);
        let win = self.selector().and_then(Ptr::decide).map(of_channel);
        if let Some((case, result)) = win.or(candidate) {
            case.record(result);
            self.winner.set(Some(self.cases.index_of(case)));
        }
        self.leave_events();
        field!(self, done).set(0);
    }

    fn park(self, case: Ptr<FiberCase>) {
        // SAFETY: the slot is the case's alone until `withdraw`, which leaves nothing parked. Each
        // arm writes the waiter before it uses it, and each callback accepts a slot's waiter.
        unsafe {
            let place = field!(slot(case), waiter);
            let local = || {
                let sender = place.cast::<QueueSendWaiter>();
                sender.write(QueueSendWaiter::new(Waker::calling(callback!(
                    FiberCase, reserved, fired
                ))));
                sender.value.set(case.value.get());
                slot(case).is_parked.set(true);
                Some(field!(sender, sw.base))
            };
            match (case.action(), self.selector()) {
                (Action::Skip, _) | (Action::Channel(..), None) => {}
                (Action::Send(queue), _) => queue.senders().park(local()),
                (Action::Receive(queue), _) => queue.receivers().park(local()),
                (Action::Join(other), _) => other.ended.waiters.park(local()),
                (Action::Event(event), _) => {
                    if let Some(payload) = event.take(local()) {
                        self.complete(case, Ok(payload));
                    }
                }
                (Action::Channel(channel, transfer), Some(selector)) => {
                    let waiter = place.cast::<ChannelWaiter>();
                    waiter.write(ChannelWaiter::new(selector, channel.shared(), transfer));
                    waiter.park((self.caller)());
                }
                (Action::Descriptor, _) => {
                    let Ok((poll, descriptor)) = case.poll() else { return };
                    let waiter = place.cast::<IoWaiter>();
                    waiter.write(IoWaiter::new(
                        poll,
                        descriptor,
                        callback!(FiberCase, reserved, reported),
                    ));
                    slot(case).is_parked.set(true);
                    self.has_descriptors.set(true);
                    let reactor = self.fiber.executor.reactor;
                    if let Some(result) = keeping_errno(|| reactor.start_polled(waiter)) {
                        self.complete(case, result);
                    }
                }
            }
        }
    }

    /// Takes the waiters off the events, queues and fibers.
    fn leave_events(self) {
        for case in self.cases.iter().filter(|&case| slot(case).is_parked.get()) {
            // SAFETY: for the kinds that use it, this is what is parked.
            let waiter = unsafe { field!(slot(case), waiter).cast::<Waiter>() };
            match case.action() {
                Action::Event(event) => event.unpark(waiter),
                Action::Send(queue) => queue.senders().unpark(waiter),
                Action::Receive(queue) => queue.receivers().unpark(waiter),
                Action::Join(other) => other.ended.waiters.unpark(waiter),
                Action::Skip | Action::Channel(..) | Action::Descriptor => continue,
            }
            slot(case).is_parked.set(false);
        }
    }

    /// Takes the remaining waiters off the channels and the descriptors, once the wait has ended.
    fn withdraw(self) {
        if let Some(selector) = self.selector() {
            self.has_channels.set(false);
            selector.leave(self.caller);
        }
        if self.has_descriptors.replace(false) {
            let reactor = self.fiber.executor.reactor;
            for slot in self.cases.iter().map(slot).filter(|slot| slot.is_parked.get()) {
                // SAFETY: no other kind of waiter is still parked.
                reactor.cancel(unsafe { field!(slot, waiter).cast() }, Errno::CANCELED);
            }
            keeping_errno(|| reactor.deliver());
        }
    }
}

impl External for Ptr<Waiting> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {
        self.end(None);
    }

    fn leave_events(&self) {
        Ptr::leave_events(*self);
    }

    fn release_result(&self) {
        self.withdraw();
    }
}

impl fmt::Display for Ptr<Waiting> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cases = || self.cases.iter().filter(|case| !matches!(case.action(), Action::Skip));
        let count = cases().count();
        let mut separator = match count {
            0 => return out.write_str("selecting with no cases"),
            1 => "",
            _ => "selecting: ",
        };
        for case in cases().take(MOST_SHOWN) {
            write!(out, "{}{case}", core::mem::replace(&mut separator, ", or "))?;
        }
        if count > MOST_SHOWN { write!(out, ", or {} more", count - MOST_SHOWN) } else { Ok(()) }
    }
}

/// Blocks until a case wins, and returns its index. Each has just been tried.
#[inline(never)]
pub(super) fn wait(
    fiber: Ptr<Fiber>,
    cases: Cases,
    deadline: u64,
    caller: fn() -> Caller,
) -> Result<usize> {
    if fiber.executor.is_past(deadline) {
        return Err(Errno::TIMEDOUT);
    }
    let mut select = Waiting {
        done: Latch::new(),
        fiber,
        cases,
        winner: Cell::new(None),
        caller,
        has_channels: Cell::new(false),
        selector: MaybeUninit::uninit(),
        has_descriptors: Cell::new(false),
    };
    // SAFETY: nothing refers to it after `withdraw`.
    let select = unsafe { Ptr::from_raw(&raw mut select) };
    let (mut has_sends, mut channels) = (false, 0);
    for case in cases.iter() {
        let empty = Slot { waiter: MaybeUninit::uninit(), select, is_parked: Cell::new(false) };
        // SAFETY: the field is ours, and large enough.
        unsafe { slot(case).write(empty) };
        match case.action() {
            Action::Channel(..) => channels += 1,
            Action::Send(_) => has_sends = true,
            _ => {}
        }
    }
    select.has_channels.set(channels > 0);
    if let Some(selector) = select.selector() {
        let rivals = match channels {
            _ if cases.iter().any(|case| case.action().takes_locally()) => Rivals::Local,
            1 => Rivals::None,
            _ => Rivals::Channels,
        };
        // SAFETY: the callback accepts it there, and `withdraw` has it leave.
        unsafe {
            selector.write(Selector::new(
                caller(),
                rivals,
                callback!(Waiting, selector, channel_won),
            ))
        };
    }

    // Sends go last. Parking on an event polls it, and the event of a queue would take their value.
    let is_send = |case: &Ptr<FiberCase>| matches!(case.action(), Action::Send(_));
    let park = |case| (!select.done.set.get()).then(|| select.park(case));
    cases.iter().filter(|case| !is_send(case)).try_for_each(park);
    if has_sends {
        cases.iter().filter(is_send).try_for_each(park);
    }

    let outcome = if select.has_channels.get() {
        fiber.wait_for(&select, deadline)
    } else {
        fiber.wait_for_local(&select, deadline)
    };
    select.withdraw();
    fiber.conclude(select.winner.get().ok_or_else(|| outcome.err().unwrap_or(Errno::CANCELED)))
}
