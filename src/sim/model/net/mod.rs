//! The network, and the other descriptors that can be waited for.
//!
//! Traffic between two hosts takes time, and can be lost or held up (`links`). Traffic within one
//! host arrives during the call that sends it, as it does on Linux.

mod address;
mod connection;
mod counter;
mod datagram;
mod epoll;
mod links;
mod options;
mod pipe;
mod ports;
mod records;
mod signals;
mod stream;

use core::ffi::c_int;
use std::collections::VecDeque;
use std::rc::Rc;

use self::datagram::DatagramSocket;
use self::ports::Ports;
use self::stream::StreamSocket;
use super::{File, Machine};
use crate::sched::sys::{Errno, Result};

pub use self::address::{Address, MAX_HOSTS, address_of_host, host_at};
pub use self::connection::End;
pub use self::counter::Counter;
pub use self::epoll::Epoll;
pub use self::links::{Latency, Link, Links};
pub use self::options::Options;
pub use self::pipe::pipe;
pub use self::signals::Signals;

/// The addresses that are bound on one host.
#[derive(Default)]
pub struct Bindings {
    streams: Ports<StreamSocket>,
    datagrams: Ports<DatagramSocket>,
}

impl Bindings {
    /// Whether the file at `path` is that of a Unix socket which has been closed.
    pub fn is_abandoned(&self, paths: &dyn Paths, path: &[u8]) -> bool {
        let (name, refused) = (path.into(), Some(Errno(libc::ECONNREFUSED)));
        paths.find_socket(path).is_ok()
            && self.streams.find_unix(paths, &name).err() == refused
            && self.datagrams.find_unix(paths, &name).err() == refused
    }
}

/// The file system as a caller sees it, for the paths of Unix sockets. Both give an inode number.
pub trait Paths {
    fn make_socket(&self, path: &[u8]) -> Result<u64>;
    fn find_socket(&self, path: &[u8]) -> Result<u64>;
}

pub struct Received {
    /// How many bytes were copied.
    pub count: usize,
    /// How long the datagram was. For a stream it is `count`.
    pub length: usize,
    pub from: Option<Address>,
    /// Whether there was no datagram, and `shutdown` has said not to wait for one.
    pub is_shut: bool,
}

impl Received {
    pub fn bytes(count: usize) -> Self {
        Self { count, length: count, from: None, is_shut: false }
    }
}

/// The calls that only sockets have. Like those of `File`, none of them waits.
pub trait Socket {
    fn options(&self) -> &Options;
    fn bind(&self, address: &Address, paths: Option<&dyn Paths>) -> Result<()>;
    /// TCP gives `EINPROGRESS`, then `EALREADY`, then its result. A full Unix listener gives
    /// `EAGAIN`.
    fn connect(&self, address: &Address, paths: &dyn Paths) -> Result<()>;
    fn send(&self, bytes: &[u8], to: Option<(&Address, &dyn Paths)>) -> Result<usize>;
    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received>;
    fn shutdown(&self, reading: bool, writing: bool) -> Result<()>;
    fn local_address(&self) -> Address;
    fn peer_address(&self) -> Result<Address>;
    /// What `SO_ERROR` shows, and clears.
    fn take_error(&self) -> Option<Errno>;

    fn listen(&self, _backlog: c_int) -> Result<()> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn accept(&self) -> Result<(Rc<dyn File>, Address)> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn is_listening(&self) -> bool {
        false
    }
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
    Ok(match kind {
        libc::SOCK_DGRAM => DatagramSocket::new(machine, options),
        _ => StreamSocket::new(machine, options),
    })
}

pub fn socket_pair(
    machine: &Rc<Machine>,
    family: c_int,
    kind: c_int,
    protocol: c_int,
) -> Result<[Rc<dyn File>; 2]> {
    let options = check_kind(family, kind, protocol)?;
    match (family, kind) {
        (libc::AF_UNIX, libc::SOCK_DGRAM) => Ok(DatagramSocket::pair(machine, options)),
        (libc::AF_UNIX, _) => Ok(StreamSocket::pair(machine, options)),
        _ => Err(Errno(libc::EOPNOTSUPP)),
    }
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
