//! Making sockets, and connecting them. An address is the bytes of a `sockaddr`.

use core::ffi::c_int;
use std::rc::Rc;

use libc::{SOCK_CLOEXEC, SOCK_NONBLOCK, SOL_SOCKET};

use super::blocking::Blocking;
use crate::hook::interrupted::RESET;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, as_number};
use crate::sim::model::net::{self, Address, Socket};
use crate::sim::model::{Access, File, fail_if};

const FLAGS: c_int = SOCK_NONBLOCK | SOCK_CLOEXEC;

impl Process {
    pub fn socket(&self, family: c_int, kind: c_int, protocol: c_int) -> Result<c_int> {
        let socket = net::socket(&self.host.machine, family, kind & !FLAGS, protocol);
        self.install(socket.map_err(|error| self.explain(error))?, kind)
    }

    pub fn socketpair(&self, family: c_int, kind: c_int, protocol: c_int) -> Result<[c_int; 2]> {
        let pair = net::socket_pair(&self.host.machine, family, kind & !FLAGS, protocol);
        self.install_pair(pair.map_err(|error| self.explain(error))?, kind)
    }

    fn explain(&self, error: Errno) -> Errno {
        if error == Errno::NOSYS { self.refuse("a socket of this family and type") } else { error }
    }

    pub fn listen(&self, fd: c_int, backlog: c_int) -> Result<()> {
        self.with_socket(fd, |socket| socket.listen(backlog))
    }

    pub fn setsockopt(&self, fd: c_int, level: c_int, name: c_int, value: &[u8]) -> Result<()> {
        self.with_socket(fd, |socket| socket.set_option(level, name, value))
    }

    pub fn getsockopt(&self, fd: c_int, level: c_int, name: c_int) -> Result<Vec<u8>> {
        self.with_socket(fd, |socket| {
            let number: c_int = match (level, name) {
                (SOL_SOCKET, libc::SO_ERROR) => {
                    let error = socket.take_error().or_else(|| self.is_marked(fd).then_some(RESET));
                    error.map_or(0, |error| error.0)
                }
                (SOL_SOCKET, libc::SO_ACCEPTCONN) => socket.is_listening().into(),
                (SOL_SOCKET, libc::SO_PEERCRED) => {
                    let has_peer = socket.is_listening() || socket.peer_address().is_ok();
                    let is_known = has_peer && socket.options().family == libc::AF_UNIX;
                    let nobody = || [0, -1, -1].map(c_int::to_ne_bytes).concat();
                    return Ok(if is_known { self.credentials() } else { nobody() });
                }
                _ => return socket.option(level, name),
            };
            Ok(number.to_ne_bytes().into())
        })
    }

    pub fn accept4(&self, fd: c_int, flags: c_int, tell: impl Fn(&[u8])) -> Result<c_int> {
        fail_if(flags & !FLAGS != 0, libc::EINVAL)?;
        let call = Blocking::begin(self, "accept", fd, Access::Read)?;
        call.retry(|file| match self.try_accept(file, flags, &tell) {
            // `shutdown` of a Unix listener ends only those calls that would wait.
            Err(Errno::INVAL) if !call.may_wait && file.1.as_socket()?.is_listening() => {
                Err(Errno::AGAIN)
            }
            result => result,
        })
    }

    pub fn connect(&self, fd: c_int, to: &[u8]) -> Result<()> {
        // What the first try said, which is also the result if the time is up before there is
        // another.
        let mut pending = None;
        let call = Blocking::begin(self, "connect", fd, Access::Write)?;
        let result = call.retry(|file| match self.try_connect(file, to) {
            Err(error @ Errno(libc::EINPROGRESS | libc::EALREADY)) => {
                pending.get_or_insert(error);
                // Within one host the answer is there already.
                let is_answered = call.may_wait && file.1.ready() & libc::POLLOUT != 0;
                if is_answered { self.try_connect(file, to) } else { Err(Errno::AGAIN) }
            }
            result => result,
        });
        result.map_err(|error| pending.filter(|_| error == Errno::AGAIN).unwrap_or(error))
    }

    pub(super) fn with_socket<T>(
        &self,
        fd: c_int,
        action: impl FnOnce(&dyn Socket) -> Result<T>,
    ) -> Result<T> {
        let file: Rc<dyn File> = self.descriptors.get(fd)?;
        action(file.as_socket()?)
    }

    pub fn bind(&self, fd: c_int, address: &[u8]) -> Result<()> {
        self.with_socket(fd, |socket| {
            let address = Address::decode(address, socket.options().family)?;
            let result = socket.bind(&address, self);
            let shown = if result.is_ok() { socket.local_address() } else { address };
            let numbers = [fd.into(), as_number(&result, |()| 0), 0];
            self.host.note_about("bind({}, {s}) = {r}", shown.subject(), numbers);
            result
        })
    }

    pub fn shutdown(&self, fd: c_int, how: c_int) -> Result<()> {
        self.with_socket(fd, |socket| {
            fail_if(!(libc::SHUT_RD..=libc::SHUT_RDWR).contains(&how), libc::EINVAL)?;
            self.note_on("shutdown({f}, {})", fd, [how.into(), 0]);
            socket.shutdown(how != libc::SHUT_WR, how != libc::SHUT_RD)
        })
    }

    /// Passes the bytes of the socket's own address, or its peer's, to `take`.
    pub fn address_of<T>(
        &self,
        fd: c_int,
        is_peer: bool,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.with_socket(fd, |socket| {
            let address = if is_peer { socket.peer_address()? } else { socket.local_address() };
            let (bytes, length) = address.encode(socket.options().family);
            Ok(take(&bytes[..length]))
        })
    }

    /// If the descriptor is a stream socket that is not a listener, a number that no other has.
    pub fn connection(&self, fd: c_int) -> Option<u64> {
        let file = self.descriptors.get(fd).ok()?;
        file.socket().filter(|it| it.options().kind == libc::SOCK_STREAM && !it.is_listening())?;
        Some((fd as u64) << 32 | u64::from(self.descriptors.serial(fd).ok()?))
    }

    /// Whether the calling fiber is to see the connection as reset, after a cancel or a deadline.
    pub fn is_marked(&self, fd: c_int) -> bool {
        self.caller().call().is_some_and(|call| call.is_marked(|| self.connection(fd)))
    }
}
