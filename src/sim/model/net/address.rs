//! Socket addresses, and which host has which.

use core::ffi::c_int;
use core::fmt::{self, Display};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use super::Options;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{Machine, Subject, fail_if};

/// 127.1.0.0/16 without its first and last address.
pub const MAX_HOSTS: usize = 0xFFFE;
const FIRST_ADDRESS: u32 = 0x7F01_0001;
pub const ETHERNET_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 1, 255, 255);
const LOOPBACK_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);
/// The indexes of a host's two interfaces.
pub const LOOPBACK: u32 = 1;
pub const ETHERNET: u32 = 2;

#[derive(Clone, PartialEq, Eq, Debug)]
pub enum Address {
    /// An IPv4 address is always stored as one, also if it came mapped into IPv6.
    Inet(SocketAddr),
    /// A path, or a zero and then an abstract name. Empty for a socket that has no name.
    Unix(Rc<[u8]>),
    /// `AF_UNSPEC`, which disconnects a datagram socket.
    Unspecified,
}

pub fn address_of_host(index: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(FIRST_ADDRESS + index)
}

/// The index that the host with this address has, or would have.
pub fn index_at(ip: Ipv4Addr) -> Option<u32> {
    (ip.octets()[..2] == [127, 1]).then(|| ip.to_bits().wrapping_sub(FIRST_ADDRESS))
}

/// The host that `from` reaches at this address.
pub fn host_at(from: &Rc<Machine>, ip: IpAddr) -> Result<Rc<Machine>> {
    match ip {
        IpAddr::V4(ip) if ip.octets()[..2] == [127, 1] => {
            index_at(ip).and_then(|index| from.run.machine(index)).ok_or(Errno(libc::EHOSTUNREACH))
        }
        _ if ip.is_loopback() || ip.is_unspecified() => Ok(from.clone()),
        _ => Err(Errno(libc::ENETUNREACH)),
    }
}

/// Whether it is the address of every host, or of every socket on the loopback interface.
pub(super) fn is_broadcast(ip: IpAddr) -> bool {
    [Ipv4Addr::BROADCAST, ETHERNET_BROADCAST, LOOPBACK_BROADCAST].map(IpAddr::V4).contains(&ip)
}

pub(super) fn is_group(ip: IpAddr) -> bool {
    is_broadcast(ip) || (ip.is_ipv4() && ip.is_multicast())
}

pub(super) fn is_own(host: &Rc<Machine>, ip: IpAddr) -> bool {
    host_at(host, ip).is_ok_and(|it| it.index == host.index)
}

/// Whether it belongs to the loopback interface, and so means nothing to another host.
pub(super) fn is_private(ip: IpAddr) -> bool {
    ip.is_loopback() && !matches!(ip, IpAddr::V4(ip) if ip.octets()[1] == 1)
}

/// Where a packet for `to` really goes, and the address that it has as its sender.
pub(super) fn route(
    from: &Rc<Machine>,
    options: &Options,
    bound: IpAddr,
    mut to: SocketAddr,
) -> Result<(SocketAddr, IpAddr)> {
    let is_free = bound.is_unspecified() || is_group(bound);
    let is_dual = bound.is_ipv6() && is_free && !options.is_ipv6_only();
    fail_if(bound.is_ipv4() != to.is_ipv4() && !is_dual, libc::ENETUNREACH)?;
    let loopback: IpAddr =
        if to.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
    if to.ip().is_unspecified() {
        to.set_ip(if is_free { loopback } else { bound });
    }
    if !is_group(to.ip()) {
        let leaves_the_host = host_at(from, to.ip())?.index != from.index;
        fail_if(leaves_the_host && is_private(bound), libc::EINVAL)?;
    }
    let source = match to.ip() {
        _ if !is_free => bound,
        ip if is_private(ip) => loopback,
        _ => address_of_host(from.index).into(),
    };
    Ok((to, source))
}

/// What a socket of `family` is bound to when it takes packets for any address.
pub(super) fn wildcard(family: c_int) -> IpAddr {
    if family == libc::AF_INET {
        Ipv4Addr::UNSPECIFIED.into()
    } else {
        Ipv6Addr::UNSPECIFIED.into()
    }
}

/// The address as a socket of `family` shows it.
pub fn in_family(ip: IpAddr, family: c_int) -> IpAddr {
    match ip {
        IpAddr::V4(ip) if family == libc::AF_INET6 => ip.to_ipv6_mapped().into(),
        other => other,
    }
}

impl Address {
    /// As an event names the peer of a transfer, unless it has no name.
    #[inline]
    pub fn as_peer(&self) -> Option<Subject> {
        match self {
            Self::Inet(address) => Some(Subject::peer(*address)),
            Self::Unix(name) if !name.is_empty() => Some(Subject::Text(name.clone())),
            _ => None,
        }
    }

    /// The same, for any address.
    pub fn subject(&self) -> Subject {
        match self {
            Self::Inet(SocketAddr::V4(address)) => Subject::peer((*address).into()),
            other => Subject::text(other.to_string().as_bytes()),
        }
    }

    pub(super) fn inet(&self) -> Result<SocketAddr> {
        if let Self::Inet(address) = self { Ok(*address) } else { Err(Errno(libc::EAFNOSUPPORT)) }
    }

    /// Reads the bytes of a `sockaddr` that was given to a socket of `family`.
    pub fn decode(bytes: &[u8], family: c_int) -> Result<Self> {
        let invalid = Errno(libc::EINVAL);
        let (given, rest) = bytes.split_first_chunk().ok_or(invalid)?;
        let inet = |ip: IpAddr| {
            Self::Inet((ip.to_canonical(), u16::from_be_bytes([rest[0], rest[1]])).into())
        };
        match (c_int::from(u16::from_ne_bytes(*given)), family, bytes.len()) {
            (libc::AF_UNSPEC, ..) => Ok(Self::Unspecified),
            (libc::AF_INET, libc::AF_INET, 16..) => {
                Ok(inet(IpAddr::from(*rest[2..].first_chunk::<4>().ok_or(invalid)?)))
            }
            (libc::AF_INET6, libc::AF_INET6, 24..) => {
                Ok(inet(IpAddr::from(*rest[6..].first_chunk::<16>().ok_or(invalid)?)))
            }
            (libc::AF_UNIX, libc::AF_UNIX, ..=110) => {
                let end = rest.iter().position(|&byte| byte == 0).filter(|&end| end > 0);
                Ok(Self::Unix(rest[..end.unwrap_or(rest.len())].into()))
            }
            (_, libc::AF_INET, 16..) | (_, libc::AF_INET6, 24..) => Err(Errno(libc::EAFNOSUPPORT)),
            _ => Err(invalid),
        }
    }

    /// `decode`, for an address to send to. A UDP socket of IPv6 also takes one of IPv4 as it is.
    pub fn decode_peer(bytes: &[u8], options: &Options) -> Result<Self> {
        let is_dual =
            options.family == libc::AF_INET6 && !options.is_tcp() && !options.is_ipv6_only();
        let is_ipv4 = bytes.starts_with(&(libc::AF_INET as u16).to_ne_bytes());
        Self::decode(bytes, if is_dual && is_ipv4 { libc::AF_INET } else { options.family })
    }

    /// The bytes of the `sockaddr` that a socket of `family` reports, and how many of them count.
    pub fn encode(&self, family: c_int) -> ([u8; size_of::<libc::sockaddr_storage>()], usize) {
        let mut bytes = [0; _];
        let mut put = |at: usize, part: &[u8]| bytes[at..][..part.len()].copy_from_slice(part);
        put(0, &(family as u16).to_ne_bytes());
        let length = match self {
            Self::Inet(address) => {
                put(2, &address.port().to_be_bytes());
                match in_family(address.ip(), family) {
                    IpAddr::V4(ip) => (put(4, &ip.octets()), size_of::<libc::sockaddr_in>()).1,
                    IpAddr::V6(ip) => (put(8, &ip.octets()), size_of::<libc::sockaddr_in6>()).1,
                }
            }
            Self::Unix(name) => {
                put(2, name);
                let is_path = name.first().is_some_and(|&byte| byte != 0);
                2 + name.len() + usize::from(is_path)
            }
            Self::Unspecified => 0,
        };
        (bytes, length)
    }
}

impl Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Inet(address) => address.fmt(out),
            Self::Unix(name) => match &**name {
                [0, name @ ..] => write!(out, "unix:@{}", name.escape_ascii()),
                path => write!(out, "unix:{}", path.escape_ascii()),
            },
            Self::Unspecified => out.write_str("no address"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_survives_encoding() {
        let inet = |text: &str| Address::Inet(text.parse().unwrap());
        for (address, family, length) in [
            (inet("127.1.0.2:80"), libc::AF_INET, 16),
            (inet("127.1.0.2:80"), libc::AF_INET6, 28),
            (inet("[::1]:65535"), libc::AF_INET6, 28),
            (Address::Unix(b"/tmp/s"[..].into()), libc::AF_UNIX, 9),
            (Address::Unix(b"\0a\0b"[..].into()), libc::AF_UNIX, 6),
            (Address::Unix(Rc::default()), libc::AF_UNIX, 2),
        ] {
            let (bytes, actual) = address.encode(family);
            assert_eq!(actual, length);
            assert_eq!(Address::decode(&bytes[..length], family).ok(), Some(address));
        }
    }
}
