//! Pushed deadlines, and the shields that hide them.

use core::cell::Cell;

use super::Fiber;
use crate::ptr::{Link, Out, Ptr};
use crate::sched::timer::XCO_FOREVER;

/// One pushed deadline. The frames of a fiber form a stack, in the program's own memory.
pub(crate) struct Frame {
    below: Option<Ptr<Frame>>,
    /// The earliest of this deadline and those below it that no shield hides from it.
    earliest: Cell<u64>,
    /// How many shields lie below it. It is hidden while more than that many are up.
    shields: Cell<u32>,
}

pub(super) struct Deadlines {
    top: Link<Frame>,
    /// A member's copy of its scope's deadline. It lies below every frame and every shield.
    pub(super) inherited: Cell<u64>,
}

impl Deadlines {
    pub(super) fn new() -> Self {
        Self { top: Cell::new(None), inherited: Cell::new(XCO_FOREVER) }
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
        let earliest = Cell::new(deadline.min(self.pushed_deadline()));
        let frame = frame.write(Frame {
            below: self.deadlines.top.get(),
            earliest,
            shields: self.shields.clone(),
        });
        self.deadlines.top.set(Some(frame));
        self.update_deadline();
    }

    /// False, and does nothing, unless that is the top frame.
    pub(crate) fn pop_deadline(&self, frame: *mut Frame) -> bool {
        let top = self.deadlines.top.get().filter(|top| top.as_raw() == frame);
        if let Some(top) = top {
            self.deadlines.top.set(top.below);
            self.update_deadline();
            #[cfg(feature = "hook")]
            if top.earliest.get() < self.pushed_deadline() {
                self.hook.forget_deadline(top.earliest.get());
            }
        }
        top.is_some()
    }

    /// For a fiber whose function has returned, and whose frames have gone with it.
    pub(super) fn forget_frames(&self) {
        self.deadlines.top.set(None);
        self.update_deadline();
    }

    pub(crate) fn shield(&self) {
        self.shields.set(self.shields.get().saturating_add(1));
        self.update_deadline();
    }
}

impl Ptr<Fiber> {
    pub(crate) fn unshield(self) {
        let Some(shields) = self.shields.get().checked_sub(1) else { return };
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
