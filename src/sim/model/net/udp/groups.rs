//! IPv4's multicast groups.

use core::cell::{Cell, RefCell};
use core::net::{IpAddr, Ipv4Addr};
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::sched::sys::{Errno, Result};
use crate::sim::model::net::address::{is_own, is_private};
use crate::sim::model::net::{ETHERNET, LOOPBACK, address_of_host};
use crate::sim::model::{Machine, fail_if};

/// A group's address, and the index of an interface.
pub(super) type Membership = (IpAddr, u32);

/// How many of a host's sockets have each membership.
#[derive(Default)]
pub struct Groups(RefCell<BTreeMap<Membership, usize>>);

impl Groups {
    pub(super) fn has(&self, membership: Membership) -> bool {
        self.0.borrow().get(&membership).is_some_and(|&count| count > 0)
    }

    fn count(&self, membership: Membership, change: isize) {
        let mut counts = self.0.borrow_mut();
        let count = counts.entry(membership).or_default();
        *count = count.wrapping_add_signed(change);
    }
}

/// One socket's part.
#[derive(Default)]
pub(super) struct Memberships {
    joined: RefCell<Vec<Membership>>,
    /// The address of the interface that `IP_MULTICAST_IF` has chosen.
    interface: Cell<Option<IpAddr>>,
}

/// Reads a `struct ip_mreq` or `ip_mreqn`.
fn decode(host: &Rc<Machine>, bytes: &[u8]) -> Result<Membership> {
    let [group, local, rest @ ..] = bytes.as_chunks::<4>().0 else { return Err(Errno::INVAL) };
    let local = IpAddr::from(*local);
    let interface = match rest.first().map_or(0, |&index| u32::from_ne_bytes(index)) {
        index @ (LOOPBACK | ETHERNET) => index,
        0 if is_private(local) => LOOPBACK,
        0 if is_own(host, local) => ETHERNET,
        _ => return Err(Errno(libc::ENODEV)),
    };
    Ok((IpAddr::from(*group), interface))
}

impl Memberships {
    pub fn has(&self, membership: Membership) -> bool {
        self.joined.borrow().contains(&membership)
    }

    pub fn interface(&self) -> Option<IpAddr> {
        self.interface.get()
    }

    pub fn join(&self, host: &Rc<Machine>, request: &[u8]) -> Result<()> {
        let membership = decode(host, request)?;
        fail_if(!membership.0.is_multicast(), libc::EINVAL)?;
        fail_if(self.has(membership), libc::EADDRINUSE)?;
        self.joined.borrow_mut().push(membership);
        host.bindings.groups.count(membership, 1);
        Ok(())
    }

    pub fn leave(&self, host: &Rc<Machine>, request: &[u8]) -> Result<()> {
        let membership = decode(host, request)?;
        fail_if(!self.has(membership), libc::EADDRNOTAVAIL)?;
        self.joined.borrow_mut().retain(|&other| other != membership);
        host.bindings.groups.count(membership, -1);
        Ok(())
    }

    pub fn leave_all(&self, host: &Machine) {
        self.joined.take().into_iter().for_each(|it| host.bindings.groups.count(it, -1));
    }

    /// `IP_MULTICAST_IF`, which also takes an address alone.
    pub fn send_from(&self, host: &Rc<Machine>, request: &[u8]) -> Result<()> {
        let padding = if request.len() < size_of::<libc::ip_mreq>() { 4 } else { 0 };
        let ip = match decode(host, &[&[0; 4][..padding], request].concat()) {
            Ok((_, LOOPBACK)) => Ipv4Addr::LOCALHOST,
            Ok(_) => address_of_host(host.index),
            Err(Errno(libc::ENODEV)) => return Err(Errno(libc::EADDRNOTAVAIL)),
            Err(error) => return Err(error),
        };
        self.interface.set(Some(ip.into()));
        Ok(())
    }
}
