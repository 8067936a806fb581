//! The last events, in a ring of fixed size. Each event says all that there is to say about itself,
//! so the ring can be read from whichever is the oldest.

use core::cell::{Cell, Ref, RefCell};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, compiler_fence};

use super::text::Text;
use crate::sched::fiber::Name;
use crate::sched::sys::Result;

/// Events are numbered from 1, so this stands for none.
pub(crate) const NO_EVENT: u64 = 0;

fn next_serial() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// Whose events these are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    /// The thread or the simulated host, as an index into the names that the writer is given.
    pub(super) group: u32,
    /// A number that no other scheduler in the process has.
    pub(super) scheduler: u32,
}

impl Source {
    pub(crate) fn new(group: u32) -> Self {
        Self { group, scheduler: next_serial() }
    }
}

/// What a fiber does after a step.
#[derive(Clone, Copy)]
pub(super) enum Then {
    /// It is ready again, or still running.
    GoesOn,
    Waits(Text<46>),
    Ends,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) source: Source,
    /// The fiber's id, or 0 for a state machine.
    pub(super) fiber: u64,
    pub(super) name: Name,
    pub(super) ready: u64,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The step that woke or spawned the fiber.
    pub(super) cause: u64,
    pub(super) then: Then,
}

#[derive(Clone, Copy)]
pub(super) enum Event {
    Step(Step),
    /// The thread slept.
    Idle {
        source: Source,
        start: u64,
        end: u64,
    },
    /// The scheduler has gone, with any fibers that it still had.
    Freed {
        source: Source,
        time: u64,
    },
    /// A moment on a track that belongs to the whole group.
    Mark {
        group: u32,
        track: &'static str,
        time: u64,
        cause: u64,
        text: Text<79>,
    },
}

pub(crate) struct Timeline {
    /// It grows up to `capacity`, for which it has room.
    events: RefCell<Vec<Event>>,
    capacity: Cell<usize>,
    /// Once the ring is full, where the oldest event is.
    oldest: Cell<usize>,
    /// The number of the newest event.
    newest: Cell<u64>,
    /// Nothing before this time is drawn, since an earlier file may have it.
    pub(super) since: Cell<u64>,
    /// A number that no other timeline in the process has.
    pub(super) serial: u32,
}

impl Timeline {
    /// It can take no events until `reset`.
    pub(crate) fn new() -> Self {
        let (capacity, oldest) = (Cell::new(0), Cell::new(0));
        let (newest, since) = (Cell::new(NO_EVENT), Cell::new(0));
        Self { events: RefCell::default(), capacity, oldest, newest, since, serial: next_serial() }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity.get()
    }

    /// Starts afresh, with room for this many events. If that fails, nothing has changed.
    pub(crate) fn reset(&self, capacity: usize, now: u64) -> Result<()> {
        let mut events = Vec::new();
        events.try_reserve_exact(capacity)?;
        self.events.replace(events);
        self.capacity.set(capacity);
        self.clear(now);
        Ok(())
    }

    pub(super) fn clear(&self, now: u64) {
        self.events.borrow_mut().clear();
        self.oldest.set(0);
        self.since.set(now);
    }

    /// Whether the caller is a signal handler that has interrupted a use of the events.
    pub(super) fn is_in_use(&self) -> bool {
        self.events.try_borrow_mut().is_err()
    }

    /// Shows `fill` the place of a new event, and returns that event's number.
    #[inline(always)]
    pub(super) fn add(&self, fill: impl FnOnce(&mut Event)) -> u64 {
        let mut events = self.events.borrow_mut();
        // The fences keep the change within the borrow, where a signal handler can tell.
        compiler_fence(SeqCst);
        let mut index = events.len();
        if index < self.capacity.get() {
            events.push(Event::Freed { source: Source { group: 0, scheduler: 0 }, time: 0 });
        } else {
            index = self.oldest.get();
            self.oldest.set(if index + 1 == events.len() { 0 } else { index + 1 });
        }
        self.newest.set(self.newest.get() + 1);
        fill(&mut events[index]);
        compiler_fence(SeqCst);
        self.newest.get()
    }

    /// Returns the event's number.
    pub(super) fn push(&self, event: Event) -> u64 {
        self.add(|place| *place = event)
    }

    /// Adds a moment to the group's track of this name, with an arrow from the event `cause`.
    pub(crate) fn mark(
        &self,
        (group, track): (u32, &'static str),
        time: u64,
        cause: u64,
        words: impl core::fmt::Display,
    ) -> u64 {
        self.push(Event::Mark { group, track, time, cause, text: Text::new(words) })
    }

    /// The events, oldest first, and the number of that one. `None` if a signal handler is asking,
    /// and has interrupted a change.
    pub(super) fn in_order(&self) -> Option<(u64, Ref<'_, [Event]>)> {
        self.events.try_borrow_mut().ok()?.rotate_left(self.oldest.take());
        let events = Ref::map(self.events.borrow(), Vec::as_slice);
        Some((self.newest.get() + 1 - events.len() as u64, events))
    }
}
