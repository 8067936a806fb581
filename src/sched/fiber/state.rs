//! The states of a fiber. docs/architecture.md draws them.

use core::cell::Cell;
use core::fmt;

use self::Phase::*;
use super::{Fiber, FiberScope};
use crate::event::queue::{self, Queue};
use crate::event::{broadcast, latch, notify, semaphore};
use crate::ptr::Ptr;
use crate::wait::Event;

/// xco-gdb.py knows these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Phase {
    /// In the ready queue, with the result of its call settled.
    Ready,
    /// In the ready queue because of its deadline or a cancel. Its waiter is still parked, so
    /// whatever is handed to it before its turn still wins.
    Interrupted,
    /// In the ready queue for its first turn, with no stack yet.
    New,
    /// Its code is running, or has suspended it through the core, as `xco_await` does. The
    /// scheduler cannot tell these apart, and leaves it alone in both.
    Running,
    /// Blocked, with its waiter parked on something.
    Waiting,
    /// Blocked, with no waiter parked: only a deadline, a cancel or a wake ends that.
    Sleeping,
    /// Its function has returned, or will never be called.
    Ended,
}

/// Every change of phase that can happen. A debug build checks each change against it.
const TRANSITIONS: &[(Phase, Phase, &str)] = &[
    (New, Ready, "its turn has come, and it has got a stack"),
    (New, Ended, "it was cancelled before its first turn, or could get no stack"),
    (Ready, Running, "its turn has come"),
    (Running, Ready, "it yields or gives way, or an event fired its waiter before it could block"),
    (Running, Waiting, "it blocks on an event, a queue, a fiber or a request"),
    (Running, Sleeping, "it sleeps or parks"),
    (Running, Ended, "its function returns"),
    (Waiting, Ready, "its waiter fires"),
    (Waiting, Interrupted, "its deadline comes, or it is cancelled"),
    (Waiting, Sleeping, "its waiter is taken back, by a wake or because the scheduler is freed"),
    (Sleeping, Ready, "its deadline comes, or it is cancelled or woken"),
    (Interrupted, Ready, "its waiter fires after all, or is taken back at its turn"),
];

/// What a blocking call is waiting for.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    Yield,
    /// A yield to a fiber that is spawned to run at once. A cancel does not change its result.
    Spawn,
    Park,
    Sleep,
    /// A sleep inside some other call, which `xco_fiber_wake` does not end.
    Pause,
    Event(Ptr<Event>),
    Send(Ptr<Queue>),
    Receive(Ptr<Queue>),
    /// The other fiber stays for as long as the waiter is parked on it, since it has not ended.
    Join(Ptr<Fiber>),
    /// A place in a scope that is at its limit.
    Room(Ptr<FiberScope>),
    /// The end of the members of a scope that the fiber is closing.
    Close(Ptr<FiberScope>),
    /// The latch of an `External`.
    External(Ptr<Event>),
}

fn event_kind(event: &Event) -> &'static str {
    let kinds = [
        (&latch::xco__latch_vt, "latch"),
        (&notify::xco__notify_vt, "notify"),
        (&semaphore::xco__semaphore_acquire_vt, "semaphore"),
        (&queue::xco__queue_recv_vt, "queue"),
        (&broadcast::xco__broadcast_vt, "broadcast"),
    ];
    let kind = kinds.into_iter().find(|&(vtable, _)| core::ptr::eq(vtable, event.vt.get()));
    kind.map_or("event", |(_, name)| name)
}

/// Says what the fiber is doing, in the dump.
impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Wait::Yield | Wait::Spawn => write!(out, "ready"),
            Wait::Park => write!(out, "parked"),
            Wait::Pause => write!(out, "pausing before it tries again"),
            Wait::Sleep => write!(out, "sleeping"),
            Wait::Event(event) => {
                write!(out, "waiting for {} {:p}", event_kind(&event), event.as_raw())
            }
            Wait::Send(queue) => write!(out, "sending to queue {:p}", queue.as_raw()),
            Wait::Receive(queue) => write!(out, "receiving from queue {:p}", queue.as_raw()),
            Wait::Join(other) => write!(out, "joining fiber {} \"{}\"", other.id, other.name.get()),
            Wait::Room(scope) => write!(out, "waiting for room in scope {:p}", scope.as_raw()),
            Wait::Close(scope) => write!(out, "closing scope {:p}", scope.as_raw()),
            Wait::External(_) => write!(out, "waiting for work outside the fiber"),
        }
    }
}

#[repr(C)]
pub(crate) struct State {
    phase: Cell<Phase>,
    /// Whether the fiber's alarm is armed, which it can be only while the fiber is blocked.
    pub(super) has_alarm: Cell<bool>,
    /// Whether the alarm has been written and has not fired, so that it can be armed as it is.
    pub(super) is_alarm_intact: Cell<bool>,
    /// The call that the fiber is in, from when it blocks until it is `Running` again.
    wait: Cell<Wait>,
}

impl State {
    pub(super) fn new() -> Self {
        let (has_alarm, is_alarm_intact) = Default::default();
        Self { phase: Cell::new(New), has_alarm, is_alarm_intact, wait: Cell::new(Wait::Yield) }
    }

    #[inline(always)]
    pub(crate) fn phase(&self) -> Phase {
        self.phase.get()
    }

    #[inline(always)]
    pub(crate) fn wait(&self) -> Wait {
        self.wait.get()
    }

    #[inline(always)]
    pub(crate) fn has_alarm(&self) -> bool {
        self.has_alarm.get()
    }

    pub(crate) fn is_blocked(&self) -> bool {
        matches!(self.phase(), Waiting | Sleeping)
    }

    pub(crate) fn has_parked_waiter(&self) -> bool {
        matches!(self.phase(), Waiting | Interrupted)
    }

    #[inline(always)]
    pub(super) fn enter(&self, next: Phase) {
        let now = self.phase.replace(next);
        debug_assert!(
            TRANSITIONS.iter().any(|&(from, to, _)| (from, to) == (now, next)),
            "a fiber cannot go from {now:?} to {next:?}"
        );
    }

    #[inline(always)]
    pub(super) fn set_wait(&self, wait: Wait) {
        self.wait.set(wait);
    }
}
