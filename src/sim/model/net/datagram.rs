//! UDP and Unix datagram sockets.

mod packet;

use core::cell::{Cell, OnceCell, RefCell};
use core::ffi::{c_int, c_short};
use core::net::SocketAddr;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDHUP};

use self::packet::Packet;
use super::address::route;
use super::options::DEFAULT_BUFFER;
use super::ports::Key;
use super::{Address, Options, Paths, Received, Socket, host_at, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Machine, Observer, Signal, Watcher};

const LARGEST_UDP: usize = 65_507;
/// What a datagram takes up in the receiver's buffer, beside its bytes.
const OVERHEAD: usize = 256;

pub(super) struct DatagramSocket {
    this: Weak<Self>,
    machine: Rc<Machine>,
    flags: Cell<c_int>,
    options: Options,
    signal: Signal,
    key: OnceCell<Key>,
    address: RefCell<Address>,
    peer: RefCell<Option<Address>>,
    /// For a connected Unix socket: the socket at `peer`, which need not have a name.
    partner: RefCell<Weak<Self>>,
    queue: RefCell<VecDeque<(Address, Rc<[u8]>)>>,
    /// How much of the buffer `queue` takes up.
    used: Cell<usize>,
    /// Tells Unix senders that there is room again.
    room: Signal,
    error: Cell<Option<Errno>>,
    reading_is_shut: Cell<bool>,
    writing_is_shut: Cell<bool>,
}

impl DatagramSocket {
    pub fn new(machine: &Rc<Machine>, options: Options) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            machine: machine.clone(),
            flags: Cell::new(libc::O_RDWR),
            address: RefCell::new(Address::unbound(options.family)),
            options,
            signal: Signal::default(),
            key: OnceCell::new(),
            peer: RefCell::new(None),
            partner: RefCell::default(),
            queue: RefCell::default(),
            used: Cell::new(0),
            room: Signal::default(),
            error: Cell::new(None),
            reading_is_shut: Cell::new(false),
            writing_is_shut: Cell::new(false),
        })
    }

    pub fn pair(machine: &Rc<Machine>, options: Options) -> [Rc<dyn File>; 2] {
        let (one, other) = (Self::new(machine, options.clone()), Self::new(machine, options));
        one.join(&other);
        other.join(&one);
        [one, other]
    }

    fn join(&self, partner: &Self) {
        self.peer.replace(Some(partner.local_address()));
        self.partner.replace(partner.this.clone());
    }

    /// Linux disconnects a socket that finds its partner closed, and drops what that had sent.
    fn lose_partner(&self) -> Errno {
        drop((self.peer.take(), self.queue.take(), self.used.take()));
        Errno(libc::ECONNREFUSED)
    }

    fn has_room(&self) -> bool {
        self.used.get() < self.options.buffer(libc::SO_RCVBUF).unwrap_or(DEFAULT_BUFFER)
    }

    fn enqueue(&self, from: Address, bytes: Rc<[u8]>) {
        self.used.set(self.used.get() + bytes.len() + OVERHEAD);
        self.queue.borrow_mut().push_back((from, bytes));
        self.signal.notify();
    }

    /// Whether `receiver` has room. If not, this socket's signal will say when it has.
    fn may_send_to(&self, receiver: &Self) -> bool {
        let has_room = receiver.has_room();
        if !has_room {
            receiver.room.keep_watching(Watcher(self.this.clone(), 0));
        }
        has_room
    }

    fn find_unix(&self, name: &Rc<[u8]>, paths: &dyn Paths) -> Result<Rc<Self>> {
        self.machine.bindings.datagrams.find_unix(paths, name)
    }

    fn send_unix(&self, bytes: &[u8], receiver: &Self) -> Result<()> {
        if bytes.len() > DEFAULT_BUFFER {
            return Err(Errno(libc::EMSGSIZE));
        }
        if receiver.reading_is_shut.get() {
            return Err(Errno::PIPE);
        }
        if !self.may_send_to(receiver) {
            return Err(Errno(libc::EAGAIN));
        }
        receiver.enqueue(self.local_address(), bytes.into());
        Ok(())
    }

    /// Binds the socket if need be. Returns the addresses that a packet for `to` has on it.
    fn route(&self, to: SocketAddr) -> Result<(SocketAddr, SocketAddr)> {
        if !self.local_address().is_bound() {
            self.bind(&self.local_address(), None)?;
        }
        let Address::Inet(bound) = self.local_address() else { unreachable!("it is UDP") };
        let (to, source) = route(&self.machine, bound.ip(), to);
        Ok(((source, bound.port()).into(), to))
    }

    fn send_udp(&self, bytes: &[u8], to: SocketAddr) -> Result<()> {
        if bytes.len() > LARGEST_UDP {
            return Err(Errno(libc::EMSGSIZE));
        }
        let (host, far_host) = (self.machine.clone(), host_at(&self.machine, to.ip())?);
        let (from, to) = self.route(to)?;
        let sender = self.this.clone();
        Packet { sender, from: (host, from), to: (far_host, to), bytes: bytes.into() }.send();
        Ok(())
    }
}

impl Observer for DatagramSocket {
    fn changed(&self, _: u64) {
        self.signal.notify();
    }
}

impl Socket for DatagramSocket {
    fn options(&self) -> &Options {
        &self.options
    }

    fn bind(&self, address: &Address, paths: Option<&dyn Paths>) -> Result<()> {
        if self.key.get().is_some() {
            return Err(Errno(libc::EINVAL));
        }
        let ports = &self.machine.bindings.datagrams;
        let (key, address) =
            ports.bind(&self.machine, (&self.this, &self.options), address, paths)?;
        self.key.get_or_init(|| key);
        self.address.replace(address);
        Ok(())
    }

    fn connect(&self, address: &Address, paths: &dyn Paths) -> Result<()> {
        match address {
            Address::Inet(to) => {
                host_at(&self.machine, to.ip())?;
                let (from, to) = self.route(*to)?;
                self.address.replace(Address::Inet(from));
                self.peer.replace(Some(Address::Inet(to)));
            }
            Address::Unix(name) => self.join(&*self.find_unix(name, paths)?),
            Address::Unspecified => drop((self.peer.take(), self.partner.take())),
        }
        Ok(())
    }

    fn send(&self, bytes: &[u8], to: Option<(&Address, &dyn Paths)>) -> Result<usize> {
        self.take_error().map_or(Ok(()), Err)?;
        let peer = self.peer.borrow().clone();
        match (to, peer) {
            _ if self.writing_is_shut.get() => Err(Errno(libc::EPIPE)),
            (Some((&Address::Inet(to), _)), _) | (None, Some(Address::Inet(to))) => {
                self.send_udp(bytes, to)
            }
            (Some((Address::Unix(name), paths)), _) => {
                self.send_unix(bytes, &*self.find_unix(name, paths)?)
            }
            (None, Some(_)) => {
                let partner = self.partner.borrow().upgrade();
                self.send_unix(bytes, &*partner.ok_or_else(|| self.lose_partner())?)
            }
            _ if self.options.family == libc::AF_UNIX => Err(Errno(libc::ENOTCONN)),
            _ => Err(Errno(libc::EDESTADDRREQ)),
        }?;
        Ok(bytes.len())
    }

    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        self.take_error().map_or(Ok(()), Err)?;
        let Some((from, bytes)) = self.queue.borrow().front().cloned() else {
            let nothing = Received { is_shut: true, ..Received::bytes(0) };
            return if self.reading_is_shut.get() { Ok(nothing) } else { Err(Errno(libc::EAGAIN)) };
        };
        let count = bytes.len().min(into.len());
        into[..count].copy_from_slice(&bytes[..count]);
        if !peek {
            self.queue.borrow_mut().pop_front();
            self.used.set(self.used.get() - bytes.len() - OVERHEAD);
            self.room.notify();
        }
        Ok(Received {
            count,
            length: bytes.len(),
            from: from.is_bound().then_some(from),
            is_shut: false,
        })
    }

    fn shutdown(&self, reading: bool, writing: bool) -> Result<()> {
        // Linux does this also to a UDP socket that is not connected, and yet reports an error.
        self.reading_is_shut.set(self.reading_is_shut.get() | reading);
        self.writing_is_shut.set(self.writing_is_shut.get() | writing);
        self.signal.notify();
        if self.options.family == libc::AF_UNIX { Ok(()) } else { self.peer_address().map(drop) }
    }

    fn local_address(&self) -> Address {
        self.address.borrow().clone()
    }

    fn peer_address(&self) -> Result<Address> {
        self.peer.borrow().clone().ok_or(Errno(libc::ENOTCONN))
    }

    fn take_error(&self) -> Option<Errno> {
        self.error.take()
    }
}

impl File for DatagramSocket {
    fn read(&self, into: &mut [u8]) -> Result<usize> {
        if into.is_empty() { Ok(0) } else { Ok(self.receive(into, false)?.count) }
    }

    fn write(&self, from: &[u8]) -> Result<usize> {
        self.send(from, None)
    }

    fn kind(&self) -> libc::mode_t {
        libc::S_IFSOCK
    }

    fn flags(&self) -> &Cell<c_int> {
        &self.flags
    }

    fn ready(&self) -> c_short {
        let partner = self.partner.borrow().upgrade();
        when(!self.queue.borrow().is_empty() || self.reading_is_shut.get(), POLLIN)
            | when(partner.is_none_or(|partner| self.may_send_to(&partner)), POLLOUT)
            | when(self.reading_is_shut.get(), POLLRDHUP)
            | when(self.reading_is_shut.get() && self.writing_is_shut.get(), POLLHUP)
            | when(self.error.get().is_some(), POLLERR)
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.queue.borrow().front().map_or(0, |(_, bytes)| bytes.len()))
    }

    fn socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }
}

impl Drop for DatagramSocket {
    fn drop(&mut self) {
        if let Some(key) = self.key.get() {
            self.machine.bindings.datagrams.release(key);
        }
        self.room.notify();
    }
}
