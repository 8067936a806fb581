//! Which of a host's listeners or UDP sockets gets a packet.

use core::cell::{OnceCell, RefCell};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::{Rc, Weak};

use super::{Options, Socket};
use crate::sim::model::{Random, scramble};

/// For a packet of IPv4, Linux prefers the first to the second.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Ipv4,
    Both,
    Ipv6,
}

/// The packets that a socket takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Filter {
    port: u16,
    ip: IpAddr,
    peer: Option<SocketAddr>,
    family: Family,
}

impl Filter {
    pub fn new(local: SocketAddr, peer: Option<SocketAddr>, options: &Options) -> Self {
        let family = match options.family {
            libc::AF_INET => Family::Ipv4,
            _ if options.is_ipv6_only() => Family::Ipv6,
            _ => Family::Both,
        };
        Self { port: local.port(), ip: local.ip(), peer, family }
    }

    /// A socket of both families is also among those of IPv6.
    fn keys(self) -> impl Iterator<Item = Self> {
        let second = (self.family == Family::Both).then_some(Self { family: Family::Ipv6, ..self });
        [self].into_iter().chain(second)
    }
}

/// The oldest is first in each list, and none is empty.
type Sockets<T> = BTreeMap<Filter, Vec<Weak<T>>>;

pub(super) struct Receivers<T> {
    ports: RefCell<BTreeMap<u16, Sockets<T>>>,
    /// Makes the seed decide which flows go to which of the sockets that share a port.
    secret: OnceCell<u64>,
}

impl<T> Default for Receivers<T> {
    fn default() -> Self {
        Self { ports: RefCell::default(), secret: OnceCell::new() }
    }
}

impl<T: Socket> Receivers<T> {
    pub fn add(&self, filter: Filter, socket: &Weak<T>) {
        let mut ports = self.ports.borrow_mut();
        let sockets = ports.entry(filter.port).or_default();
        filter.keys().for_each(|key| sockets.entry(key).or_default().push(socket.clone()));
    }

    pub fn remove(&self, filter: Filter, socket: &Weak<T>) {
        let mut ports = self.ports.borrow_mut();
        let Some(sockets) = ports.get_mut(&filter.port) else { return };
        for key in filter.keys() {
            if let Entry::Occupied(mut list) = sockets.entry(key) {
                list.get_mut().retain(|other| !other.ptr_eq(socket));
                if list.get().is_empty() {
                    list.remove();
                }
            }
        }
        if sockets.is_empty() {
            ports.remove(&filter.port);
        }
    }

    /// Shows `choose` the lists of the sockets that match, the best first, until it gives a result.
    fn search<R>(
        &self,
        [from, to]: [SocketAddr; 2],
        mut choose: impl FnMut(&[Weak<T>]) -> Option<R>,
    ) -> Option<R> {
        let (any4, any6) = (Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into());
        let places = [(to.ip(), Some(from)), (to.ip(), None), (any4, None), (any6, None)];
        let mut places = places.into_iter().filter(|&(ip, _)| ip != any4 || to.is_ipv4());
        let [first, last] =
            if to.is_ipv4() { [Family::Ipv4, Family::Both] } else { [Family::Ipv6; 2] };
        let ports = self.ports.borrow();
        let sockets = ports.get(&to.port())?;
        // Nearly every port has one socket, which is quicker to look at than to search for.
        if let (1, Some((only, list))) = (sockets.len(), sockets.first_key_value()) {
            let fits = (first..=last).contains(&only.family)
                && places.any(|it| it == (only.ip, only.peer));
            return fits.then(|| choose(list))?;
        }
        places.find_map(|(ip, peer)| {
            let filter = |family| Filter { port: to.port(), ip, peer, family };
            sockets.range(filter(first)..=filter(last)).find_map(|(_, list)| choose(list))
        })
    }

    /// The socket for a packet from the first address to the second. It is the newest of those that
    /// match best, but under `SO_REUSEPORT` each flow has its own.
    pub fn find(&self, random: &Random, flow: [SocketAddr; 2]) -> Option<Rc<T>> {
        let shares = |it: &Rc<T>| it.options().is_on(libc::SOL_SOCKET, libc::SO_REUSEPORT);
        self.search(flow, |list| {
            let newest = list.last()?.upgrade()?;
            if list.len() == 1 || !shares(&newest) {
                return Some(newest);
            }
            let hash = flow.iter().fold(*self.secret.get_or_init(|| random.next()), mix);
            list[(hash % list.len() as u64) as usize].upgrade().filter(shares).or(Some(newest))
        })
    }

    /// The sockets for a broadcast or a multicast.
    pub fn find_all(&self, flow: [SocketAddr; 2]) -> Vec<Rc<T>> {
        let mut found = Vec::new();
        self.search(flow, |list| {
            found.extend(list.iter().filter_map(Weak::upgrade));
            None::<()>
        });
        found
    }
}

fn mix(hash: u64, address: &SocketAddr) -> u64 {
    let ip = match address.ip() {
        IpAddr::V4(ip) => ip.to_bits(),
        IpAddr::V6(ip) => ip.to_bits() as u32,
    };
    scramble(hash ^ u64::from(ip) << 16 ^ u64::from(address.port()))
}
