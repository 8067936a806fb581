//! How bytes get from a writer to a reader, and what holds a fast writer back.
//!
//! A write puts its bytes straight into the other end's queue, so they are copied only once. They
//! count as sent when that end's window has room for them, and as arrived when the segment that
//! announces them has.

use core::cell::Cell;
use core::ffi::c_short;

use libc::{IPPROTO_TCP, POLLERR, POLLHUP, POLLIN, POLLOUT, SOL_SOCKET};

use super::End;
use super::connection::{Finish, State};
use super::wire::Segment;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::MILLISECOND;
use crate::sim::model::fail_if;
use crate::sim::model::net::{Options, WRITABLE, copy_front, when};

pub(super) const SEGMENT: usize = 1460;
/// The size of each buffer as a power of two. Between hosts, the seed picks it from this range.
const BUFFER_BITS: (u64, u64) = (14, 17);
/// How long `TCP_CORK` and `MSG_MORE` hold part of a segment back.
const CORK_TIME: u64 = 200 * MILLISECOND;

#[derive(Default)]
pub(super) struct Buffers {
    /// How much this end may have written and not sent, and be sent and not have read.
    send: Cell<usize>,
    window: Cell<usize>,
    low_water: Cell<usize>,
    is_corked: Cell<bool>,
    /// Whether it waits for more bytes before it sends part of a segment, and whether a timer is
    /// set to end that.
    is_holding: Cell<bool>,
    has_timer: Cell<bool>,
    /// Whether the program has found it full. Only then is new room an edge.
    wants_room: Cell<bool>,
}

impl End {
    pub(super) fn choose_buffers(&self) {
        let (host, (least, most)) = (self.host(), BUFFER_BITS);
        for (from, to) in [(&**self, self.peer()), (self.peer(), &**self)] {
            let bits =
                if self.is_local() { most } else { host.chance.network.between(least, most) };
            from.buffers.send.set(1 << bits);
            to.buffers.window.set(1 << bits);
        }
    }

    pub(super) fn tune_buffers(&self, options: &Options) {
        let Buffers { send, window, low_water, is_corked, .. } = &self.buffers;
        let size = options.chosen(SOL_SOCKET, libc::SO_SNDBUF).unwrap_or(send.get());
        send.set(size.min(options.chosen(IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT).unwrap_or(size)));
        // Half of what SO_RCVBUF shows is for bookkeeping. Without it, the window grows as needed.
        let needed = window.get().max(2 * options.low_water().min(3 << 20));
        window.set(options.chosen(SOL_SOCKET, libc::SO_RCVBUF).map_or(needed, |size| size / 2));
        if low_water.replace(options.low_water().min(window.get() / 2)) > low_water.get() {
            self.signal.notify_of(POLLIN);
        }
        if is_corked.replace(options.is_on(IPPROTO_TCP, libc::TCP_CORK)) && !is_corked.get() {
            self.buffers.is_holding.set(false);
        }
        self.push();
        self.other().push();
    }

    #[inline]
    pub(super) fn unsent(&self) -> usize {
        self.peer().bytes.borrow().len() - self.peer().sent.get()
    }

    /// What the other end has yet to get. As in TCP, `Finish` counts as a byte.
    pub(super) fn undelivered(&self) -> usize {
        let peer = self.peer();
        let finish = self.finish.get() != Finish::No && !peer.has_heard_finish.get();
        let count = peer.bytes.borrow().len() - peer.arrived.get() + usize::from(finish);
        if self.is_open() { count } else { 0 }
    }

    /// Whether it has bytes for which the other end has no room.
    pub(super) fn is_held_back(&self) -> bool {
        let (peer, window) = (self.peer(), self.peer().buffers.window.get());
        window.saturating_sub(peer.sent.get()) < self.unsent().min(SEGMENT).min(window / 2)
    }

    /// Like Linux, it reports a socket as writable only when a good part of the buffer is free.
    fn has_much_room(&self) -> bool {
        self.unsent() <= self.buffers.send.get() * 2 / 3
    }

    pub(super) fn flush(&self) {
        self.buffers.is_holding.set(false);
        self.push();
    }

    /// Sends what may be sent.
    pub(super) fn push(&self) {
        if self.state.get() != State::Connected || self.has_lost_power() {
            return;
        }
        let peer = self.peer();
        if !self.is_held_back() {
            let (unsent, room) =
                (self.unsent(), peer.buffers.window.get().saturating_sub(peer.sent.get()));
            let held = if self.buffers.is_holding.get() { unsent % SEGMENT } else { 0 };
            self.send_bytes((unsent - held).min(room));
        } else if !peer.is_open() && peer.wire.is_empty() {
            // A sender that waits for room keeps asking, and so learns of a restart.
            self.send(Segment::Data(0));
        }
        if self.finish.get() == Finish::Queued && self.unsent() == 0 && self.is_open() {
            self.finish.set(Finish::Sent);
            self.send(Segment::Finish);
        }
        if self.buffers.wants_room.get() && self.has_much_room() {
            self.buffers.wants_room.set(false);
            self.signal.notify_of(WRITABLE);
        }
        self.supervise();
    }

    /// Now and then they arrive in pieces, for a reader that expects whole messages to trip on.
    fn send_bytes(&self, mut left: usize) {
        self.peer().sent.update(|it| it + left);
        let random = &self.machine.borrow().chance.network;
        while left > 0 {
            let is_split = left > 1 && !self.is_local() && random.one_in(16);
            let piece = if is_split { random.between(1, left as u64 - 1) as usize } else { left };
            self.timers.note_progress(|| self.has_path());
            self.send(Segment::Data(piece));
            left -= piece;
        }
    }

    pub(super) fn write(&self, bytes: &[u8], has_more: bool) -> Result<usize> {
        self.error.take().map_or(Ok(()), Err)?;
        fail_if(self.state.get() == State::Connecting, libc::EAGAIN)?;
        fail_if(self.state.get() != State::Connected || self.shut.writing.get(), libc::EPIPE)?;
        let (buffers, peer) = (&self.buffers, self.peer());
        let room = buffers.send.get() + peer.buffers.window.get().max(peer.sent.get());
        let count = bytes.len().min(room.saturating_sub(peer.bytes.borrow().len()));
        peer.bytes.borrow_mut().extend(&bytes[..count]);
        buffers.is_holding.set((has_more || buffers.is_corked.get()) && count == bytes.len());
        if buffers.is_holding.get() && !buffers.has_timer.replace(true) {
            self.later(CORK_TIME, |end| {
                end.buffers.has_timer.set(false);
                end.flush();
            });
        }
        buffers.wants_room.update(|it| it || count < bytes.len());
        self.push();
        fail_if(count == 0 && !bytes.is_empty(), libc::EAGAIN).map(|()| count)
    }

    pub(super) fn read(&self, into: &mut [u8], peek: bool) -> Result<usize> {
        if self.arrived.get() == 0 {
            return match self.state.get() {
                _ if self.has_heard_finish.get() => Ok(0),
                _ if self.error.get().is_some() => self.error.take().map_or(Ok(0), Err),
                _ if self.shut.reading.get() => Ok(0),
                State::Idle => Err(Errno(libc::ENOTCONN)),
                _ => Err(Errno::AGAIN),
            };
        }
        let count = into.len().min(self.arrived.get());
        copy_front(&self.bytes.borrow(), &mut into[..count]);
        if !peek {
            self.bytes.borrow_mut().drain(..count);
            self.arrived.update(|it| it - count);
            self.sent.update(|it| it - count);
            if self.bytes.borrow().len() > self.sent.get() {
                self.other().push();
                // A sender that has closed and then lost power keeps the rest for ever.
                self.supervise();
            }
        }
        Ok(count)
    }

    pub(super) fn ready(&self) -> c_short {
        let always = self.shut.events() | when(self.error.get().is_some(), POLLERR);
        match self.state.get() {
            State::Idle => always | POLLOUT | POLLHUP,
            State::Connecting => always,
            _ => {
                let is_writable = self.shut.writing.get() || self.has_much_room();
                self.buffers.wants_room.update(|it| it || !is_writable);
                let is_readable = self.arrived.get() >= self.buffers.low_water.get().max(1);
                always | when(is_readable, POLLIN) | when(is_writable, POLLOUT)
            }
        }
    }
}
