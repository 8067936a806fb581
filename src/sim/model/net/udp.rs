//! UDP sockets.

mod groups;
mod packet;

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_short};
use core::net::{IpAddr, SocketAddr};
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use libc::{IPPROTO_IP, POLLERR, POLLIN, POLLOUT, POLLWRBAND, SOL_SOCKET};

use self::groups::Memberships;
use self::packet::Packet;
use super::address::{is_broadcast, is_group, is_own, route, wildcard};
use super::ports::{Claim, Named, Terms};
use super::receivers::Filter;
use super::socket::{Shut, file_methods};
use super::{Address, Envelope, Options, Paths, READABLE, Received, Socket, WRITABLE, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{File, Machine, Signal, Subject, fail_if};

pub(super) use self::groups::Groups;

/// The largest datagram over IPv4, over IPv6, and in one Ethernet frame.
const LARGEST: (usize, usize, usize) = (65_507, 65_527, 1472);
/// What a datagram takes up in the receiver's buffer, beside its bytes.
const OVERHEAD: usize = 256;

pub(super) struct UdpSocket {
    this: Weak<Self>,
    machine: Rc<Machine>,
    flags: Cell<c_int>,
    options: Options,
    signal: Signal,
    named: Cell<Named>,
    address: Cell<SocketAddr>,
    peer: Cell<Option<SocketAddr>>,
    claim: RefCell<Option<Claim>>,
    filter: Cell<Option<Filter>>,
    memberships: Memberships,
    /// Each with the time of its arrival, by the calendar.
    queue: RefCell<VecDeque<(Packet, u64)>>,
    /// How much of the buffer `queue` takes up.
    used: Cell<usize>,
    /// The datagram that `MSG_MORE` has begun.
    unfinished: RefCell<Option<Packet>>,
    error: Cell<Option<Errno>>,
    shut: Shut,
}

impl UdpSocket {
    pub fn new(machine: &Rc<Machine>, options: Options) -> Rc<Self> {
        let unbound = Cell::new((wildcard(options.family), 0).into());
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            machine: machine.clone(),
            flags: Cell::new(libc::O_RDWR),
            options,
            signal: Signal::default(),
            named: Cell::default(),
            address: unbound,
            peer: Cell::new(None),
            claim: RefCell::new(None),
            filter: Cell::new(None),
            memberships: Memberships::default(),
            queue: RefCell::default(),
            used: Cell::new(0),
            unfinished: RefCell::new(None),
            error: Cell::new(None),
            shut: Shut::default(),
        })
    }

    fn is_bound(&self) -> bool {
        self.claim.borrow().is_some()
    }

    /// Tells the host's tables what the socket's addresses and options have become.
    fn update_tables(&self) {
        let (sockets, address) = (&self.machine.bindings.udp_sockets, self.address.get());
        self.claim
            .borrow()
            .iter()
            .for_each(|it| it.change(Terms::new(address.ip(), &self.options)));
        let new = self.is_bound().then(|| Filter::new(address, self.peer.get(), &self.options));
        let old = self.filter.replace(new);
        if old != new {
            old.inspect(|&filter| sockets.remove(filter, &self.this));
            new.inspect(|&filter| sockets.add(filter, &self.this));
        }
    }

    fn claim_port(&self, at: SocketAddr) -> Result<()> {
        let host = &self.machine;
        let claim =
            host.bindings.udp_ports.of(host).bind(host, &self.options, at, &self.address)?;
        self.claim.replace(Some(claim));
        self.update_tables();
        Ok(())
    }

    fn bind_if_unbound(&self) -> Result<()> {
        if self.is_bound() { Ok(()) } else { self.claim_port(self.address.get()) }
    }

    /// The addresses that a packet for `to` has on it.
    fn route(&self, source: Option<IpAddr>, to: SocketAddr) -> Result<[SocketAddr; 2]> {
        let (address, source) = (self.address.get(), source.filter(|it| !it.is_unspecified()));
        fail_if(source.is_some_and(|it| !is_own(&self.machine, it)), libc::EINVAL)?;
        let chosen = self.memberships.interface().filter(|_| to.ip().is_multicast());
        let bound = source.or(chosen.filter(|_| address.ip().is_unspecified()));
        let (to, source) = route(&self.machine, &self.options, bound.unwrap_or(address.ip()), to)?;
        let may_broadcast = self.options.is_on(SOL_SOCKET, libc::SO_BROADCAST);
        fail_if(is_broadcast(to.ip()) && !may_broadcast, libc::EACCES)?;
        Ok([(source, address.port()).into(), to])
    }

    fn largest_to(&self, ip: IpAddr) -> usize {
        let discovery = self.options.number(IPPROTO_IP, libc::IP_MTU_DISCOVER) as c_int;
        let is_whole = (libc::IP_PMTUDISC_DO..=libc::IP_PMTUDISC_INTERFACE).contains(&discovery);
        match ip {
            IpAddr::V6(_) => LARGEST.1,
            _ if is_whole && !is_own(&self.machine, ip) => LARGEST.2,
            _ => LARGEST.0,
        }
    }

    /// A full buffer drops it.
    fn take_in(&self, packet: Packet) {
        if self.used.get() < self.options.number(SOL_SOCKET, libc::SO_RCVBUF) {
            self.used.update(|it| it + packet.bytes.len() + OVERHEAD);
            self.queue.borrow_mut().push_back((packet, self.machine.calendar()));
            self.signal.notify_of(READABLE);
        }
    }
}

impl Socket for UdpSocket {
    fn options(&self) -> &Options {
        &self.options
    }

    fn set_option(&self, level: c_int, name: c_int, bytes: &[u8]) -> Result<()> {
        match (level, name) {
            (IPPROTO_IP, libc::IP_ADD_MEMBERSHIP) => self.memberships.join(&self.machine, bytes),
            (IPPROTO_IP, libc::IP_DROP_MEMBERSHIP) => self.memberships.leave(&self.machine, bytes),
            (IPPROTO_IP, libc::IP_MULTICAST_IF) => self.memberships.send_from(&self.machine, bytes),
            (libc::IPPROTO_IPV6, libc::IPV6_V6ONLY) if self.is_bound() => Err(Errno::INVAL),
            _ => self.options.set(level, name, bytes).map(|()| self.update_tables()),
        }
    }

    fn bind(&self, address: &Address, _: &dyn Paths) -> Result<()> {
        let at = address.inet()?;
        fail_if(self.is_bound(), libc::EINVAL)?;
        self.claim_port(at).map(|()| self.named.update(|it| it.and(at)))
    }

    fn connect(&self, address: &Address, _: &dyn Paths) -> Result<()> {
        if let Address::Inet(to) = *address {
            self.bind_if_unbound()?;
            let [from, to] = self.route(None, to)?;
            self.address.update(|old| if is_group(old.ip()) { old } else { from });
            self.peer.set(Some(to));
        } else {
            self.peer.set(None);
            let (named, old) = (self.named.get(), self.address.get());
            let ip = if named.ip { old.ip() } else { wildcard(self.options.family) };
            self.address.set((ip, if named.port { old.port() } else { 0 }).into());
            self.claim.borrow_mut().take_if(|_| !named.port);
        }
        self.update_tables();
        Ok(())
    }

    fn send(&self, bytes: &[u8], envelope: &Envelope) -> Result<usize> {
        self.bind_if_unbound()?;
        let begun = self.unfinished.take();
        let flow = match (&begun, &envelope.to) {
            (Some(begun), _) => begun.flow,
            (_, Some((Address::Inet(to), _))) if to.port() == 0 => return Err(Errno::INVAL),
            (_, Some((Address::Inet(to), _))) => self.route(envelope.source, *to)?,
            _ => self.route(envelope.source, self.peer.get().ok_or(Errno(libc::EDESTADDRREQ))?)?,
        };
        let whole: Rc<[u8]> =
            begun.map_or_else(|| bytes.into(), |it| [&it.bytes, bytes].concat().into());
        fail_if(whole.len() > self.largest_to(flow[1].ip()), libc::EMSGSIZE)?;
        self.take_error().map_or(Ok(()), Err)?;
        fail_if(self.shut.writing.get(), libc::EPIPE)?;
        let packet = Packet { flow, bytes: whole };
        if envelope.has_more {
            self.unfinished.replace(Some(packet));
        } else {
            self.signal.notify_of(WRITABLE);
            self.dispatch(packet)?;
        }
        Ok(bytes.len())
    }

    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received> {
        self.take_error().map_or(Ok(()), Err)?;
        let mut queue = self.queue.borrow_mut();
        let Some((packet, time)) = queue.front() else { return self.shut.no_datagram() };
        let mut received = Received::datagram(&packet.bytes, into);
        received.from = Some(Address::Inet(packet.flow[0]));
        received.control.extend(self.options.timestamp(*time));
        self.describe_arrival(packet, &mut received.control);
        if !peek {
            queue.pop_front();
            self.used.update(|it| it - received.length - OVERHEAD);
        }
        Ok(received)
    }

    fn shutdown(&self, reading: bool, writing: bool) -> Result<()> {
        // Linux does this also to a socket that is not connected, and yet reports an error.
        self.shut.add(reading, writing);
        self.signal.notify();
        self.peer_address().map(drop)
    }

    fn local_address(&self) -> Address {
        Address::Inet(self.address.get())
    }

    fn peer_address(&self) -> Result<Address> {
        self.peer.get().map(Address::Inet).ok_or(Errno(libc::ENOTCONN))
    }

    fn take_error(&self) -> Option<Errno> {
        self.error.take()
    }
}

impl File for UdpSocket {
    file_methods!();

    fn subject(&self) -> Subject {
        self.peer.get().map_or(Subject::Nothing, Subject::peer)
    }

    fn ready(&self) -> c_short {
        when(!self.queue.borrow().is_empty(), POLLIN)
            | when(self.error.get().is_some(), POLLERR)
            | self.shut.events()
            | POLLOUT
            | POLLWRBAND
    }

    fn signal(&self) -> Option<&Signal> {
        Some(&self.signal)
    }

    fn unread(&self) -> Result<usize> {
        Ok(self.queue.borrow().front().map_or(0, |(packet, _)| packet.bytes.len()))
    }
}

impl Drop for UdpSocket {
    fn drop(&mut self) {
        self.claim.take();
        self.update_tables();
        self.memberships.leave_all(&self.machine);
    }
}
