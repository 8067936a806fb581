//! The network, and the other descriptors that can be waited for.
//!
//! Traffic between two hosts takes time, and can be lost or held up (`links`). Traffic within one
//! host arrives during the call that sends it, as it does on Linux.

mod address;
mod counter;
mod epoll;
mod links;
mod options;
mod pipe;
mod ports;
mod receivers;
mod signals;
mod socket;
mod tcp;
mod udp;
mod unix;

use core::ffi::{c_int, c_short};
use std::collections::VecDeque;
use std::rc::Rc;

use self::ports::Ports;
use self::receivers::Receivers;
use self::tcp::TcpSocket;
use self::udp::{Groups, UdpSocket};
use self::unix::{Names, UnixSocket};
use super::{File, Machine, fail_if};
use crate::sched::sys::{Errno, Result};

pub use self::address::{
    Address, ETHERNET, ETHERNET_BROADCAST, LOOPBACK, MAX_HOSTS, address_of_host, host_at, index_at,
};
pub use self::counter::Counter;
pub use self::epoll::Epoll;
pub use self::links::{Latency, Link, Links};
pub use self::options::Options;
pub use self::pipe::pipe;
pub use self::signals::Signals;
pub use self::socket::{Control, Envelope, Paths, Received, Socket};
pub use self::tcp::End;

/// The events for which new data, and new room, are an edge.
const READABLE: c_short = libc::POLLIN | libc::POLLPRI | libc::POLLRDNORM | libc::POLLRDBAND;
const WRITABLE: c_short = libc::POLLOUT | libc::POLLWRNORM | libc::POLLWRBAND;

/// The addresses that are bound on one host.
#[derive(Default)]
pub struct Bindings {
    tcp_ports: Ports,
    udp_ports: Ports,
    listeners: Receivers<TcpSocket>,
    udp_sockets: Receivers<UdpSocket>,
    groups: Groups,
    names: Names,
}

impl Bindings {
    /// Whether the file at `path` is that of a Unix socket which has been closed.
    pub fn is_abandoned(&self, paths: &dyn Paths, path: &[u8]) -> bool {
        paths.find_socket(path).is_ok_and(|inode| !self.names.has_inode(inode))
    }
}

/// How many connections may wait for `accept`. As on Linux, it is one more than `listen` says.
fn queue_length(backlog: c_int) -> usize {
    (backlog as u32).min(4096) as usize + 1
}

fn check_kind(family: c_int, kind: c_int, protocol: c_int) -> Result<Options> {
    let usual = match (family, kind) {
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM) => libc::IPPROTO_TCP,
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM) => libc::IPPROTO_UDP,
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_DGRAM | libc::SOCK_SEQPACKET) => 0,
        (1..64, 1..=10) => return Err(Errno::NOSYS),
        (1..64, _) => return Err(Errno(libc::EINVAL)),
        _ => return Err(Errno(libc::EAFNOSUPPORT)),
    };
    if protocol != 0 && protocol != usual {
        return Err(Errno(libc::EPROTONOSUPPORT));
    }
    Ok(Options::new(family, kind, usual))
}

/// `kind` has no flags in it. `ENOSYS` means that Linux may have such a socket, but the model has
/// not.
pub fn socket(
    machine: &Rc<Machine>,
    family: c_int,
    kind: c_int,
    protocol: c_int,
) -> Result<Rc<dyn File>> {
    let options = check_kind(family, kind, protocol)?;
    Ok(match (family, kind) {
        (libc::AF_UNIX, _) => UnixSocket::new(machine, options),
        (_, libc::SOCK_DGRAM) => UdpSocket::new(machine, options),
        _ => TcpSocket::new(machine, options),
    })
}

pub fn socket_pair(
    machine: &Rc<Machine>,
    family: c_int,
    kind: c_int,
    protocol: c_int,
) -> Result<[Rc<dyn File>; 2]> {
    let options = check_kind(family, kind, protocol)?;
    fail_if(family != libc::AF_UNIX, libc::EOPNOTSUPP)?;
    Ok(UnixSocket::pair(machine, options))
}

/// Fills `into` from the front of `queue`, which has enough.
fn copy_front(queue: &VecDeque<u8>, into: &mut [u8]) {
    let (front, back) = queue.as_slices();
    let (first, second) = into.split_at_mut(front.len().min(into.len()));
    first.copy_from_slice(&front[..first.len()]);
    if !second.is_empty() {
        second.copy_from_slice(&back[..second.len()]);
    }
}

/// `events` if the condition holds, and otherwise none.
fn when(condition: bool, events: i16) -> i16 {
    if condition { events } else { 0 }
}
