//! A connection's two ends, and how their states change.

use core::cell::{Cell, RefCell};
use core::net::SocketAddr;
use core::ops::Deref;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use super::flow::Buffers;
use super::listener::Handshake;
use super::timers::Timers;
use super::wire::{Segment, Wire};
use crate::sched::sys::Errno;
use crate::sim::model::net::ports::Claim;
use crate::sim::model::net::socket::Shut;
use crate::sim::model::net::{Options, READABLE};
use crate::sim::model::{Machine, Signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Idle,
    /// It has sent `Open`.
    Connecting,
    /// It has sent `Accept`, and is not yet in its listener's queue.
    Accepting,
    /// This lasts until each end has heard the other finish.
    Connected,
    /// TCP's `CLOSED`, after a connection or an attempt at one.
    Over,
}

/// How far an end has come in saying that it will write no more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finish {
    No,
    /// `Segment::Finish` follows the last of its bytes.
    Queued,
    Sent,
}

pub struct EndState {
    pub(super) machine: RefCell<Rc<Machine>>,
    /// How many times its host had lost power when it was made. After the next time it is gone.
    pub(super) power_cuts: Cell<u32>,
    pub(super) state: Cell<State>,
    pub(super) error: Cell<Option<Errno>>,
    pub(super) signal: Rc<Signal>,
    /// What the other end has written and this one has not read. The first `arrived` of them can be
    /// read, those up to `sent` are on their way, and the rest count as still in the sender's
    /// buffer.
    pub(super) bytes: RefCell<VecDeque<u8>>,
    pub(super) arrived: Cell<usize>,
    pub(super) sent: Cell<usize>,
    pub(super) buffers: Buffers,
    pub(super) wire: Wire,
    pub(super) shut: Shut,
    pub(super) finish: Cell<Finish>,
    pub(super) has_heard_finish: Cell<bool>,
    /// Whether it began to finish before it heard the other do so, which leads to `TIME_WAIT`.
    pub(super) finishes_first: Cell<bool>,
    /// Whether the program has closed it.
    is_orphan: Cell<bool>,
    pub(super) timers: Timers,
    pub(super) address: Cell<SocketAddr>,
    pub(super) claim: RefCell<Option<Rc<Claim>>>,
    /// From its listener's answer until `accept`.
    pub(super) handshake: RefCell<Option<Box<Handshake>>>,
}

/// One of the two ends, which share an allocation. An end outlives its socket for as long as the
/// other end does, to send what is left and to answer with resets.
#[derive(Clone)]
pub struct End {
    both: Rc<[EndState; 2]>,
    side: bool,
}

pub struct WeakEnd(Weak<[EndState; 2]>, bool);

impl WeakEnd {
    pub(super) fn upgrade(&self) -> Option<End> {
        Some(End { both: self.0.upgrade()?, side: self.1 })
    }

    pub fn exists(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Deref for End {
    type Target = EndState;

    fn deref(&self) -> &EndState {
        &self.both[usize::from(self.side)]
    }
}

impl EndState {
    fn new(host: &Rc<Machine>, address: SocketAddr, signal: Rc<Signal>) -> Self {
        Self {
            machine: RefCell::new(host.clone()),
            power_cuts: Cell::new(host.power_cuts.get()),
            state: Cell::new(State::Idle),
            error: Cell::new(None),
            signal,
            bytes: RefCell::default(),
            arrived: Cell::new(0),
            sent: Cell::new(0),
            buffers: Buffers::default(),
            wire: Wire::default(),
            shut: Shut::default(),
            finish: Cell::new(Finish::No),
            has_heard_finish: Cell::new(false),
            finishes_first: Cell::new(false),
            is_orphan: Cell::new(false),
            timers: Timers::default(),
            address: Cell::new(address),
            claim: RefCell::new(None),
            handshake: RefCell::new(None),
        }
    }

    #[inline]
    pub fn host(&self) -> Rc<Machine> {
        self.machine.borrow().clone()
    }

    #[inline]
    pub(super) fn has_lost_power(&self) -> bool {
        self.power_cuts.get() != self.machine.borrow().power_cuts.get()
    }

    /// Whether its host knows of a connection, or of an attempt at one.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.state.get(), State::Idle | State::Over) && !self.has_lost_power()
    }

    fn end(&self) {
        self.state.set(State::Over);
        self.shut.add(true, true);
        self.signal.notify();
    }

    pub(super) fn fail(&self, error: Errno) {
        self.error.set(Some(error));
        self.claim.take().inspect(|claim| claim.release());
        self.end();
    }
}

impl End {
    pub(super) fn new(host: &Rc<Machine>, address: SocketAddr, signal: Rc<Signal>) -> Self {
        let ends = [signal, Rc::default()].map(|signal| EndState::new(host, address, signal));
        Self { both: Rc::new(ends), side: false }
    }

    pub(super) fn peer(&self) -> &EndState {
        &self.both[usize::from(!self.side)]
    }

    pub fn peer_host(&self) -> Rc<Machine> {
        self.peer().host()
    }

    pub(super) fn other(&self) -> Self {
        Self { both: self.both.clone(), side: !self.side }
    }

    pub(super) fn downgrade(&self) -> WeakEnd {
        WeakEnd(Rc::downgrade(&self.both), self.side)
    }

    pub(super) fn is_local(&self) -> bool {
        self.machine.borrow().index == self.peer().machine.borrow().index
    }

    /// Asks for a connection.
    pub(super) fn open(&self, host: Rc<Machine>, to: SocketAddr, options: &Options) {
        self.peer().machine.replace(host);
        self.peer().address.set(to);
        self.choose_buffers();
        self.error.take();
        self.state.set(State::Connecting);
        self.tune(options);
        self.send(Segment::Open);
    }

    /// Gives the options their effect.
    pub(super) fn tune(&self, options: &Options) {
        if self.is_open() {
            self.tune_timers(options);
            self.tune_buffers(options);
        }
    }

    pub(super) fn receive(&self, segment: Segment) {
        let state = self.state.get();
        self.timers.last_heard.set(self.machine.borrow().run.now());
        match segment {
            Segment::Open => self.answer(),
            Segment::Reset if !self.is_open() => {}
            Segment::Reset => self.fail(Errno(match state {
                State::Connecting => libc::ECONNREFUSED,
                _ if self.has_heard_finish.get() && self.finish.get() == Finish::No => libc::EPIPE,
                _ => libc::ECONNRESET,
            })),
            _ if !self.is_open() => self.send(Segment::Reset),
            Segment::Accept => {
                self.state.set(State::Connected);
                self.timers.note_progress(|| true);
                self.signal.notify();
                self.send(Segment::Confirm);
                self.supervise();
            }
            Segment::Confirm => {}
            // Nobody is going to read it, and the sender has to know.
            Segment::Data(1..) if self.shut.reading.get() && self.finish.get() != Finish::No => {
                self.abort(Errno(libc::ECONNRESET))
            }
            Segment::Data(count) => {
                self.arrived.update(|it| it + count);
                self.signal.notify_of(READABLE);
            }
            Segment::Finish => {
                self.has_heard_finish.set(true);
                self.shut.reading.set(true);
                self.settle();
                self.other().settle();
            }
        }
        if state == State::Accepting {
            self.complete();
        }
    }

    /// Follows up on the arrival of either end's `Finish`. Its ACK takes no time.
    fn settle(&self) {
        if self.is_open() && self.peer().has_heard_finish.get() {
            let (has_heard, now) = (self.has_heard_finish.get(), self.host().run.now());
            // An orphan waits in FIN_WAIT2 for as long as in TIME_WAIT.
            if self.finishes_first.get() && (has_heard || self.is_orphan.get()) {
                self.claim.borrow().iter().for_each(|claim| claim.expire_later(now));
            }
            if has_heard {
                self.claim.take();
                self.end();
            }
        }
        self.signal.notify();
    }

    pub(super) fn shut_down(&self, reading: bool, writing: bool) {
        self.shut.add(reading, writing);
        if writing && self.state.get() == State::Connected && self.finish.get() == Finish::No {
            self.finishes_first.set(!self.has_heard_finish.get());
            self.finish.set(Finish::Queued);
            self.flush();
        }
    }

    /// Resets the connection. What has not been sent never will be.
    pub(super) fn abort(&self, error: Errno) {
        let is_known = self.state.get() != State::Connecting;
        self.fail(error);
        self.withdraw();
        if is_known {
            self.send(Segment::Reset);
        }
    }

    /// Linux also resets a connection that is closed with unread data.
    pub(super) fn close(&self, resets: bool) {
        if self.is_orphan.replace(true) {
            return;
        }
        if self.has_lost_power() {
            // No segment says so, but the other end's timers and probes have to start.
            self.other().push();
        } else if self.state.get() == State::Connected && !resets && self.arrived.get() == 0 {
            self.shut_down(true, true);
            self.settle();
        } else if self.is_open() {
            self.abort(Errno(libc::ECONNRESET));
        }
    }
}
