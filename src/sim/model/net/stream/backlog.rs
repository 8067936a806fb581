//! A listener's queue of connections that have not been accepted.

use std::collections::VecDeque;

use super::StreamSocket;
use crate::sim::model::net::connection::{Segment, State};
use crate::sim::model::net::{Address, End, Socket};

#[derive(Default)]
pub(super) struct Backlog {
    /// As on Linux, the queue holds one more than this.
    pub limit: usize,
    pub queue: VecDeque<End>,
    /// The far ends of those who found the queue full, and keep trying.
    pub waiting: VecDeque<End>,
}

impl Backlog {
    pub fn is_full(&mut self) -> bool {
        if self.queue.len() > self.limit {
            // The kernel gives up a handshake that the other side does not complete.
            self.queue
                .retain(|end| end.state.get() != State::Accepting || !end.peer().has_lost_power());
        }
        self.queue.len() > self.limit
    }

    pub fn first_complete(&self) -> Option<usize> {
        self.queue.iter().position(|end| end.state.get() != State::Accepting)
    }
}

/// A request for a connection has reached the host of `end`.
pub fn answer(end: End) {
    let host = end.machine();
    let Address::Inet(address) = end.address.borrow().clone() else { return };
    if end.peer().state.get() != State::Connecting {
        return;
    }
    end.power_cuts.set(host.power_cuts.get());
    match host.bindings.streams.find(&host.run.random, address, Socket::is_listening) {
        Some(listener) => listener.admit(end),
        None => end.send(Segment::Reset),
    }
}

impl StreamSocket {
    /// Answers a TCP request that is meant for this listener.
    fn admit(&self, end: End) {
        let mut slot = self.backlog.borrow_mut();
        let backlog = slot.as_mut().expect("the socket is listening");
        if backlog.is_full() {
            return backlog.waiting.push_back(end);
        }
        backlog.queue.push_back(end.clone());
        drop(slot);
        end.state.set(State::Accepting);
        end.listener.set(Some(self.end.clone()));
        end.send(Segment::Accept);
    }

    /// Gives one who found the queue full another try. False if there is none.
    fn retry_one(&self, waiting: Option<End>) -> bool {
        match waiting {
            Some(end) if self.is_unix() => end.peer().signal.notify(),
            Some(end) if self.machine.has_power() => answer(end),
            Some(end) => end.other().send(Segment::Open),
            None => return false,
        }
        true
    }

    pub(super) fn retry_while_there_is_room(&self) {
        let next = || {
            let mut slot = self.backlog.borrow_mut();
            slot.as_mut().and_then(|it| if it.is_full() { None } else { it.waiting.pop_front() })
        };
        while self.retry_one(next()) {}
    }

    /// Unlike TCP's, it goes on listening, and those who are in its queue can still be accepted.
    pub(super) fn shut_unix_listener(&self, reading: bool, writing: bool) {
        self.end.reading_is_shut.set(self.end.reading_is_shut.get() | reading);
        self.end.writing_is_shut.set(self.end.writing_is_shut.get() | writing);
        let waiting = self.backlog.borrow_mut().as_mut().map(|it| core::mem::take(&mut it.waiting));
        waiting.into_iter().flatten().for_each(|end| end.peer().signal.notify());
        self.end.signal.notify();
    }

    pub(super) fn stop_listening(&self) {
        let Some(mut backlog) = self.backlog.take() else { return };
        backlog.queue.iter().for_each(|end| self.close(end, true));
        while self.retry_one(backlog.waiting.pop_front()) {}
        self.end.signal.notify();
    }
}
