//! What an open file of any kind can do.

use core::any::Any;
use core::cell::Cell;
use core::ffi::{c_int, c_short};

use super::net::Socket;
use super::{Signal, Subject};
use crate::sched::sys::{Errno, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Sync,
}

/// An open file description, which several descriptors may share. Dropping it is the last close.
/// No method waits: where the call would, it gives `EAGAIN`, and `signal` says when to try again.
pub trait File: Any {
    fn read(&self, into: &mut [u8]) -> Result<usize>;
    fn write(&self, from: &[u8]) -> Result<usize>;
    /// The `S_IFMT` bits of its mode.
    fn kind(&self) -> libc::mode_t;
    /// What `F_GETFL` shows.
    fn flags(&self) -> &Cell<c_int>;

    fn read_at(&self, _into: &mut [u8], _offset: u64) -> Result<usize> {
        Err(Errno(libc::ESPIPE))
    }

    fn write_at(&self, _from: &[u8], _offset: u64) -> Result<usize> {
        Err(Errno(libc::ESPIPE))
    }

    fn sync(&self) -> Result<()> {
        Err(Errno(libc::EINVAL))
    }

    /// How much time the caller must let pass before it reads, writes or syncs.
    fn latency(&self, _access: Access) -> u64 {
        0
    }

    /// Its path or its peer, for events.
    fn subject(&self) -> Subject {
        Subject::Nothing
    }

    /// Called for every descriptor that is closed, and not only for the last.
    fn closed(&self) {}

    /// The events that `poll` reports if it is asked for all.
    fn ready(&self) -> c_short {
        libc::POLLIN | libc::POLLOUT
    }

    /// `None` if the file is always ready.
    fn signal(&self) -> Option<&Signal> {
        None
    }

    /// What `FIONREAD` shows.
    fn unread(&self) -> Result<usize> {
        Err(Errno(libc::ENOTTY))
    }

    /// `F_GETPIPE_SZ`, or with a size `F_SETPIPE_SZ`.
    fn pipe_size(&self, _wanted: Option<usize>) -> Result<usize> {
        Err(Errno::BADF)
    }

    fn socket(&self) -> Option<&dyn Socket> {
        None
    }

    /// Whether it stands for a real descriptor, whose bytes are no part of the run.
    fn is_real(&self) -> bool {
        false
    }
}

impl dyn File {
    /// `ready`, with `POLLRDNORM` and `POLLWRNORM`. Linux leaves those out for the files that have
    /// no type, such as those of `eventfd`.
    pub fn events(&self) -> c_short {
        let ready = self.ready();
        let synonym = |event, other| if ready & event != 0 && self.kind() != 0 { other } else { 0 };
        ready | synonym(libc::POLLIN, libc::POLLRDNORM) | synonym(libc::POLLOUT, libc::POLLWRNORM)
    }

    pub fn is_nonblocking(&self) -> bool {
        self.flags().get() & libc::O_NONBLOCK != 0
    }

    pub fn set_nonblocking(&self, is_on: bool) {
        let others = self.flags().get() & !libc::O_NONBLOCK;
        self.flags().set(if is_on { others | libc::O_NONBLOCK } else { others });
    }

    pub fn as_socket(&self) -> Result<&dyn Socket> {
        self.socket().ok_or(Errno(libc::ENOTSOCK))
    }
}
