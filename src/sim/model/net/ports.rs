//! Who may bind to which port of a host. `receivers` says who gets a packet.
//!
//! A bound socket has a claim on its port, and so has each TCP connection until its `TIME_WAIT` is
//! over. Claims on the same terms are only counted, so a port with many connections costs no more.

use core::cell::{Cell, RefCell};
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::ops::RangeInclusive;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::{Rc, Weak};

use libc::SOL_SOCKET;

use super::Options;
use super::address::{is_group, is_own, wildcard};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::SECOND;
use crate::sim::model::{Machine, Random, fail_if};

const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;
const TIME_WAIT: u64 = 60 * SECOND;
/// Linux has such a limit too. This one leaves some ephemeral ports free.
const MOST_IN_TIME_WAIT: usize = 16_384;

/// All that decides whether two claims can share a port.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Terms {
    pub ip: IpAddr,
    is_ipv6_only: bool,
    /// `SO_REUSEADDR`, which counts for nothing on a listener.
    reuses_address: bool,
    reuses_port: bool,
    /// Whether `connect` chose the port, which it may then choose again for another peer.
    is_automatic: bool,
}

impl Terms {
    const LEAST: Self = Self {
        ip: IpAddr::V4(Ipv4Addr::UNSPECIFIED),
        is_ipv6_only: false,
        reuses_address: false,
        reuses_port: false,
        is_automatic: false,
    };

    pub fn new(ip: IpAddr, options: &Options) -> Self {
        Self {
            ip,
            is_ipv6_only: options.is_ipv6_only(),
            reuses_address: options.is_on(SOL_SOCKET, libc::SO_REUSEADDR),
            reuses_port: options.is_on(SOL_SOCKET, libc::SO_REUSEPORT),
            is_automatic: false,
        }
    }

    pub fn listening(self, is_listening: bool) -> Self {
        Self { reuses_address: self.reuses_address && !is_listening, ..self }
    }

    fn covers(self, other: Self) -> bool {
        match self.ip {
            own if !own.is_unspecified() => own == other.ip,
            IpAddr::V4(_) => !other.is_ipv6_only,
            IpAddr::V6(_) => other.ip.is_ipv6() || !self.is_ipv6_only,
        }
    }

    fn conflicts_with(self, other: Self) -> bool {
        let may_share = (self.reuses_address && other.reuses_address)
            || (self.reuses_port && other.reuses_port);
        !may_share && (self.covers(other) || other.covers(self))
    }
}

/// Which parts of its address a socket has named in `bind`. It gives the others up when it
/// disconnects.
#[derive(Clone, Copy, Default)]
pub(super) struct Named {
    pub ip: bool,
    pub port: bool,
}

impl Named {
    pub fn and(self, at: SocketAddr) -> Self {
        Self { ip: self.ip || !at.ip().is_unspecified(), port: self.port || at.port() != 0 }
    }
}

/// The two addresses of a connection.
type Flow = [SocketAddr; 2];

/// What a host's kernel knows from one boot to its next loss of power.
#[derive(Default)]
pub(super) struct Table {
    power_cuts: u32,
    counts: RefCell<BTreeMap<(u16, Terms), u32>>,
    /// The connections that this host has asked for.
    flows: RefCell<BTreeSet<Flow>>,
    /// The claims in `TIME_WAIT`, each with the time at which that ends.
    expiring: RefCell<VecDeque<(u64, Rc<Claim>)>>,
    /// The ephemeral port that was given out last, or 0.
    last_port: Cell<u16>,
}

#[derive(Default)]
pub(super) struct Ports(RefCell<Rc<Table>>);

impl Ports {
    /// The table as it is now. A claim expires when somebody looks, so `TIME_WAIT` needs no event.
    pub fn of(&self, host: &Machine) -> Rc<Table> {
        let (mut table, power_cuts) = (self.0.borrow_mut(), host.power_cuts.get());
        if table.power_cuts != power_cuts {
            *table = Rc::new(Table { power_cuts, ..Table::default() });
        }
        let mut expiring = table.expiring.borrow_mut();
        while let Some(&(time, _)) = expiring.front()
            && (time <= host.run.now() || expiring.len() > MOST_IN_TIME_WAIT)
        {
            let last = expiring.pop_front().filter(|(_, claim)| claim.expiry.get() == time);
            last.inspect(|(_, claim)| claim.release());
        }
        table.clone()
    }
}

impl Table {
    fn any(&self, port: u16, test: impl Fn(Terms) -> bool) -> bool {
        let counts = self.counts.borrow();
        let keys = counts.range((port, Terms::LEAST)..).map(|(key, _)| key);
        keys.take_while(|key| key.0 == port).any(|key| test(key.1))
    }

    fn count(&self, key: (u16, Terms), change: i32) {
        match self.counts.borrow_mut().entry(key) {
            Entry::Occupied(last) if last.get().wrapping_add_signed(change) == 0 => {
                _ = last.remove()
            }
            entry => {
                let count = entry.or_default();
                *count = count.wrapping_add_signed(change);
            }
        }
    }

    fn ephemeral(&self, random: &Random, will_do: impl Fn(u16) -> bool) -> Option<u16> {
        let (first, last) = EPHEMERAL.into_inner();
        if self.last_port.get() == 0 {
            self.last_port.set(random.between(first.into(), last.into()) as u16);
        }
        let mut ports = (self.last_port.get() + 1..=last).chain(first..=self.last_port.get());
        ports.find(|&port| will_do(port)).inspect(|&port| self.last_port.set(port))
    }

    /// A claim that nothing can refuse, such as that of an accepted connection.
    pub fn add(self: &Rc<Self>, port: u16, terms: Terms) -> Claim {
        self.count((port, terms), 1);
        let (flow, expiry) = Default::default();
        Claim { table: Rc::downgrade(self), port, terms: Cell::new(Some(terms)), flow, expiry }
    }

    /// Claims `at`, and stores what becomes the socket's address.
    pub fn bind(
        self: &Rc<Self>,
        host: &Rc<Machine>,
        options: &Options,
        at: SocketAddr,
        address: &Cell<SocketAddr>,
    ) -> Result<Claim> {
        fail_if(at.is_ipv4() && options.is_ipv6_only(), libc::EINVAL)?;
        let is_free_bind = options.is_on(libc::IPPROTO_IP, libc::IP_FREEBIND);
        fail_if(
            !(is_own(host, at.ip()) || is_group(at.ip()) || is_free_bind),
            libc::EADDRNOTAVAIL,
        )?;
        // Binding to one address of IPv6 turns the option on.
        let is_ipv6_only = options.is_ipv6_only() || (at.is_ipv6() && !at.ip().is_unspecified());
        let terms = Terms { is_ipv6_only, ..Terms::new(at.ip(), options) };
        let port = match at.port() {
            0 => self.ephemeral(&host.chance.network, |port| !self.any(port, |_| true)),
            port => (!self.any(port, |other| other.conflicts_with(terms))).then_some(port),
        };
        let Some(port) = port else {
            address.update(|old| (wildcard(options.family), old.port()).into());
            return Err(Errno(libc::EADDRINUSE));
        };
        if is_ipv6_only {
            options.set(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY, &1i32.to_ne_bytes())?;
        }
        address.set((at.ip(), port).into());
        Ok(self.add(port, terms))
    }

    /// The claim of a new connection, from the port that its socket is bound to if there is one.
    pub fn connect(
        self: &Rc<Self>,
        random: &Random,
        (bound, terms): (Option<u16>, Terms),
        to: SocketAddr,
    ) -> Result<Claim> {
        let flow = |port| [SocketAddr::new(terms.ip, port), to];
        let is_new = |port| !self.flows.borrow().contains(&flow(port));
        let will_do =
            |port| flow(port)[0] != to && is_new(port) && !self.any(port, |it| !it.is_automatic);
        let port = match bound {
            Some(port) => is_new(port).then_some(port),
            None => self.ephemeral(random, will_do),
        };
        let terms = Terms { is_automatic: bound.is_none(), ..terms };
        let claim = self.add(port.ok_or(Errno(libc::EADDRNOTAVAIL))?, terms);
        self.flows.borrow_mut().insert(flow(claim.port));
        claim.flow.set(Some(flow(claim.port)));
        Ok(claim)
    }
}

/// Holds a port until it is dropped, or its host loses power.
pub(super) struct Claim {
    table: Weak<Table>,
    pub port: u16,
    /// `None` once it has been released.
    terms: Cell<Option<Terms>>,
    flow: Cell<Option<Flow>>,
    expiry: Cell<u64>,
}

impl Claim {
    pub fn change(&self, terms: Terms) {
        if let (Some(table), Some(old)) = (self.table.upgrade(), self.terms.get()) {
            let terms = Terms { is_automatic: old.is_automatic, ..terms };
            table.count((self.port, old), -1);
            table.count((self.port, terms), 1);
            self.terms.set(Some(terms));
        }
    }

    /// Whether the port's other claims would refuse its own. `listen` asks that anew.
    pub fn is_contested(&self) -> bool {
        let (Some(table), Some(own)) = (self.table.upgrade(), self.terms.get()) else {
            return false;
        };
        table.count((self.port, own), -1);
        let is_contested = table.any(self.port, |other| other.conflicts_with(own));
        table.count((self.port, own), 1);
        is_contested
    }

    /// Keeps the port for the length of `TIME_WAIT` from now. A new connection may have the same
    /// addresses meanwhile, as with Linux's `tcp_tw_reuse`.
    pub fn expire_later(self: &Rc<Self>, now: u64) {
        let (Some(table), time) = (self.table.upgrade(), now.saturating_add(TIME_WAIT)) else {
            return;
        };
        self.flow.take().inspect(|flow| _ = table.flows.borrow_mut().remove(flow));
        if self.expiry.replace(time) != time {
            table.expiring.borrow_mut().push_back((time, self.clone()));
        }
    }

    pub fn release(&self) {
        if let (Some(table), Some(terms)) = (self.table.upgrade(), self.terms.take()) {
            table.count((self.port, terms), -1);
            self.flow.take().inspect(|flow| _ = table.flows.borrow_mut().remove(flow));
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}
