//! A stream's two ends, and the segments that travel between them.
//!
//! A write puts its bytes straight into the other end's buffer, but they do not count as arrived
//! until the segment that announces them has. So the buffer holds both what is unread and what is
//! on its way, and its size is what holds a fast writer back.

use core::cell::{Cell, RefCell};
use core::ffi::c_short;
use core::ops::Deref;
use std::collections::VecDeque;
use std::rc::Rc;

use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDHUP};

use super::options::DEFAULT_BUFFER;
use super::{Address, copy_front, stream, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{Event, Machine, Sending, Signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Idle,
    /// It has sent `Open`.
    Connecting,
    /// It is in a listener's queue, and has sent `Accept`.
    Accepting,
    Connected,
    /// It was refused or reset.
    Broken,
    /// The program has closed it.
    Closed,
}

/// In TCP's words: SYN, SYN-ACK, ACK, data, FIN and RST.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Segment {
    Open,
    Accept,
    Confirm,
    Data(usize),
    Finish,
    Reset,
}

impl core::fmt::Display for Segment {
    fn fmt(&self, out: &mut core::fmt::Formatter) -> core::fmt::Result {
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

pub struct EndState {
    pub(super) machine: RefCell<Rc<Machine>>,
    /// How many times its host had lost power when it was made. After the next time it is gone.
    pub(super) power_cuts: Cell<u32>,
    pub(super) state: Cell<State>,
    pub(super) error: Cell<Option<Errno>>,
    pub(super) signal: Signal,
    bytes: RefCell<VecDeque<u8>>,
    /// How many of `bytes` have arrived, and how many there may be in all.
    pub(super) arrived: Cell<usize>,
    pub(super) capacity: Cell<usize>,
    /// The segments that are coming to this end, each with the earliest time of its arrival.
    incoming: RefCell<VecDeque<(u64, Segment, Sending)>>,
    is_stalled: Cell<bool>,
    /// Whether the other end has said that it is finished.
    has_heard_finish: Cell<bool>,
    pub(super) reading_is_shut: Cell<bool>,
    pub(super) writing_is_shut: Cell<bool>,
    pub(super) address: RefCell<Address>,
    /// While it is `Accepting`: the listener, which is told when that is over.
    pub(super) listener: Cell<Option<End>>,
}

/// One of the two ends, which share an allocation. An end outlives its socket for as long as the
/// other end does, to answer with resets.
#[derive(Clone)]
pub struct End {
    both: Rc<[EndState; 2]>,
    side: bool,
}

impl Deref for End {
    type Target = EndState;

    fn deref(&self) -> &EndState {
        &self.both[usize::from(self.side)]
    }
}

impl EndState {
    fn new(host: &Rc<Machine>, address: Address) -> Self {
        Self {
            machine: RefCell::new(host.clone()),
            power_cuts: Cell::new(host.power_cuts.get()),
            state: Cell::new(State::Idle),
            error: Cell::new(None),
            signal: Signal::default(),
            bytes: RefCell::default(),
            arrived: Cell::new(0),
            capacity: Cell::new(DEFAULT_BUFFER),
            incoming: RefCell::default(),
            is_stalled: Cell::new(false),
            has_heard_finish: Cell::new(false),
            reading_is_shut: Cell::new(false),
            writing_is_shut: Cell::new(false),
            address: RefCell::new(address),
            listener: Cell::new(None),
        }
    }

    #[inline]
    pub(super) fn machine(&self) -> Rc<Machine> {
        self.machine.borrow().clone()
    }

    pub(super) fn has_lost_power(&self) -> bool {
        self.power_cuts.get() != self.machine().power_cuts.get()
    }

    pub(super) fn room(&self) -> usize {
        self.capacity.get().saturating_sub(self.bytes.borrow().len())
    }

    /// Like Linux, it reports a socket as writable only when a good part of the buffer is free.
    fn has_much_room(&self) -> bool {
        self.room() >= self.capacity.get() / 3
    }

    pub(super) fn enter(&self, state: State) {
        self.state.set(state);
        self.signal.notify();
        if let Some(listener) = self.listener.take() {
            listener.signal.notify();
        }
    }

    /// Forgets a connection that never came about.
    pub(super) fn start_afresh(&self) {
        self.state.set(State::Idle);
        self.reading_is_shut.set(false);
        self.writing_is_shut.set(false);
    }

    pub(super) fn fail(&self, error: Errno) {
        self.error.set(Some(error));
        self.reading_is_shut.set(true);
        self.writing_is_shut.set(true);
        self.enter(State::Broken);
    }
}

impl End {
    pub(super) fn new(host: &Rc<Machine>, address: Address) -> Self {
        let ends = [EndState::new(host, address.clone()), EndState::new(host, address)];
        Self { both: Rc::new(ends), side: false }
    }

    pub(super) fn peer(&self) -> &EndState {
        &self.both[usize::from(!self.side)]
    }

    pub(super) fn other(&self) -> Self {
        Self { both: self.both.clone(), side: !self.side }
    }

    pub(super) fn is_local(&self) -> bool {
        self.machine().index == self.peer().machine().index
    }

    pub(super) fn send(&self, segment: Segment) {
        if self.is_local() {
            return self.other().receive(segment);
        }
        let (from, to) = (&*self.machine(), &*self.peer().machine());
        let run = &from.run;
        let mut incoming = self.peer().incoming.borrow_mut();
        let time = run.after(run.links.stream_delay(&run.random, from, to));
        // Only the first in the queue has an event, so none overtakes another.
        if incoming.is_empty() {
            run.events.schedule(time, Event::Segment(self.other()));
        }
        incoming.push_back((time, segment, from.mark_sending(to, segment)));
    }

    /// Takes in the segments whose time has come.
    pub fn arrive(self) {
        let (from, to) = (&*self.peer().machine(), &*self.machine());
        let run = &to.run;
        loop {
            if self.peer().has_lost_power() && (self.is_stalled.get() || run.random.one_in(2)) {
                // These were still in the sender's memory. A reset comes from its next boot.
                self.incoming.borrow_mut().retain(|&(_, segment, _)| segment == Segment::Reset);
            }
            self.is_stalled.set(false);
            let Some((time, segment, sending)) = self.incoming.borrow().front().copied() else {
                return;
            };
            if time > run.now() {
                return run.events.schedule(time, Event::Segment(self));
            }
            if !run.links.is_open(from, to) {
                self.is_stalled.set(true);
                return run.links.stall(self);
            }
            self.incoming.borrow_mut().pop_front();
            to.mark_arrival(from, segment, sending);
            self.receive(segment);
        }
    }

    /// Sends the stalled segments again if they can get through. True if so.
    pub(super) fn resume(&self) -> bool {
        let (from, to) = (&*self.peer().machine(), &*self.machine());
        let run = &to.run;
        let is_open = run.links.is_open(from, to);
        if is_open {
            let time = run.after(run.links.stream_delay(&run.random, from, to));
            run.events.schedule(time, Event::Segment(self.clone()));
        }
        is_open
    }

    fn receive(&self, segment: Segment) {
        let state = self.state.get();
        let is_gone = self.has_lost_power();
        match (segment, state) {
            (Segment::Open, _) => stream::answer(self.clone()),
            (Segment::Reset, State::Broken | State::Closed | State::Idle) => {}
            (Segment::Reset, State::Connecting) => self.fail(Errno(libc::ECONNREFUSED)),
            (Segment::Reset, _) if self.has_heard_finish.get() => self.fail(Errno(libc::EPIPE)),
            (Segment::Reset, _) => self.fail(Errno(libc::ECONNRESET)),
            (Segment::Finish, State::Closed) if !is_gone => {}
            (_, State::Broken | State::Closed | State::Idle) => self.send(Segment::Reset),
            (Segment::Accept, _) => {
                self.enter(State::Connected);
                self.send(Segment::Confirm);
            }
            (Segment::Confirm, _) => self.enter(State::Connected),
            (Segment::Data(count), _) => {
                self.arrived.set(self.arrived.get() + count);
                self.signal.notify();
            }
            (Segment::Finish, _) => {
                self.has_heard_finish.set(true);
                self.reading_is_shut.set(true);
                self.signal.notify();
            }
        }
    }

    pub(super) fn write(&self, bytes: &[u8]) -> Result<usize> {
        match self.state.get() {
            _ if self.error.get().is_some() => return self.error.take().map_or(Ok(0), Err),
            State::Connecting => return Err(Errno(libc::EAGAIN)),
            State::Connected if !self.writing_is_shut.get() => {}
            _ => return Err(Errno(libc::EPIPE)),
        }
        let count = bytes.len().min(self.peer().room());
        if count == 0 {
            return if bytes.is_empty() { Ok(0) } else { Err(Errno(libc::EAGAIN)) };
        }
        self.peer().bytes.borrow_mut().extend(&bytes[..count]);
        // Now and then a write arrives in pieces, for a reader that expects whole messages to trip
        // on.
        let random = &self.machine().run.random;
        let mut left = count;
        while left > 1 && !self.is_local() && random.one_in(16) {
            let piece = random.between(1, left as u64 - 1) as usize;
            self.send(Segment::Data(piece));
            left -= piece;
        }
        self.send(Segment::Data(left));
        Ok(count)
    }

    pub(super) fn read(&self, into: &mut [u8], peek: bool) -> Result<usize> {
        if self.arrived.get() == 0 {
            return match self.state.get() {
                _ if self.has_heard_finish.get() => Ok(0),
                _ if self.error.get().is_some() => self.error.take().map_or(Ok(0), Err),
                _ if self.reading_is_shut.get() => Ok(0),
                State::Idle => Err(Errno(libc::ENOTCONN)),
                _ => Err(Errno(libc::EAGAIN)),
            };
        }
        let count = into.len().min(self.arrived.get());
        copy_front(&self.bytes.borrow(), &mut into[..count]);
        if !peek {
            let was_full = !self.has_much_room();
            self.bytes.borrow_mut().drain(..count);
            self.arrived.set(self.arrived.get() - count);
            if was_full && self.has_much_room() {
                self.peer().signal.notify();
            }
        }
        Ok(count)
    }

    pub(super) fn ready(&self) -> c_short {
        let (no_reading, no_writing) = (self.reading_is_shut.get(), self.writing_is_shut.get());
        match self.state.get() {
            State::Idle => POLLOUT | POLLHUP,
            State::Connecting => 0,
            _ => {
                when(self.arrived.get() > 0, POLLIN)
                    | when(no_reading, POLLIN | POLLRDHUP)
                    | when(no_writing || self.peer().has_much_room(), POLLOUT)
                    | when(no_reading && no_writing, POLLHUP)
                    | when(self.error.get().is_some(), POLLERR)
            }
        }
    }

    pub(super) fn finish_writing(&self) {
        if !self.writing_is_shut.replace(true) {
            self.send(Segment::Finish);
        }
    }

    /// Closes a TCP connection. Linux resets one that has unread data.
    pub(super) fn close(&self, reset: bool) {
        let state = self.state.replace(State::Closed);
        self.listener.take();
        if !matches!(state, State::Connected | State::Accepting) {
            return;
        }
        if !self.has_lost_power() {
            return if reset || self.arrived.get() > 0 {
                self.send(Segment::Reset)
            } else {
                self.finish_writing()
            };
        }
        if !self.has_much_room() {
            // A writer that is waiting for room keeps asking, and so learns of a restart.
            self.other().send(Segment::Data(0));
        }
    }
}
