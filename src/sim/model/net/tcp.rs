//! TCP sockets: binding, connecting and closing.

mod connection;
mod flow;
mod listener;
mod status;
mod timers;
mod wire;

use core::cell::{Cell, Ref, RefCell};
use core::ffi::{c_int, c_short};
use core::net::SocketAddr;
use std::rc::{Rc, Weak};

use libc::{IPPROTO_TCP, SOL_SOCKET};

use self::connection::State;
use self::listener::Backlog;
use super::address::{is_group, route, wildcard};
use super::ports::{Claim, Named, Table, Terms};
use super::socket::file_methods;
use super::{Address, Envelope, Options, Paths, Received, Socket, host_at, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Machine, Signal, Subject, fail_if};

pub use self::connection::End;
pub(super) use self::connection::WeakEnd;

/// What `connect` has told the program, which lags behind the state of the connection.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    InProgress,
    Connected,
    /// `shutdown` came before `connect` had reported that the connection was over.
    Never,
}

pub(super) struct TcpSocket {
    this: Weak<Self>,
    machine: Rc<Machine>,
    /// Each attempt to connect has an end of its own.
    end: RefCell<End>,
    signal: Rc<Signal>,
    flags: Cell<c_int>,
    options: Options,
    named: Cell<Named>,
    claim: RefCell<Option<Claim>>,
    backlog: RefCell<Option<Box<Backlog>>>,
    told: Cell<Told>,
}

impl TcpSocket {
    pub fn new(machine: &Rc<Machine>, options: Options) -> Rc<Self> {
        let end = End::new(machine, (wildcard(options.family), 0).into(), Rc::default());
        Self::around(end, options, Told::Nothing)
    }

    fn around(end: End, options: Options, told: Told) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            machine: end.host(),
            signal: end.signal.clone(),
            end: RefCell::new(end),
            flags: Cell::new(libc::O_RDWR),
            named: Cell::default(),
            options,
            claim: RefCell::new(None),
            backlog: RefCell::new(None),
            told: Cell::new(told),
        })
    }

    #[inline]
    fn end(&self) -> Ref<'_, End> {
        self.end.borrow()
    }

    fn ports(&self) -> Rc<Table> {
        self.machine.bindings.tcp_ports.of(&self.machine)
    }

    fn terms(&self) -> Terms {
        Terms::new(self.end().address.get().ip(), &self.options).listening(self.is_listening())
    }

    fn update_claims(&self) {
        self.claim.borrow().iter().for_each(|claim| claim.change(self.terms()));
        let end = self.end();
        end.claim.borrow().iter().filter(|_| end.is_open()).for_each(|it| it.change(self.terms()));
    }

    fn claim_port(&self, at: SocketAddr) -> Result<()> {
        let claim = self.ports().bind(&self.machine, &self.options, at, &self.end().address)?;
        self.claim.replace(Some(claim));
        Ok(())
    }

    /// Only a port that the program has named outlasts a connection or a listener.
    fn give_up_chosen_port(&self) {
        self.claim.borrow_mut().take_if(|_| !self.named.get().port);
        self.update_claims();
    }

    fn start_connecting(&self, to: SocketAddr) -> Result<()> {
        let (host, end) = (&self.machine, self.end());
        fail_if(is_group(to.ip()), libc::ENETUNREACH)?;
        let (to, source) = route(host, &self.options, end.address.get().ip(), to)?;
        let bound = self.claim.borrow().as_ref().map(|claim| claim.port);
        let terms = Terms::new(source, &self.options);
        let claim = self.ports().connect(&host.chance.network, (bound, terms), to)?;
        end.address.set((source, claim.port).into());
        end.claim.replace(Some(Rc::new(claim)));
        self.give_up_chosen_port();
        self.told.set(Told::InProgress);
        end.open(host_at(host, to.ip())?, to, &self.options);
        Err(Errno(libc::EINPROGRESS))
    }

    /// Ends whatever the socket is doing, after which it can connect or listen again.
    fn disconnect(&self) {
        if self.is_listening() {
            self.stop_listening();
            self.give_up_chosen_port();
        }
        let old = self.end().clone();
        if old.is_open() {
            old.abort(Errno(libc::ECONNRESET));
        }
        let mut address = old.address.get();
        if !self.named.get().ip {
            address.set_ip(wildcard(self.options.family));
        }
        let new = End::new(&self.machine, address, self.signal.clone());
        new.error.set(old.error.take());
        self.end.replace(new);
        self.told.set(Told::Nothing);
        self.update_claims();
        self.signal.notify_of(libc::POLLERR);
    }
}

impl Socket for TcpSocket {
    fn options(&self) -> &Options {
        &self.options
    }

    fn set_option(&self, level: c_int, name: c_int, bytes: &[u8]) -> Result<()> {
        let is_bound = self.claim.borrow().is_some() || self.end().is_open();
        fail_if(
            (level, name) == (libc::IPPROTO_IPV6, libc::IPV6_V6ONLY) && is_bound,
            libc::EINVAL,
        )?;
        self.options.set(level, name, bytes)?;
        match (level, name) {
            (SOL_SOCKET, libc::SO_REUSEADDR | libc::SO_REUSEPORT) => self.update_claims(),
            (IPPROTO_TCP, libc::TCP_NODELAY) if self.options.is_on(level, name) => {
                self.end().flush()
            }
            _ => self.end().tune(&self.options),
        }
        Ok(())
    }

    fn option(&self, level: c_int, name: c_int) -> Result<Vec<u8>> {
        match (level, name) {
            (IPPROTO_TCP, libc::TCP_INFO) => Ok(self.info()),
            _ => self.options.get(level, name),
        }
    }

    fn bind(&self, address: &Address, _: &dyn Paths) -> Result<()> {
        let at = address.inet()?;
        fail_if(self.claim.borrow().is_some() || self.end().is_open(), libc::EINVAL)?;
        self.claim_port(at).map(|()| self.named.update(|it| it.and(at)))
    }

    fn listen(&self, backlog: c_int) -> Result<()> {
        fail_if(self.told.get() != Told::Nothing, libc::EINVAL)?;
        if self.claim.borrow().is_none() {
            self.claim_port((self.end().address.get().ip(), 0).into())?;
        }
        self.start_listening(backlog)
    }

    fn is_listening(&self) -> bool {
        self.backlog.borrow().is_some()
    }

    fn accept(&self) -> Result<(Rc<dyn File>, Address)> {
        let (end, options) = self.take_connection()?;
        let peer = Address::Inet(end.peer().address.get());
        let socket = Self::around(end, options, Told::Connected);
        socket.named.set(Named { port: false, ..self.named.get() });
        Ok((socket, peer))
    }

    fn connect(&self, address: &Address, _: &dyn Paths) -> Result<()> {
        let state = self.end().state.get();
        match (address, self.told.get()) {
            (Address::Unspecified, _) => self.disconnect(),
            (_, Told::Nothing) if !self.is_listening() => self.start_connecting(address.inet()?)?,
            (_, Told::InProgress) if state == State::Connecting => {
                return Err(Errno(libc::EALREADY));
            }
            (_, Told::InProgress) if state == State::Over => {
                self.disconnect();
                return Err(self.take_error().unwrap_or(Errno(libc::ECONNABORTED)));
            }
            (_, Told::InProgress) => self.told.set(Told::Connected),
            (_, Told::Never) => return Err(Errno::INVAL),
            _ => return Err(Errno(libc::EISCONN)),
        }
        Ok(())
    }

    #[inline]
    fn send(&self, bytes: &[u8], envelope: &Envelope) -> Result<usize> {
        self.end().write(bytes, envelope.has_more)
    }

    #[inline]
    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        fail_if(self.is_listening(), libc::ENOTCONN)?;
        self.end().read(into, peek).map(Received::bytes)
    }

    fn shutdown(&self, reading: bool, writing: bool) -> Result<()> {
        let state = self.end().state.get();
        if state == State::Connecting || (self.is_listening() && reading) {
            self.disconnect();
        } else if !self.is_listening() {
            if self.told.get() == Told::InProgress {
                self.told.set(if state == State::Over { Told::Never } else { Told::Connected });
            }
            self.end().shut_down(reading, writing);
            self.signal.notify();
            return fail_if(state != State::Connected, libc::ENOTCONN);
        }
        self.signal.notify();
        Ok(())
    }

    fn local_address(&self) -> Address {
        Address::Inet(self.end().address.get())
    }

    fn peer_address(&self) -> Result<Address> {
        fail_if(self.end().state.get() != State::Connected, libc::ENOTCONN)?;
        Ok(Address::Inet(self.end().peer().address.get()))
    }

    fn take_error(&self) -> Option<Errno> {
        self.end().error.take()
    }

    fn undelivered(&self) -> Result<usize> {
        fail_if(self.is_listening(), libc::EINVAL).map(|()| self.end().undelivered())
    }

    fn linger(&self) -> bool {
        self.end().close(self.options.linger() == Some(0));
        self.end().undelivered() > 0
    }
}

impl File for TcpSocket {
    file_methods!();

    fn subject(&self) -> Subject {
        let end = self.end();
        match end.state.get() {
            State::Idle => Subject::Nothing,
            _ => Subject::peer(end.peer().address.get()),
        }
    }

    fn ready(&self) -> c_short {
        match &*self.backlog.borrow() {
            Some(backlog) => when(!backlog.queue.is_empty(), libc::POLLIN),
            None => self.end().ready(),
        }
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }

    fn unread(&self) -> Result<usize> {
        fail_if(self.is_listening(), libc::EINVAL).map(|()| self.end().arrived.get())
    }
}

impl Drop for TcpSocket {
    fn drop(&mut self) {
        self.stop_listening();
        self.linger();
    }
}
