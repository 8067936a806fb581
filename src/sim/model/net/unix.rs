//! Unix sockets of all three types: streams, datagrams and `SOCK_SEQPACKET`.

mod messages;
mod names;

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT, POLLWRBAND};

use self::messages::Message;
use self::names::Key;
use super::socket::{Shut, file_methods};
use super::{
    Address, Envelope, Options, Paths, READABLE, Received, Socket, WRITABLE, queue_length, when,
};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Machine, Observer, Signal, Subject, Watcher, fail_if};

pub(super) use self::names::Names;

pub(super) struct UnixSocket {
    this: Weak<Self>,
    machine: Rc<Machine>,
    flags: Cell<c_int>,
    options: Options,
    signal: Signal,
    key: RefCell<Option<Key>>,
    /// Its peer shares this, and so knows the name also after the socket is closed.
    name: Name,
    peer: RefCell<Option<(Weak<Self>, Name)>>,
    queue: RefCell<VecDeque<Message>>,
    /// What the messages that it has sent take up until they are read.
    charged: Cell<usize>,
    /// For a listener: how many connections may wait, and those that do.
    limit: Cell<Option<usize>>,
    backlog: RefCell<VecDeque<Rc<Self>>>,
    /// Tells those who found `queue` or `backlog` full to try again.
    room: Signal,
    error: Cell<Option<Errno>>,
    shut: Shut,
}

type Name = Rc<RefCell<Rc<[u8]>>>;

impl UnixSocket {
    pub fn new(machine: &Rc<Machine>, options: Options) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            machine: machine.clone(),
            flags: Cell::new(libc::O_RDWR),
            options,
            signal: Signal::default(),
            key: RefCell::new(None),
            name: Name::default(),
            peer: RefCell::new(None),
            queue: RefCell::default(),
            charged: Cell::new(0),
            limit: Cell::new(None),
            backlog: RefCell::default(),
            room: Signal::default(),
            error: Cell::new(None),
            shut: Shut::default(),
        })
    }

    pub fn pair(machine: &Rc<Machine>, options: Options) -> [Rc<dyn File>; 2] {
        let (one, other) = (Self::new(machine, options.clone()), Self::new(machine, options));
        one.join(&other);
        other.join(&one);
        [one, other]
    }

    fn join(&self, peer: &Self) {
        self.peer.replace(Some((peer.this.clone(), peer.name.clone())));
    }

    fn is_datagram(&self) -> bool {
        self.options.kind == libc::SOCK_DGRAM
    }

    fn is_connected(&self) -> bool {
        self.peer.borrow().is_some()
    }

    fn is_connected_to(&self, other: &Self) -> bool {
        self.peer.borrow().as_ref().is_some_and(|(peer, _)| peer.ptr_eq(&other.this))
    }

    /// The socket that it is connected to, unless that has been closed.
    fn partner(&self) -> Option<Rc<Self>> {
        self.peer.borrow().as_ref()?.0.upgrade()
    }

    fn find(&self, address: &Address, paths: &dyn Paths) -> Result<Rc<Self>> {
        let Address::Unix(name) = address else { return Err(Errno::INVAL) };
        self.machine.bindings.names.find(self.options.kind, name, paths)
    }

    /// Has this socket's signal say when `other` has room.
    fn await_room_in(&self, other: &Self) {
        other.room.keep_watching(Watcher(self.this.clone(), 0));
    }

    fn connect_to_listener(&self, listener: &Self) -> Result<()> {
        let limit = listener.limit.get().filter(|_| !listener.shut.reading.get());
        if listener.backlog.borrow().len() >= limit.ok_or(Errno(libc::ECONNREFUSED))? {
            self.await_room_in(listener);
            return Err(Errno::AGAIN);
        }
        fail_if(self.is_connected(), libc::EISCONN)?;
        fail_if(self.is_listening(), libc::EINVAL)?;
        let far = Self::new(&self.machine, listener.options.clone());
        far.name.replace(listener.name.borrow().clone());
        far.join(self);
        self.join(&far);
        listener.backlog.borrow_mut().push_back(far);
        listener.signal.notify_of(READABLE);
        Ok(())
    }

    /// Linux drops what a datagram socket has from a peer that it leaves, and tells that peer.
    fn change_peer(&self, new: Option<&Self>) {
        let is_same = new.is_some_and(|it| self.is_connected_to(it));
        let (old, was_connected) = (self.partner(), self.peer.take().is_some());
        new.inspect(|it| self.join(it));
        if was_connected {
            self.signal.notify_of(WRITABLE);
            if !is_same && !self.queue.take().is_empty() {
                self.room.notify();
                if let Some(old) = old.filter(|it| it.is_connected_to(self)) {
                    old.error.set(Some(Errno(libc::ECONNRESET)));
                    old.signal.notify_of(POLLERR);
                }
            }
        }
    }
}

impl Observer for UnixSocket {
    /// Room in a listener's queue concerns a `connect` that waits, and is no edge.
    fn changed(&self, _: u64) {
        self.signal.notify_of(when(self.is_datagram(), WRITABLE));
    }
}

impl Socket for UnixSocket {
    fn options(&self) -> &Options {
        &self.options
    }

    fn set_option(&self, level: c_int, name: c_int, bytes: &[u8]) -> Result<()> {
        self.options.set(level, name, bytes)?;
        if name == libc::SO_SNDBUF {
            self.refund(0);
        }
        Ok(())
    }

    fn bind(&self, address: &Address, paths: &dyn Paths) -> Result<()> {
        let Address::Unix(name) = address else { return Err(Errno::INVAL) };
        if !self.name.borrow().is_empty() {
            return fail_if(!name.is_empty(), libc::EINVAL);
        }
        let (key, name) = self.machine.bindings.names.bind(self, name, paths)?;
        self.key.replace(Some(key));
        self.name.replace(name);
        Ok(())
    }

    fn listen(&self, backlog: c_int) -> Result<()> {
        fail_if(self.is_datagram(), libc::EOPNOTSUPP)?;
        fail_if(self.is_connected() || self.key.borrow().is_none(), libc::EINVAL)?;
        self.limit.set(Some(queue_length(backlog)));
        self.room.notify();
        Ok(())
    }

    fn is_listening(&self) -> bool {
        self.limit.get().is_some()
    }

    fn accept(&self) -> Result<(Rc<dyn File>, Address)> {
        fail_if(self.is_datagram(), libc::EOPNOTSUPP)?;
        let may_come = self.is_listening() && !self.shut.reading.get();
        let socket = self.backlog.borrow_mut().pop_front();
        let socket = socket.ok_or(if may_come { Errno::AGAIN } else { Errno::INVAL })?;
        self.room.notify();
        let peer = socket.peer_address()?;
        Ok((socket, peer))
    }

    fn connect(&self, address: &Address, paths: &dyn Paths) -> Result<()> {
        if !self.is_datagram() {
            return self.connect_to_listener(&*self.find(address, paths)?);
        }
        let new =
            (*address != Address::Unspecified).then(|| self.find(address, paths)).transpose()?;
        fail_if(new.as_ref().is_some_and(|it| !it.takes_from(self)), libc::EPERM)?;
        self.change_peer(new.as_deref());
        Ok(())
    }

    fn send(&self, bytes: &[u8], envelope: &Envelope) -> Result<usize> {
        match self.options.kind {
            libc::SOCK_STREAM => self.send_stream(bytes, envelope),
            _ => self.send_whole(bytes, envelope).map(|()| bytes.len()),
        }
    }

    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        match self.options.kind {
            libc::SOCK_STREAM => self.receive_stream(into, peek),
            _ => self.receive_whole(into, peek),
        }
    }

    /// A listener goes on listening, and those who are in its queue can still be accepted.
    fn shutdown(&self, reading: bool, writing: bool) -> Result<()> {
        self.shut.add(reading, writing);
        self.signal.notify();
        self.room.notify();
        if let Some(peer) = self.partner().filter(|_| !self.is_datagram()) {
            peer.shut.add(writing, reading);
            peer.signal.notify();
        }
        Ok(())
    }

    fn local_address(&self) -> Address {
        Address::Unix(self.name.borrow().clone())
    }

    fn peer_address(&self) -> Result<Address> {
        let name = self.peer.borrow().as_ref().map(|(_, name)| name.borrow().clone());
        name.map(Address::Unix).ok_or(Errno(libc::ENOTCONN))
    }

    fn take_error(&self) -> Option<Errno> {
        self.error.take()
    }

    fn undelivered(&self) -> Result<usize> {
        Ok(self.charged.get())
    }
}

impl File for UnixSocket {
    file_methods!();

    /// The end that was accepted has the name, and its peer has none.
    fn subject(&self) -> Subject {
        let peer = self.peer_address().ok().and_then(|address| address.as_peer());
        peer.or_else(|| self.local_address().as_peer()).unwrap_or_default()
    }

    fn ready(&self) -> c_short {
        let is_idle = !self.is_datagram() && !self.is_connected() && !self.is_listening();
        let is_writable = !self.is_listening()
            && self.has_much_room()
            && self.partner().is_none_or(|peer| self.finds_room_in(&peer));
        when(!self.queue.borrow().is_empty() || !self.backlog.borrow().is_empty(), POLLIN)
            | when(is_writable, POLLOUT | POLLWRBAND)
            | when(is_idle, POLLHUP)
            | when(self.error.get().is_some(), POLLERR)
            | self.shut.events()
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }

    fn unread(&self) -> Result<usize> {
        fail_if(self.is_listening(), libc::EINVAL)?;
        let counted = if self.is_datagram() { 1 } else { usize::MAX };
        Ok(self.queue.borrow().iter().take(counted).map(|it| it.unread().len()).sum())
    }
}

impl Drop for UnixSocket {
    fn drop(&mut self) {
        self.key.take().inspect(|key| self.machine.bindings.names.remove(key));
        self.room.notify();
        let unaccepted = self.backlog.take().into_iter().filter_map(|it| it.partner());
        unaccepted.for_each(|peer| peer.error.set(Some(Errno(libc::ECONNRESET))));
        if let Some(peer) = self.partner().filter(|_| !self.is_datagram()) {
            if !self.queue.borrow().is_empty() {
                peer.error.set(Some(Errno(libc::ECONNRESET)));
            }
            peer.shut.add(true, true);
            peer.signal.notify();
        }
    }
}
