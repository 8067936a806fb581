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

pub use self::address::{Address, MAX_HOSTS, address_of_host, host_at};
pub use self::connection::End;
pub use self::counter::Counter;
use self::datagram::DatagramSocket;
pub use self::epoll::Epoll;
pub use self::links::{Latency, Link, Links};
pub use self::options::Options;
pub use self::pipe::pipe;
use self::ports::Ports;
pub use self::signals::Signals;
use self::stream::StreamSocket;
use super::{Errno, File, Process, Result};

/// The addresses that are bound on one host.
#[derive(Default)]
pub struct Bindings {
    streams: Ports<StreamSocket>,
    datagrams: Ports<DatagramSocket>,
}

impl Bindings {
    /// Whether the file at `path` is that of a Unix socket which has been closed.
    pub fn is_abandoned(&self, process: &'static Process, path: &[u8]) -> bool {
        let (name, refused) = (path.into(), Some(Errno(libc::ECONNREFUSED)));
        super::files::find_socket(process, path).is_ok()
            && self.streams.find_unix(process, &name).err() == refused
            && self.datagrams.find_unix(process, &name).err() == refused
    }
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
    fn bind(&self, address: &Address) -> Result<()>;
    /// TCP gives `EINPROGRESS`, then `EALREADY`, then its result. A full Unix listener gives
    /// `EAGAIN`.
    fn connect(&self, address: &Address) -> Result<()>;
    fn send(&self, bytes: &[u8], to: Option<&Address>) -> Result<usize>;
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

fn check_kind(process: &Process, family: c_int, kind: c_int, protocol: c_int) -> Result<Options> {
    let usual = match (family, kind) {
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM) => libc::IPPROTO_TCP,
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM) => libc::IPPROTO_UDP,
        (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_DGRAM | libc::SOCK_SEQPACKET) => 0,
        (1..64, 1..=10) => return Err(process.refuse("a socket of this family and type")),
        (1..64, _) => return Err(Errno(libc::EINVAL)),
        _ => return Err(Errno(libc::EAFNOSUPPORT)),
    };
    if protocol != 0 && protocol != usual {
        return Err(Errno(libc::EPROTONOSUPPORT));
    }
    Ok(Options::new(family, kind, usual))
}

/// `kind` has no flags in it.
pub fn socket(
    process: &'static Process,
    family: c_int,
    kind: c_int,
    protocol: c_int,
) -> Result<Rc<dyn File>> {
    let options = check_kind(process, family, kind, protocol)?;
    Ok(match kind {
        libc::SOCK_DGRAM => DatagramSocket::new(process, options),
        _ => StreamSocket::new(process, options),
    })
}

pub fn socket_pair(
    process: &'static Process,
    family: c_int,
    kind: c_int,
    protocol: c_int,
) -> Result<[Rc<dyn File>; 2]> {
    let options = check_kind(process, family, kind, protocol)?;
    match (family, kind) {
        (libc::AF_UNIX, libc::SOCK_DGRAM) => Ok(DatagramSocket::pair(process, options)),
        (libc::AF_UNIX, _) => Ok(StreamSocket::pair(process, options)),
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
