//! Which socket of a host is bound to which address.

use core::cell::{Cell, RefCell};
use core::net::{IpAddr, SocketAddr};
use core::ops::RangeInclusive;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::{Address, Options, Paths, Socket, host_at};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{Machine, Random};

const EPHEMERAL: RangeInclusive<u16> = 32768..=60999;
const IN_USE: Errno = Errno(libc::EADDRINUSE);

/// The part of an address under which a socket is filed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Port(u16),
    /// A Unix socket's node in the file system, which may be renamed or removed meanwhile.
    Inode(u64),
    Abstract(Rc<[u8]>),
}

pub(super) struct Ports<T> {
    sockets: RefCell<BTreeMap<Key, Vec<Weak<T>>>>,
    /// The ephemeral port that was given out last, or 0.
    last_port: Cell<u16>,
}

impl<T> Default for Ports<T> {
    fn default() -> Self {
        Self { sockets: RefCell::default(), last_port: Cell::new(0) }
    }
}

/// Whether a socket that is bound to `bound` gets what is sent to `ip`.
fn covers(bound: IpAddr, options: &Options, ip: IpAddr) -> bool {
    match bound {
        _ if !bound.is_unspecified() => bound == ip,
        IpAddr::V4(_) => ip.is_ipv4(),
        IpAddr::V6(_) => ip.is_ipv6() || !options.is_on(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY),
    }
}

fn ip_of(socket: &impl Socket) -> Option<IpAddr> {
    match socket.local_address() {
        Address::Inet(address) => Some(address.ip()),
        _ => None,
    }
}

/// Whether `old` keeps a socket with these options from binding to `ip` and the same port.
fn conflicts(old: &impl Socket, options: &Options, ip: IpAddr) -> bool {
    let both = |name| [old.options(), options].iter().all(|it| it.is_on(libc::SOL_SOCKET, name));
    let may_share = both(libc::SO_REUSEPORT) || (both(libc::SO_REUSEADDR) && !old.is_listening());
    let overlaps = |bound| covers(bound, old.options(), ip) || covers(ip, options, bound);
    !may_share && ip_of(old).is_some_and(overlaps)
}

impl<T: Socket> Ports<T> {
    fn at(&self, key: &Key) -> Vec<Rc<T>> {
        self.sockets.borrow().get(key).into_iter().flatten().filter_map(Weak::upgrade).collect()
    }

    fn free_port(&self, random: &Random) -> Result<u16> {
        let (first, last) = EPHEMERAL.into_inner();
        if self.last_port.get() == 0 {
            self.last_port.set(random.between(first.into(), last.into()) as u16);
        }
        let sockets = self.sockets.borrow();
        let mut ports = (self.last_port.get() + 1..=last).chain(first..=self.last_port.get());
        let port = ports.find(|&port| !sockets.contains_key(&Key::Port(port))).ok_or(IN_USE)?;
        self.last_port.set(port);
        Ok(port)
    }

    fn claim_port(&self, machine: &Rc<Machine>, new: &Options, at: SocketAddr) -> Result<u16> {
        if !host_at(machine, at.ip()).is_ok_and(|host| host.index == machine.index) {
            return Err(Errno(libc::EADDRNOTAVAIL));
        }
        if at.port() == 0 {
            return self.free_port(&machine.run.random);
        }
        let others = self.at(&Key::Port(at.port()));
        let is_taken = others.iter().any(|old| conflicts(&**old, new, at.ip()));
        if is_taken { Err(IN_USE) } else { Ok(at.port()) }
    }

    /// Files the socket, and returns its key and its address, with any port filled in. `paths` is
    /// needed only for an address that has one.
    pub fn bind(
        &self,
        machine: &Rc<Machine>,
        (socket, options): (&Weak<T>, &Options),
        address: &Address,
        paths: Option<&dyn Paths>,
    ) -> Result<(Key, Address)> {
        let (key, address) = match address {
            Address::Inet(at) => {
                let port = self.claim_port(machine, options, *at)?;
                (Key::Port(port), Address::Inet((at.ip(), port).into()))
            }
            Address::Unix(name) => match name.first() {
                Some(0) if !self.at(&Key::Abstract(name.clone())).is_empty() => return Err(IN_USE),
                Some(0) => (Key::Abstract(name.clone()), address.clone()),
                Some(_) => {
                    (Key::Inode(paths.ok_or(Errno::INVAL)?.make_socket(name)?), address.clone())
                }
                None => {
                    let name = format!("\0{:05x}", machine.run.random.below(1 << 20));
                    let address = Address::Unix(name.as_bytes().into());
                    return self.bind(machine, (socket, options), &address, None);
                }
            },
            Address::Unspecified => return Err(Errno(libc::EAFNOSUPPORT)),
        };
        self.sockets.borrow_mut().entry(key.clone()).or_default().push(socket.clone());
        Ok((key, address))
    }

    /// `SO_REUSEADDR` lets two sockets bind to one address, but not both listen there.
    pub fn check_sole_listener(&self, key: &Key, new: &T) -> Result<()> {
        let Some(ip) = ip_of(new) else { return Ok(()) };
        let is_rival = |old: &Rc<T>| old.is_listening() && conflicts(&**old, new.options(), ip);
        if self.at(key).iter().any(is_rival) { Err(IN_USE) } else { Ok(()) }
    }

    /// Forgets the sockets under this key that are being dropped.
    pub fn release(&self, key: &Key) {
        let mut sockets = self.sockets.borrow_mut();
        if let Some(list) = sockets.get_mut(key) {
            list.retain(|socket| socket.strong_count() > 0);
            if list.is_empty() {
                sockets.remove(key);
            }
        }
    }

    /// The socket that gets a packet for `to`: one that is bound to just that address if there is
    /// any, and among those that share the port, one by chance.
    pub fn find(
        &self,
        random: &Random,
        to: SocketAddr,
        takes: impl Fn(&T) -> bool,
    ) -> Option<Rc<T>> {
        let mut found = self.at(&Key::Port(to.port()));
        found.retain(|it| {
            takes(it) && ip_of(&**it).is_some_and(|ip| covers(ip, it.options(), to.ip()))
        });
        let is_exact = |socket: &Rc<T>| ip_of(&**socket) == Some(to.ip());
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        (!found.is_empty()).then(|| found.swap_remove(random.index(found.len())))
    }

    pub fn find_unix(&self, paths: &dyn Paths, name: &Rc<[u8]>) -> Result<Rc<T>> {
        let key = match name.first() {
            Some(0) => Key::Abstract(name.clone()),
            Some(_) => Key::Inode(paths.find_socket(name)?),
            None => return Err(Errno(libc::EINVAL)),
        };
        self.at(&key).pop().ok_or(Errno(libc::ECONNREFUSED))
    }
}
