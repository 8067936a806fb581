//! TCP and Unix stream sockets: binding, listening, connecting and closing.

mod backlog;

use core::cell::{Cell, OnceCell, RefCell};
use core::ffi::{c_int, c_short};
use core::net::SocketAddr;
use std::rc::{Rc, Weak};

use self::backlog::Backlog;
use super::address::route;
use super::connection::{Segment, State};
use super::ports::Key;
use super::{Address, End, Options, Paths, Received, Socket, host_at, records, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Machine, Signal};

pub(super) use self::backlog::answer;

const MAX_BACKLOG: usize = 4096;

/// Between hosts, the seed picks how much a stream buffers from this range of powers of two.
const BUFFER_BITS: (u64, u64) = (15, 18);

pub(super) struct StreamSocket {
    this: Weak<Self>,
    machine: Rc<Machine>,
    end: End,
    flags: Cell<c_int>,
    options: Options,
    key: OnceCell<Key>,
    backlog: RefCell<Option<Box<Backlog>>>,
    /// Whether `connect` has yet to report how an attempt ended.
    is_connecting: Cell<bool>,
}

impl StreamSocket {
    pub fn new(machine: &Rc<Machine>, options: Options) -> Rc<Self> {
        Self::around(machine, End::new(machine, Address::unbound(options.family)), options)
    }

    fn around(machine: &Rc<Machine>, end: End, options: Options) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            machine: machine.clone(),
            end,
            flags: Cell::new(libc::O_RDWR),
            options,
            key: OnceCell::new(),
            backlog: RefCell::new(None),
            is_connecting: Cell::new(false),
        })
    }

    pub fn pair(machine: &Rc<Machine>, options: Options) -> [Rc<dyn File>; 2] {
        let end = End::new(machine, Address::unbound(libc::AF_UNIX));
        [end.other(), end].map(|end| {
            end.enter(State::Connected);
            Self::around(machine, end, options.clone()) as Rc<dyn File>
        })
    }

    fn is_unix(&self) -> bool {
        self.options.family == libc::AF_UNIX
    }

    fn has_records(&self) -> bool {
        self.options.kind == libc::SOCK_SEQPACKET
    }

    fn bind_if_unbound(&self) -> Result<()> {
        let address = self.local_address();
        if address.is_bound() { Ok(()) } else { self.bind(&address, None) }
    }

    fn close(&self, end: &End, reset: bool) {
        if !self.is_unix() {
            return end.close(reset);
        }
        if end.state.replace(State::Closed) == State::Connected {
            let peer = end.peer();
            if reset || end.arrived.get() > 0 {
                peer.error.set(Some(Errno(libc::ECONNRESET)));
            }
            peer.reading_is_shut.set(true);
            peer.writing_is_shut.set(true);
            peer.signal.notify();
        }
    }

    fn connect_unix(&self, name: &Rc<[u8]>, paths: &dyn Paths) -> Result<()> {
        let listener = self.machine.bindings.streams.find_unix(paths, name)?;
        if listener.options.kind != self.options.kind {
            return Err(Errno(libc::EPROTOTYPE));
        }
        let (mut slot, is_shut) =
            (listener.backlog.borrow_mut(), listener.end.reading_is_shut.get());
        let backlog = slot.as_mut().filter(|_| !is_shut).ok_or(Errno(libc::ECONNREFUSED))?;
        let far = self.end.other();
        if backlog.is_full() {
            backlog.waiting.push_back(far);
            return Err(Errno(libc::EAGAIN));
        }
        far.address.replace(listener.local_address());
        far.enter(State::Connected);
        self.end.enter(State::Connected);
        backlog.queue.push_back(far);
        listener.end.signal.notify();
        Ok(())
    }

    fn connect_tcp(&self, to: SocketAddr) -> Result<()> {
        let (host, far) = (&self.machine, self.end.peer());
        far.machine.replace(host_at(host, to.ip())?);
        self.bind_if_unbound().map_err(|_| Errno(libc::EADDRNOTAVAIL))?;
        let Address::Inet(bound) = self.local_address() else { unreachable!("it is TCP") };
        let (to, source) = route(host, bound.ip(), to);
        self.end.address.replace(Address::Inet((source, bound.port()).into()));
        far.address.replace(Address::Inet(to));
        if !self.end.is_local() {
            let size = || 1 << host.run.random.between(BUFFER_BITS.0, BUFFER_BITS.1);
            self.end.capacity.set(size());
            far.capacity.set(size());
        }
        self.is_connecting.set(true);
        self.end.state.set(State::Connecting);
        self.end.send(Segment::Open);
        Err(Errno(libc::EINPROGRESS))
    }
}

impl Socket for StreamSocket {
    fn options(&self) -> &Options {
        &self.options
    }

    fn bind(&self, address: &Address, paths: Option<&dyn Paths>) -> Result<()> {
        if self.local_address().is_bound() {
            return Err(Errno(libc::EINVAL));
        }
        let ports = &self.machine.bindings.streams;
        let (key, address) =
            ports.bind(&self.machine, (&self.this, &self.options), address, paths)?;
        self.key.get_or_init(|| key);
        self.end.address.replace(address);
        Ok(())
    }

    fn listen(&self, backlog: c_int) -> Result<()> {
        if self.end.state.get() != State::Idle || (self.is_unix() && self.key.get().is_none()) {
            return Err(Errno(libc::EINVAL));
        }
        self.bind_if_unbound()?;
        if let Some(key) = self.key.get().filter(|_| !self.is_listening()) {
            self.machine.bindings.streams.check_sole_listener(key, self)?;
        }
        let limit = usize::try_from(backlog).unwrap_or(MAX_BACKLOG).min(MAX_BACKLOG);
        self.backlog.borrow_mut().get_or_insert_default().limit = limit;
        self.retry_while_there_is_room();
        Ok(())
    }

    fn is_listening(&self) -> bool {
        self.backlog.borrow().is_some()
    }

    fn accept(&self) -> Result<(Rc<dyn File>, Address)> {
        let mut slot = self.backlog.borrow_mut();
        let backlog = slot.as_mut().ok_or(Errno(libc::EINVAL))?;
        let end = backlog.first_complete().and_then(|index| backlog.queue.remove(index));
        drop(slot);
        let end =
            end.ok_or(if self.end.reading_is_shut.get() { Errno::INVAL } else { Errno::AGAIN })?;
        self.retry_while_there_is_room();
        let peer = end.peer().address.borrow().clone();
        Ok((Self::around(&self.machine, end, self.options.clone()), peer))
    }

    fn connect(&self, address: &Address, paths: &dyn Paths) -> Result<()> {
        match (self.end.state.get(), address) {
            (State::Connecting, _) => Err(Errno(libc::EALREADY)),
            (State::Broken, _)
                if self.is_connecting.get() && self.end.peer().state.get() == State::Idle =>
            {
                self.is_connecting.set(false);
                self.end.start_afresh();
                Err(self.take_error().unwrap_or(Errno(libc::ECONNABORTED)))
            }
            _ if self.is_connecting.replace(false) => Ok(()),
            (State::Idle, Address::Inet(to)) if !self.is_listening() => self.connect_tcp(*to),
            (State::Idle, Address::Unix(name)) if !self.is_listening() => {
                self.connect_unix(name, paths)
            }
            (_, Address::Unspecified) => Err(Errno(libc::EAFNOSUPPORT)),
            _ => Err(Errno(libc::EISCONN)),
        }
    }

    fn send(&self, bytes: &[u8], _to: Option<(&Address, &dyn Paths)>) -> Result<usize> {
        if self.has_records() {
            self.take_error().map_or(Ok(()), Err)?;
        }
        if self.is_unix() {
            match self.end.state.get() {
                State::Idle => return Err(Errno(libc::ENOTCONN)),
                _ if self.end.writing_is_shut.get() => return Err(Errno(libc::EPIPE)),
                _ => {}
            }
        }
        if let Some(size) = self.options.buffer(libc::SO_SNDBUF) {
            self.end.peer().capacity.set(size);
        }
        if self.has_records() { records::send(&self.end, bytes) } else { self.end.write(bytes) }
    }

    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        if self.has_records() {
            return records::receive(&self.end, into, peek);
        }
        let count = self.end.read(into, peek)?;
        Ok(Received::bytes(count))
    }

    fn shutdown(&self, reading: bool, writing: bool) -> Result<()> {
        let end = &self.end;
        if self.is_listening() {
            if self.is_unix() {
                self.shut_unix_listener(reading, writing);
            } else if reading {
                self.stop_listening();
            }
            return Ok(());
        }
        if end.state.get() != State::Connected {
            return Err(Errno(libc::ENOTCONN));
        }
        if reading {
            end.reading_is_shut.set(true);
            if self.is_unix() {
                end.peer().writing_is_shut.set(true);
            }
        }
        if writing && self.is_unix() {
            end.writing_is_shut.set(true);
            end.peer().reading_is_shut.set(true);
        } else if writing {
            end.finish_writing();
        }
        if self.is_unix() {
            end.peer().signal.notify();
        }
        end.signal.notify();
        Ok(())
    }

    fn local_address(&self) -> Address {
        self.end.address.borrow().clone()
    }

    fn peer_address(&self) -> Result<Address> {
        let is_connected = self.end.state.get() == State::Connected;
        is_connected.then(|| self.end.peer().address.borrow().clone()).ok_or(Errno(libc::ENOTCONN))
    }

    fn take_error(&self) -> Option<Errno> {
        self.end.error.take()
    }
}

impl File for StreamSocket {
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
        match &*self.backlog.borrow() {
            Some(backlog) => {
                let is_shut = self.end.reading_is_shut.get();
                when(backlog.first_complete().is_some(), libc::POLLIN)
                    | when(is_shut, libc::POLLIN | libc::POLLRDHUP)
                    | when(is_shut && self.end.writing_is_shut.get(), libc::POLLHUP)
            }
            None => self.end.ready(),
        }
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.end.signal)
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.end.arrived.get())
    }

    fn socket(&self) -> Option<&dyn Socket> {
        Some(self)
    }
}

impl Drop for StreamSocket {
    fn drop(&mut self) {
        if let Some(key) = self.key.get() {
            self.machine.bindings.streams.release(key);
        }
        self.stop_listening();
        self.close(&self.end, !self.is_unix() && self.options.resets_on_close());
    }
}
