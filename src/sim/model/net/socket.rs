//! What every kind of socket can do.

use core::cell::Cell;
use core::ffi::{c_int, c_short};
use core::net::IpAddr;
use std::rc::Rc;

use libc::{POLLHUP, POLLIN, POLLRDHUP};

use super::{Address, Options, when};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::File;

/// The file system as a caller sees it, for the paths of Unix sockets. Both give an inode number.
pub trait Paths {
    fn make_socket(&self, path: &[u8]) -> Result<u64>;
    fn find_socket(&self, path: &[u8]) -> Result<u64>;
}

/// What `sendmsg` says beside the bytes.
#[derive(Default)]
pub struct Envelope<'a> {
    pub to: Option<(Address, &'a dyn Paths)>,
    /// `MSG_MORE`.
    pub has_more: bool,
    /// From `IP_PKTINFO` or `IPV6_PKTINFO`.
    pub source: Option<IpAddr>,
    /// From `SCM_RIGHTS`.
    pub files: Vec<Rc<dyn File>>,
}

/// A control message for `recvmsg`.
pub enum Control {
    /// Its level, its type and its bytes.
    Data(c_int, c_int, Vec<u8>),
    Files(Vec<Rc<dyn File>>),
}

pub struct Received {
    /// How many bytes were copied.
    pub count: usize,
    /// How long the datagram was. For a stream it is `count`.
    pub length: usize,
    pub from: Option<Address>,
    /// Whether there was no datagram, and `shutdown` has said not to wait for one.
    pub is_shut: bool,
    pub control: Vec<Control>,
}

impl Received {
    pub fn bytes(count: usize) -> Self {
        Self { count, length: count, from: None, is_shut: false, control: Vec::new() }
    }

    /// Copies as much of a datagram as fits.
    pub(super) fn datagram(bytes: &[u8], into: &mut [u8]) -> Self {
        let count = bytes.len().min(into.len());
        into[..count].copy_from_slice(&bytes[..count]);
        Self { length: bytes.len(), ..Self::bytes(count) }
    }
}

/// The directions in which a socket has been shut down.
#[derive(Default)]
pub(super) struct Shut {
    pub reading: Cell<bool>,
    pub writing: Cell<bool>,
}

impl Shut {
    pub fn add(&self, reading: bool, writing: bool) {
        self.reading.update(|it| it | reading);
        self.writing.update(|it| it | writing);
    }

    pub fn events(&self) -> c_short {
        when(self.reading.get(), POLLIN | POLLRDHUP)
            | when(self.reading.get() && self.writing.get(), POLLHUP)
    }

    /// What a read gives that finds no datagram.
    pub fn no_datagram(&self) -> Result<Received> {
        let nothing = Received { is_shut: true, ..Received::bytes(0) };
        if self.reading.get() { Ok(nothing) } else { Err(Errno::AGAIN) }
    }
}

/// The calls that only sockets have. Like those of `File`, none of them waits.
pub trait Socket {
    fn options(&self) -> &Options;
    fn bind(&self, address: &Address, paths: &dyn Paths) -> Result<()>;
    /// TCP gives `EINPROGRESS`, then `EALREADY`, then its result. A full Unix listener gives
    /// `EAGAIN`.
    fn connect(&self, address: &Address, paths: &dyn Paths) -> Result<()>;
    fn send(&self, bytes: &[u8], envelope: &Envelope) -> Result<usize>;
    fn receive(&self, into: &mut [u8], peek: bool) -> Result<Received>;
    fn shutdown(&self, reading: bool, writing: bool) -> Result<()>;
    fn local_address(&self) -> Address;
    fn peer_address(&self) -> Result<Address>;
    /// What `SO_ERROR` shows, and clears.
    fn take_error(&self) -> Option<Errno>;
    /// Sets the option, and gives it its effect.
    fn set_option(&self, level: c_int, name: c_int, bytes: &[u8]) -> Result<()>;

    fn option(&self, level: c_int, name: c_int) -> Result<Vec<u8>> {
        self.options().get(level, name)
    }

    fn listen(&self, _backlog: c_int) -> Result<()> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn accept(&self) -> Result<(Rc<dyn File>, Address)> {
        Err(Errno(libc::EOPNOTSUPP))
    }

    fn is_listening(&self) -> bool {
        false
    }

    /// What `SIOCOUTQ` shows.
    fn undelivered(&self) -> Result<usize> {
        Ok(0)
    }

    /// Does what the last close does, if it has not yet. True while `SO_LINGER` has reason to wait.
    fn linger(&self) -> bool {
        false
    }
}

/// The methods of `File` that are the same for every socket, which has a field `flags`.
macro_rules! file_methods {
    () => {
        fn read(&self, into: &mut [u8]) -> Result<usize> {
            if into.is_empty() { Ok(0) } else { Ok(self.receive(into, false)?.count) }
        }

        fn write(&self, from: &[u8]) -> Result<usize> {
            self.send(from, &Envelope::default())
        }

        fn kind(&self) -> libc::mode_t {
            libc::S_IFSOCK
        }

        fn flags(&self) -> &Cell<c_int> {
            &self.flags
        }

        fn socket(&self) -> Option<&dyn Socket> {
            Some(self)
        }
    };
}
pub(super) use file_methods;
