//! Socket addresses, and which host has which.

use core::ffi::c_int;
use core::fmt::{self, Display};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use crate::sched::sys::{Errno, Result};
use crate::sim::model::Machine;

/// 127.1.0.0/16 without its first and last address.
pub const MAX_HOSTS: usize = 0xFFFE;
const FIRST_ADDRESS: u32 = 0x7F01_0001;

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

/// The host that `from` reaches at this address.
pub fn host_at(from: &Rc<Machine>, ip: IpAddr) -> Result<Rc<Machine>> {
    match ip {
        IpAddr::V4(ip) if ip.octets()[..2] == [127, 1] => {
            let index = ip.to_bits().wrapping_sub(FIRST_ADDRESS);
            from.run.machine(index).ok_or(Errno(libc::EHOSTUNREACH))
        }
        _ if ip.is_loopback() || ip.is_unspecified() => Ok(from.clone()),
        _ => Err(Errno(libc::ENETUNREACH)),
    }
}

/// Where a packet for `to` really goes, and the address that it has as its sender.
pub(super) fn route(from: &Machine, bound: IpAddr, mut to: SocketAddr) -> (SocketAddr, IpAddr) {
    let loopback: IpAddr =
        if to.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
    if to.ip().is_unspecified() {
        to.set_ip(loopback);
    }
    let source = match to.ip() {
        _ if !bound.is_unspecified() => bound,
        IpAddr::V4(ip) if ip.octets()[..2] == [127, 1] => address_of_host(from.index).into(),
        _ => loopback,
    };
    (to, source)
}

/// The address as a socket of `family` shows it.
pub fn in_family(ip: IpAddr, family: c_int) -> IpAddr {
    match ip {
        IpAddr::V4(ip) if family == libc::AF_INET6 => ip.to_ipv6_mapped().into(),
        other => other,
    }
}

impl Address {
    /// The address of a socket that is not bound.
    pub(super) fn unbound(family: c_int) -> Self {
        match family {
            libc::AF_INET => Self::Inet((Ipv4Addr::UNSPECIFIED, 0).into()),
            libc::AF_INET6 => Self::Inet((Ipv6Addr::UNSPECIFIED, 0).into()),
            _ => Self::Unix(Rc::default()),
        }
    }

    pub(super) fn is_bound(&self) -> bool {
        match self {
            Self::Inet(address) => address.port() != 0,
            Self::Unix(name) => !name.is_empty(),
            Self::Unspecified => false,
        }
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
            (Address::unbound(libc::AF_UNIX), libc::AF_UNIX, 2),
        ] {
            let (bytes, actual) = address.encode(family);
            assert_eq!(actual, length);
            assert_eq!(Address::decode(&bytes[..length], family).ok(), Some(address));
        }
    }
}
