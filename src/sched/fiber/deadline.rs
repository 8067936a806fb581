//! Pushed deadlines, and the shields that hide them.

use core::cell::Cell;

use super::Fiber;
use super::clock::Pace;
use crate::ptr::{Link, Out, Ptr};
use crate::sched::sys::{Errno, Result};
use crate::sched::timer::XCO_FOREVER;

/// One pushed deadline. The frames of a fiber form a stack, in the program's own memory.
pub(crate) struct Frame {
    below: Option<Ptr<Frame>>,
    deadline: u64,
    /// The earliest of this deadline and those below it that no shield hides from it.
    earliest: Cell<u64>,
    /// How many shields lie below it. It is hidden while more than that many are up.
    shields: Cell<u32>,
    /// Whether this deadline has ended a call.
    has_struck: Cell<bool>,
    /// Whether the earliest below it has. That frame is told when this one is popped.
    has_struck_below: Cell<bool>,
}

impl Frame {
    /// Records that `earliest` has ended a call.
    fn strike(&self) {
        let is_earliest = |deadline: u64| deadline == self.earliest.get();
        self.has_struck.update(|before| before || is_earliest(self.deadline));
        let is_visible = |below: &Ptr<Frame>| below.shields.get() == self.shields.get();
        let below = self.below.filter(is_visible).is_some_and(|it| is_earliest(it.earliest.get()));
        self.has_struck_below.update(|before| before || below);
    }
}

/// How sure it is that the deadline in force has ended a call.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Strike {
    None,
    /// It has interrupted a wait, which a value that arrives before the fiber's turn still wins.
    UnlessDelivered,
    Sure,
}

pub(super) struct Deadlines {
    top: Link<Frame>,
    /// A member's copy of its scope's deadline. It lies below every frame and every shield.
    pub(super) inherited: Cell<u64>,
    /// Whether the deadline in force has ended a call since it came into force.
    strike: Cell<Strike>,
    pub(super) pace: Pace,
}

impl Deadlines {
    pub(super) fn new() -> Self {
        Self {
            top: Cell::new(None),
            inherited: Cell::new(XCO_FOREVER),
            strike: Cell::new(Strike::None),
            pace: Pace::default(),
        }
    }

    pub(super) fn note(&self, strike: Strike) {
        self.strike.update(|before| if strike > before { strike } else { before });
    }

    #[inline]
    pub(super) fn note_delivery(&self) {
        self.strike.update(|it| if it == Strike::Sure { it } else { Strike::None });
    }

    /// If the deadline in force has ended a call, records that in the top frame. Call it before the
    /// frames or the shields change.
    #[inline]
    fn settle(&self) {
        if self.strike.replace(Strike::None) != Strike::None {
            self.top.get().inspect(|top| top.strike());
        }
    }

    /// The deadline that is in force with `top` as the top frame and that many shields up.
    fn in_force(&self, top: Option<Ptr<Frame>>, shields: u32) -> u64 {
        match top {
            Some(frame) if frame.shields.get() == shields => frame.earliest.get(),
            _ if shields == 0 => self.inherited.get(),
            _ => XCO_FOREVER,
        }
    }
}

impl Fiber {
    /// The earliest of the pushed deadlines that no shield hides.
    #[inline(always)]
    pub(crate) fn pushed_deadline(&self) -> u64 {
        self.pushed_deadline.get()
    }

    /// Passes on the result of a call that can succeed although its wait was interrupted.
    #[inline]
    pub(crate) fn conclude<T>(&self, result: Result<T>) -> Result<T> {
        if self.deadlines.strike.get() == Strike::UnlessDelivered {
            let has_struck = matches!(result, Err(Errno::TIMEDOUT));
            self.deadlines.strike.set(if has_struck { Strike::Sure } else { Strike::None });
        }
        result
    }

    fn update_deadline(&self) {
        let deadline = self.deadlines.in_force(self.deadlines.top.get(), self.shields.get());
        self.pushed_deadline.set(deadline);
        self.update_step();
    }

    /// For a fiber that has not started.
    pub(super) fn inherit_deadline(&self, deadline: u64) {
        self.deadlines.inherited.set(deadline);
        self.pushed_deadline.set(deadline);
    }

    pub(crate) fn push_deadline(&self, frame: Out<Frame>, deadline: u64) {
        self.deadlines.settle();
        let earliest = Cell::new(deadline.min(self.pushed_deadline()));
        let frame = frame.write(Frame {
            below: self.deadlines.top.get(),
            deadline,
            earliest,
            shields: self.shields.clone(),
            has_struck: Cell::new(false),
            has_struck_below: Cell::new(false),
        });
        self.deadlines.top.set(Some(frame));
        self.look_at_clock_next_time();
        self.update_deadline();
    }

    /// Gives whether its deadline has ended a call. It gives `None`, and does nothing, unless that
    /// is the top frame.
    pub(crate) fn pop_deadline(&self, frame: *mut Frame) -> Option<bool> {
        let top = self.deadlines.top.get().filter(|top| top.as_raw() == frame)?;
        self.deadlines.settle();
        top.below.filter(|_| top.has_struck_below.get()).inspect(|below| below.strike());
        self.deadlines.top.set(top.below);
        self.update_deadline();
        if top.earliest.get() < self.pushed_deadline() {
            self.hook.forget_deadline(top.earliest.get());
        }
        Some(top.has_struck.get())
    }

    /// For a fiber whose function has returned, and whose frames have gone with it.
    pub(super) fn forget_frames(&self) {
        self.deadlines.strike.set(Strike::None);
        self.deadlines.top.set(None);
        self.update_deadline();
    }

    pub(crate) fn shield(&self) {
        self.deadlines.settle();
        self.shields.set(self.shields.get().saturating_add(1));
        self.update_deadline();
    }
}

impl Ptr<Fiber> {
    pub(crate) fn unshield(self) {
        let Some(shields) = self.shields.get().checked_sub(1) else { return };
        self.deadlines.settle();
        self.shields.set(shields);

        // Frames that were pushed behind this shield stay in force, now beside those that it hid.
        let frames = || core::iter::successors(self.deadlines.top.get(), |frame| frame.below);
        let is_above = |frame: &Ptr<Frame>| frame.shields.get() > shields;
        let uncovered = self.deadlines.in_force(frames().find(|it| !is_above(it)), shields);
        for frame in frames().take_while(is_above) {
            frame.shields.set(shields);
            frame.earliest.set(frame.earliest.get().min(uncovered));
        }
        self.update_deadline();

        if self.is_cancelled() {
            self.cancel_own_scopes();
        }
    }
}
