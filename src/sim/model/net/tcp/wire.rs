//! The segments that travel between a connection's ends.

use core::cell::{Cell, RefCell};
use core::fmt::{self, Display};
use std::collections::VecDeque;

use super::End;
use super::flow::SEGMENT;
use crate::sim::model::{Event, Sending};

/// What Linux sends before it waits for an ACK.
const INITIAL_WINDOW: usize = 10 * SEGMENT;

/// In TCP's words: SYN, SYN-ACK, ACK, data, FIN and RST. Data of no length is a probe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Segment {
    Open,
    Accept,
    Confirm,
    Data(usize),
    Finish,
    Reset,
}

impl Display for Segment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Open => "SYN",
            Self::Accept => "SYN-ACK",
            Self::Confirm => "ACK",
            Self::Data(1) => "1 byte",
            Self::Data(count) => return write!(out, "{count} bytes"),
            Self::Finish => "FIN",
            Self::Reset => "RST",
        })
    }
}

/// The way to one end.
#[derive(Default)]
pub(super) struct Wire {
    /// Each with the earliest time of its arrival.
    segments: RefCell<VecDeque<(u64, Segment, Sending)>>,
    /// Whether `arrive` is going to be called.
    is_busy: Cell<bool>,
    is_stalled: Cell<bool>,
}

impl Wire {
    pub fn is_empty(&self) -> bool {
        self.segments.borrow().is_empty()
    }
}

impl End {
    pub(super) fn send(&self, segment: Segment) {
        if self.is_local() {
            return self.other().receive(segment);
        }
        let (from, to) = (&**self.machine.borrow(), &**self.peer().machine.borrow());
        let (run, wire) = (&from.run, &self.peer().wire);
        let time = run.after(run.links.stream_delay(from, to));
        // Only the first in the queue has an event, so none overtakes another.
        if !wire.is_busy.replace(true) {
            run.events.schedule(time, Event::Segment(self.other()));
        }
        wire.segments.borrow_mut().push_back((time, segment, from.mark_sending(to, segment)));
    }

    /// Takes back what this end would have had to send later, or to send again. That is all that is
    /// stalled, and otherwise what does not fit the initial window.
    pub(super) fn withdraw(&self) {
        let wire = &self.peer().wire;
        let mut left = if wire.is_stalled.get() { 0 } else { INITIAL_WINDOW };
        wire.segments.borrow_mut().retain_mut(|(_, segment, _)| {
            let is_kept = left > 0;
            if let Segment::Data(count) = segment {
                *count = left.min(*count);
                left -= *count;
            }
            is_kept
        });
    }

    /// Takes in the segments whose time has come.
    pub fn arrive(self) {
        let (from, to) = (&*self.peer_host(), &*self.host());
        let (run, wire) = (&to.run, &self.wire);
        loop {
            if self.peer().has_lost_power()
                && (wire.is_stalled.get() || from.chance.network.one_in(2))
            {
                // These were still in the sender's memory. A reset comes from its next boot.
                wire.segments.borrow_mut().retain(|&(_, segment, _)| segment == Segment::Reset);
                self.supervise();
            }
            wire.is_stalled.set(false);
            let Some((time, segment, sending)) = wire.segments.borrow().front().copied() else {
                return wire.is_busy.set(false);
            };
            if time > run.now() {
                return run.events.schedule(time, Event::Segment(self));
            }
            if !run.links.is_open(from, to) {
                wire.is_stalled.set(true);
                self.other().supervise();
                return run.links.stall(from, to, self);
            }
            wire.segments.borrow_mut().pop_front();
            to.mark_arrival(from, segment, sending);
            self.receive(segment);
        }
    }

    /// Sends the stalled segments again.
    pub fn resume(self) {
        let (from, to) = (&*self.peer_host(), &*self.host());
        let time = to.run.after(to.run.links.stream_delay(from, to));
        to.run.events.schedule(time, Event::Segment(self));
    }
}
