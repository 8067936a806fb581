//! The calls that never wait for a peer. Most of them also work outside a scheduler.

use core::ffi::c_int;

use super::descriptor::{Descriptor, Kind, register, register_adoption};
use super::request::{Addresses, Operation};
use crate::sched::sys::resolver::Query;
use crate::sched::sys::socket::{self, End, set_option};
use crate::sched::sys::{IoAddress, Owned, Result, c, io, monotonic, native};

#[derive(Clone, Copy, Default)]
pub(crate) struct SocketOptions {
    pub(crate) is_datagram: bool,
    /// Other listeners may use the port too.
    pub(crate) is_shared: bool,
}

/// The descriptors that these calls make are ours: non-blocking, close-on-exec and registered.
pub(crate) trait System {
    /// The clock of `Driver::now`.
    fn now(&self) -> u64;

    /// A socket that can be connected to `address`.
    fn socket(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int>;

    /// A socket that is bound to `address`, and listens unless it is for datagrams.
    fn listen(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int>;

    /// The reading end, then the writing end.
    fn pipe(&self) -> Result<[c_int; 2]>;

    /// Looks at a foreign descriptor. This also shows that it is open.
    fn kind_of(&self, fd: c_int) -> Result<Kind>;

    /// Makes a foreign descriptor ours.
    fn adopt(&self, fd: c_int) -> Result<()>;

    fn address(&self, fd: c_int, end: End) -> Result<IoAddress>;

    fn shutdown(&self, fd: c_int, how: c_int) -> Result<()>;

    /// The caller has ended the requests on the descriptor, and has cleared its tag.
    fn close(&self, fd: c_int) -> Result<()>;

    /// `Operation::LookUp` for a caller that has no scheduler. It blocks the thread.
    fn look_up(&self, query: &Query, found: &Addresses) -> Result<()>;

    /// All that a request needs to know about its descriptor. A poll needs no system call for that.
    #[inline]
    fn describe(&self, fd: c_int, operation: &Operation) -> Result<Descriptor> {
        let known = Descriptor::known(fd);
        if known.is_ours() || matches!(operation, Operation::Poll { .. }) {
            Ok(known)
        } else {
            Ok(Descriptor { kind: self.kind_of(fd)?, ..known })
        }
    }
}

/// The system that the calling thread runs on.
#[inline(always)]
pub(crate) fn system() -> &'static Kernel {
    &Kernel
}

/// The real operating system.
pub(crate) struct Kernel;

fn open_socket(address: &IoAddress, options: SocketOptions) -> Result<(Owned, Kind)> {
    let style = if options.is_datagram { c::SOCK_DGRAM } else { c::SOCK_STREAM };
    let socket = native::socket(address.family(), style)?;
    if options.is_datagram || address.is_unix() {
        return Ok((socket, Kind::Socket));
    }
    // Connections inherit it from their listener.
    set_option(socket.0, c::IPPROTO_TCP, c::TCP_NODELAY, true)?;
    Ok((socket, Kind::Tcp))
}

impl System for Kernel {
    fn now(&self) -> u64 {
        monotonic()
    }

    fn socket(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int> {
        open_socket(address, options).map(|(socket, kind)| register(socket.release(), kind))
    }

    fn listen(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int> {
        let (socket, kind) = open_socket(address, options)?;
        if kind == Kind::Tcp {
            set_option(socket.0, c::SOL_SOCKET, c::SO_REUSEADDR, true)?;
        }
        if options.is_shared {
            set_option(socket.0, c::SOL_SOCKET, c::SO_REUSEPORT, true)?;
        }
        if address.family() == c::AF_INET6 {
            set_option(socket.0, c::IPPROTO_IPV6, c::IPV6_V6ONLY, false)?;
        }
        socket::bind(socket.0, address)?;
        if !options.is_datagram {
            socket::listen(socket.0)?;
        }
        Ok(register(socket.release(), kind))
    }

    fn pipe(&self) -> Result<[c_int; 2]> {
        Ok(native::pipe()?.map(|end| register(end.release(), Kind::Stream)))
    }

    fn kind_of(&self, fd: c_int) -> Result<Kind> {
        Ok(match io::file_type(fd)? {
            c::S_IFSOCK => Kind::Socket,
            c::S_IFREG | c::S_IFDIR | c::S_IFBLK => Kind::File,
            _ => Kind::Stream,
        })
    }

    fn adopt(&self, fd: c_int) -> Result<()> {
        let kind = match self.kind_of(fd)? {
            Kind::Stream if Descriptor::known(fd).kind == Kind::Signals => return Ok(()),
            Kind::Socket if socket::option(fd, c::IPPROTO_TCP, c::TCP_MAXSEG).is_ok() => Kind::Tcp,
            kind => kind,
        };
        io::set_close_on_exec(fd)?;
        if kind != Kind::File {
            io::set_flags(fd, io::flags(fd)? | c::O_NONBLOCK)?;
        }
        register_adoption(fd, kind);
        Ok(())
    }

    fn address(&self, fd: c_int, end: End) -> Result<IoAddress> {
        socket::address(fd, end)
    }

    fn shutdown(&self, fd: c_int, how: c_int) -> Result<()> {
        socket::shutdown(fd, how)
    }

    fn close(&self, fd: c_int) -> Result<()> {
        io::close(fd)
    }

    fn look_up(&self, query: &Query, found: &Addresses) -> Result<()> {
        found.add_answer(query.ask())
    }
}
