//! Host names. No resolver is asked and no file is read: the names are `localhost` and the hosts'.

use core::ffi::c_int;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use libc::{AF_INET, AF_INET6};

use crate::sim::kernel::Process;
use crate::sim::model::net::{Address, address_of_host, host_at};

/// Stands in for /etc/services.
const SERVICES: [(&[u8], u16); 9] = [
    (b"ftp", 21),
    (b"ssh", 22),
    (b"smtp", 25),
    (b"domain", 53),
    (b"http", 80),
    (b"ntp", 123),
    (b"https", 443),
    (b"postgresql", 5432),
    (b"redis", 6379),
];

/// The port of a service, which may be a number.
pub fn port_of(service: &[u8]) -> Option<u16> {
    let known = SERVICES.iter().find(|(name, _)| *name == service).map(|&(_, port)| port);
    known.or_else(|| str::from_utf8(service).ok()?.parse().ok())
}

impl Process {
    /// The address that has this name, or that it spells. Only `localhost` has one for IPv6.
    pub fn resolve(&self, name: &[u8], family: c_int) -> Option<IpAddr> {
        match name {
            b"localhost" if family == AF_INET6 => Some(Ipv6Addr::LOCALHOST.into()),
            b"localhost" => Some(Ipv4Addr::LOCALHOST.into()),
            _ => match self.host.world.index_of(name) {
                Some(index) => Some(address_of_host(index).into()),
                None => str::from_utf8(name).ok()?.parse().ok(),
            },
        }
    }

    /// The name of the host at the `sockaddr`.
    pub fn name_at(&self, address: &[u8]) -> Option<Vec<u8>> {
        let decode = |family| Address::decode(address, family).ok();
        let Address::Inet(address) = decode(AF_INET).or_else(|| decode(AF_INET6))? else {
            return None;
        };
        self.name_of_host(address.ip())
    }

    pub fn name_of_host(&self, ip: IpAddr) -> Option<Vec<u8>> {
        let host = host_at(&self.host.machine, ip).ok()?;
        Some(if ip == address_of_host(host.index) {
            host.name.as_bytes().into()
        } else {
            b"localhost".into()
        })
    }
}
