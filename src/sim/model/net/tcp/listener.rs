//! Listening, and the queue of connections that have not been accepted.

use core::ffi::c_int;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use super::connection::State;
use super::wire::Segment;
use super::{End, TcpSocket};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::SECOND;
use crate::sim::model::net::ports::{Claim, Terms};
use crate::sim::model::net::receivers::Filter;
use crate::sim::model::net::{Options, READABLE, Socket, queue_length};

pub(super) struct Backlog {
    filter: Filter,
    limit: usize,
    pub queue: VecDeque<End>,
    /// The ends whose `Open` or `Confirm` found the queue full. Their peers keep trying.
    waiting: VecDeque<End>,
}

/// What an end has from its listener.
pub(super) struct Handshake {
    listener: Weak<TcpSocket>,
    options: Options,
    /// Whether `TCP_DEFER_ACCEPT` keeps it out of the queue until data comes.
    is_deferred: bool,
    /// Whether it is in `Backlog::waiting`.
    is_waiting: bool,
}

impl Backlog {
    pub fn limit(&self) -> usize {
        self.limit
    }

    fn is_full(&self) -> bool {
        self.queue.len() >= self.limit
    }
}

impl End {
    /// A request for a connection has reached the host of this end.
    pub(super) fn answer(&self) {
        if self.peer().state.get() != State::Connecting || self.peer().has_lost_power() {
            return;
        }
        let (host, flow) = (self.host(), [self.peer().address.get(), self.address.get()]);
        self.power_cuts.set(host.power_cuts.get());
        match host.bindings.listeners.find(&host.chance.network, flow) {
            Some(listener) => listener.admit(self),
            None => self.send(Segment::Reset),
        }
    }

    /// Moves an end that has heard from its peer into its listener's queue, if it may go there.
    pub(super) fn complete(&self) {
        let mut slot = self.handshake.borrow_mut();
        let is_due = |it: &&mut Box<Handshake>| {
            let is_silent = self.arrived.get() == 0 && !self.has_heard_finish.get();
            self.state.get() == State::Accepting && !it.is_waiting && !(it.is_deferred && is_silent)
        };
        let Some(handshake) = slot.as_mut().filter(is_due) else { return };
        let Some(listener) = handshake.listener.upgrade().filter(|it| it.is_listening()) else {
            return self.abort(Errno(libc::ECONNRESET));
        };
        listener.with_backlog(|backlog| {
            handshake.is_waiting = backlog.is_full();
            if handshake.is_waiting {
                return backlog.waiting.push_back(self.clone());
            }
            self.state.set(State::Connected);
            backlog.queue.push_back(self.clone());
        });
        if !handshake.is_waiting {
            listener.signal.notify_of(READABLE);
            self.supervise();
        }
    }

    /// Gives an end from `Backlog::waiting` another try.
    fn try_again(&self) {
        self.handshake.borrow_mut().iter_mut().for_each(|it| it.is_waiting = false);
        match (self.state.get(), self.host().has_power()) {
            (State::Idle, true) => self.answer(),
            (State::Idle, false) => self.other().send(Segment::Open),
            (_, true) => self.complete(),
            (_, false) => self.other().send(Segment::Confirm),
        }
    }
}

impl TcpSocket {
    fn with_backlog<R>(&self, action: impl FnOnce(&mut Backlog) -> R) -> Option<R> {
        self.backlog.borrow_mut().as_deref_mut().map(action)
    }

    /// The socket is bound.
    pub(super) fn start_listening(&self, backlog: c_int) -> Result<()> {
        let limit = queue_length(backlog);
        if self.with_backlog(|it| it.limit = limit).is_some() {
            self.fill_queue();
            return Ok(());
        }
        if self.claim.borrow().as_ref().is_some_and(Claim::is_contested) {
            return Err(Errno(libc::EADDRINUSE));
        }
        let filter = Filter::new(self.end().address.get(), None, &self.options);
        let (queue, waiting) = Default::default();
        self.backlog.replace(Some(Box::new(Backlog { filter, limit, queue, waiting })));
        self.machine.bindings.listeners.add(filter, &self.this);
        self.update_claims();
        Ok(())
    }

    /// Answers a request that is meant for this listener.
    fn admit(&self, end: &End) {
        if self.with_backlog(|it| it.is_full()) == Some(true) {
            self.with_backlog(|it| it.waiting.push_back(end.clone()));
            return;
        }
        let (address, options) = (end.address.get(), self.options.clone());
        let claim = self.ports().add(address.port(), Terms::new(address.ip(), &options));
        end.claim.replace(Some(Rc::new(claim)));
        end.state.set(State::Accepting);
        end.tune(&options);
        let patience = options.chosen(libc::IPPROTO_TCP, libc::TCP_DEFER_ACCEPT);
        let (listener, is_deferred) = (self.this.clone(), patience.is_some());
        let handshake = Handshake { listener, options, is_deferred, is_waiting: false };
        end.handshake.replace(Some(Box::new(handshake)));
        if let Some(seconds) = patience {
            end.later(seconds as u64 * SECOND, |end| {
                end.handshake.borrow_mut().iter_mut().for_each(|it| it.is_deferred = false);
                if end.peer().state.get() == State::Connected && end.is_open() {
                    end.complete();
                }
            });
        }
        end.send(Segment::Accept);
    }

    /// The oldest connection, and the options that it has inherited.
    pub(super) fn take_connection(&self) -> Result<(End, Options)> {
        let end = self.with_backlog(|it| it.queue.pop_front()).ok_or(Errno::INVAL)?;
        let end = end.ok_or(Errno::AGAIN)?;
        self.fill_queue();
        let handshake = end.handshake.take().expect("it was in the queue");
        Ok((end, handshake.options))
    }

    fn fill_queue(&self) {
        let next = |it: &mut Backlog| if it.is_full() { None } else { it.waiting.pop_front() };
        while let Some(end) = self.with_backlog(next).flatten() {
            end.try_again();
        }
    }

    pub(super) fn stop_listening(&self) {
        let Some(backlog) = self.backlog.take() else { return };
        self.machine.bindings.listeners.remove(backlog.filter, &self.this);
        backlog.queue.iter().for_each(|end| end.close(true));
        backlog.waiting.iter().for_each(End::try_again);
    }
}
