//! What Unix sockets send each other. As on Linux, a message waits in its receiver's queue, and
//! takes up room in its sender's buffer until it has been read.

use std::rc::{Rc, Weak};

use super::UnixSocket;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::net::{
    Address, Control, Envelope, Paths, READABLE, Received, Socket, WRITABLE,
};
use crate::sim::model::{File, fail_if};

/// About what a message takes up beside its bytes. It makes 278 small ones fill a buffer, as on
/// Linux.
const OVERHEAD: usize = 767;
/// The most that one message of a stream holds.
const LARGEST_PIECE: usize = 36_544;
/// How many datagrams a socket takes from those that it is not connected to: one more than
/// /proc/sys/net/unix/max_dgram_qlen, as systemd sets it.
const MOST_DATAGRAMS: usize = 513;

pub(super) struct Message {
    bytes: Box<[u8]>,
    /// How many of them have been read.
    start: usize,
    files: Vec<Rc<dyn File>>,
    sender: Weak<UnixSocket>,
    from: Rc<[u8]>,
    time: u64,
}

impl Message {
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Tells the reader who sent it, and hands its files over.
    fn describe(&mut self, received: &mut Received, peek: bool) {
        received.from = (!self.from.is_empty()).then(|| Address::Unix(self.from.clone()));
        if !self.files.is_empty() {
            let files = if peek { self.files.clone() } else { core::mem::take(&mut self.files) };
            received.control.push(Control::Files(files));
        }
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        self.sender.upgrade().inspect(|sender| sender.refund(self.bytes.len() + OVERHEAD));
    }
}

impl UnixSocket {
    fn buffer(&self) -> usize {
        self.options.number(libc::SOL_SOCKET, libc::SO_SNDBUF)
    }

    fn has_room(&self) -> bool {
        self.charged.get() < self.buffer()
    }

    pub(super) fn has_much_room(&self) -> bool {
        self.charged.get() * 4 <= self.buffer()
    }

    pub(super) fn refund(&self, size: usize) {
        self.charged.update(|it| it - size);
        if self.has_much_room() {
            self.signal.notify_of(WRITABLE);
        }
    }

    pub(super) fn takes_from(&self, sender: &Self) -> bool {
        !self.is_connected() || self.is_connected_to(sender)
    }

    /// If there is none, this socket's signal will say when there is.
    pub(super) fn finds_room_in(&self, receiver: &Self) -> bool {
        let has_room =
            receiver.is_connected_to(self) || receiver.queue.borrow().len() < MOST_DATAGRAMS;
        if !has_room {
            self.await_room_in(receiver);
        }
        has_room
    }

    fn deliver(&self, receiver: &Self, bytes: &[u8], files: &[Rc<dyn File>]) {
        self.charged.update(|it| it + bytes.len() + OVERHEAD);
        receiver.queue.borrow_mut().push_back(Message {
            bytes: bytes.into(),
            start: 0,
            files: files.into(),
            sender: self.this.clone(),
            from: self.name.borrow().clone(),
            time: self.machine.calendar(),
        });
        receiver.signal.notify_of(READABLE);
    }

    pub(super) fn send_stream(&self, bytes: &[u8], envelope: &Envelope) -> Result<usize> {
        let wrong_address = if self.is_connected() { libc::EISCONN } else { libc::EOPNOTSUPP };
        fail_if(envelope.to.is_some(), wrong_address)?;
        fail_if(!self.is_connected(), libc::ENOTCONN)?;
        let peer = self.partner().filter(|_| !self.shut.writing.get()).ok_or(Errno::PIPE)?;
        fail_if(peer.shut.reading.get(), libc::EPIPE)?;
        let (mut count, mut files) = (0, &envelope.files[..]);
        let pieces = bytes.chunks((self.buffer() / 2 - 64).min(LARGEST_PIECE));
        for piece in pieces.take_while(|_| self.has_room()) {
            self.deliver(&peer, piece, core::mem::take(&mut files));
            count += piece.len();
        }
        fail_if(count == 0 && !bytes.is_empty(), libc::EAGAIN).map(|()| count)
    }

    fn receiver(&self, to: Option<&(Address, &dyn Paths)>) -> Result<Rc<Self>> {
        let receiver = match (to, self.partner()) {
            (Some((address, paths)), _) => self.find(address, *paths)?,
            (None, Some(peer)) => peer,
            (None, None) if !self.is_connected() => return Err(Errno(libc::ENOTCONN)),
            (None, None) => {
                self.change_peer(None);
                return Err(Errno(libc::ECONNREFUSED));
            }
        };
        fail_if(!receiver.takes_from(self), libc::EPERM)?;
        fail_if(receiver.shut.reading.get(), libc::EPIPE).map(|()| receiver)
    }

    pub(super) fn send_whole(&self, bytes: &[u8], envelope: &Envelope) -> Result<()> {
        let to = envelope.to.as_ref().filter(|_| self.is_datagram());
        self.take_error().map_or(Ok(()), Err)?;
        fail_if(!self.is_datagram() && !self.is_connected(), libc::ENOTCONN)?;
        fail_if(bytes.len() > self.buffer() - 32, libc::EMSGSIZE)?;
        fail_if(self.shut.writing.get(), libc::EPIPE)?;
        fail_if(!self.has_room(), libc::EAGAIN)?;
        let receiver = self.receiver(to)?;
        fail_if(!self.finds_room_in(&receiver), libc::EAGAIN)?;
        self.deliver(&receiver, bytes, &envelope.files);
        Ok(())
    }

    /// A read ends with the first message that brings files.
    pub(super) fn receive_stream(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        fail_if(!self.is_connected(), libc::EINVAL)?;
        let (mut queue, mut received) = (self.queue.borrow_mut(), Received::bytes(0));
        if queue.is_empty() {
            self.take_error().map_or(Ok(()), Err)?;
            return fail_if(!self.shut.reading.get(), libc::EAGAIN).map(|()| received);
        }
        for message in queue.iter_mut() {
            let count = Received::datagram(message.unread(), &mut into[received.count..]).count;
            message.start += if peek { 0 } else { count };
            received.count += count;
            message.describe(&mut received, peek);
            if received.count == into.len() || !received.control.is_empty() {
                break;
            }
        }
        while queue.front().is_some_and(|it| it.unread().is_empty()) {
            queue.pop_front();
        }
        Ok(Received { length: received.count, ..received })
    }

    pub(super) fn receive_whole(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        fail_if(!self.is_datagram() && !self.is_connected(), libc::ENOTCONN)?;
        self.take_error().map_or(Ok(()), Err)?;
        let mut queue = self.queue.borrow_mut();
        let Some(message) = queue.front_mut() else {
            return self
                .shut
                .no_datagram()
                .map(|it| Received { is_shut: self.is_datagram(), ..it });
        };
        let mut received = Received::datagram(&message.bytes, into);
        received.control.extend(self.options.timestamp(message.time));
        message.describe(&mut received, peek);
        if !peek {
            queue.pop_front();
            self.room.notify();
        }
        Ok(received)
    }
}
