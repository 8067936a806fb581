//! The calls that need no request, and mostly work outside a scheduler too. Only `look_up` waits
//! for a peer.

use core::ffi::{CStr, c_int, c_uint};

use super::addresses::Addresses;
use super::descriptor::{Descriptor, Kind, register, register_adoption};
#[cfg(kqueue)]
use super::poller;
use super::request::Operation;
use crate::sched::sys::resolver::Query;
use crate::sched::sys::socket::{self, End, set_option};
use crate::sched::sys::{Errno, IoAddress, Owned, Result, c, io, monotonic, native, storage};

#[derive(Clone, Copy, Default)]
pub(crate) struct SocketOptions {
    pub(crate) is_datagram: bool,
    /// Other listeners may use the port too.
    pub(crate) is_shared: bool,
    /// An IPv6 listener leaves the port's IPv4 side alone.
    pub(crate) is_ipv6_only: bool,
    /// The file of a Unix socket that nobody is bound to is removed first.
    pub(crate) may_replace: bool,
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

    /// `Operation::Open`, if that takes no waiting. It also tells whether the file is a FIFO, whose
    /// other end it has not waited for.
    fn open_now(
        &self,
        _path: &CStr,
        _flags: c_int,
        _mode: c_uint,
    ) -> Option<Result<(c_int, bool)>> {
        None
    }

    /// Whether a writer has opened the FIFO that `reader` reads.
    fn fifo_has_writer(&self, reader: c_int) -> Result<bool> {
        native::fifo_has_writer(reader)
    }

    /// Looks at a foreign descriptor. This also shows that it is open.
    fn kind_of(&self, fd: c_int) -> Result<Kind>;

    /// Makes a foreign descriptor ours.
    fn adopt(&self, fd: c_int) -> Result<()>;

    /// Makes a descriptor of ours foreign, and blocking.
    fn disown(&self, fd: c_int) -> Result<()>;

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

fn kind_for(file_type: c::mode_t) -> Kind {
    match file_type {
        c::S_IFSOCK => Kind::Socket,
        c::S_IFREG | c::S_IFDIR | c::S_IFBLK => Kind::File,
        _ => Kind::Stream,
    }
}

fn open_socket(address: &IoAddress, options: SocketOptions) -> Result<(Owned, Kind)> {
    let style = if options.is_datagram { c::SOCK_DGRAM } else { c::SOCK_STREAM };
    let socket = native::socket(address.family(), style)?;
    if options.is_datagram || address.is_unix() {
        return Ok((socket, Kind::Socket));
    }
    // Connections inherit it from their listener.
    set_option(socket.0, c::IPPROTO_TCP, c::TCP_NODELAY, true)?;
    native::report_draining(socket.0, true);
    Ok((socket, Kind::Tcp))
}

/// Removes the socket file at `address` if its server has gone, and says whether it did.
fn remove_if_abandoned(mut address: IoAddress) -> Result<bool> {
    // A datagram socket asks without troubling a live server. If that has a stream socket, the
    // answer is `EPROTOTYPE`, even while its queue is full or before it listens.
    let probe = native::socket(address.family(), c::SOCK_DGRAM)?;
    let is_refused = socket::connect(probe.0, &address) == Err(Errno(c::ECONNREFUSED));
    let Some(path) = address.path().filter(|_| is_refused) else { return Ok(false) };
    if io::type_at(path, c::AT_SYMLINK_NOFOLLOW)? != c::S_IFSOCK {
        return Ok(false);
    }
    io::unlink(path).map(|()| true)
}

/// `shutdown` has said that the socket is not connected, but a listener or a datagram socket may
/// still have waits to end. Linux has ended them, whatever it said.
#[cfg(not(kqueue))]
fn shut_down_unconnected(fd: c_int, _how: c_int) -> Result<bool> {
    Ok(socket::option(fd, c::SOL_SOCKET, c::SO_TYPE)? == c::SOCK_DGRAM)
}

/// macOS has done nothing, so for a socket of ours we remember it ourselves.
#[cfg(kqueue)]
fn shut_down_unconnected(fd: c_int, how: c_int) -> Result<bool> {
    if how == c::SHUT_WR || !Descriptor::known(fd).is_ours() {
        return Ok(false);
    }
    register_adoption(fd, Kind::ShutDown);
    poller::announce(fd).map(|()| true)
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
            set_option(socket.0, c::IPPROTO_IPV6, c::IPV6_V6ONLY, options.is_ipv6_only)?;
        }
        let may_replace = options.may_replace && address.is_unix();
        match socket::bind(socket.0, address) {
            Err(Errno(c::EADDRINUSE)) if may_replace && remove_if_abandoned(*address)? => {
                socket::bind(socket.0, address)?;
            }
            result => result?,
        }
        if !options.is_datagram {
            socket::listen(socket.0)?;
        }
        Ok(register(socket.release(), kind))
    }

    fn pipe(&self) -> Result<[c_int; 2]> {
        Ok(native::pipe()?.map(|end| register(end.release(), Kind::Stream)))
    }

    fn open_now(&self, path: &CStr, flags: c_int, mode: c_uint) -> Option<Result<(c_int, bool)>> {
        let opened = storage::open_now(c::AT_FDCWD, path, flags | c::O_CLOEXEC, mode)?;
        Some(opened.and_then(|(file, kind)| {
            if kind_for(kind) == Kind::File
                && flags & c::O_NONBLOCK == 0
                && !native::is_path_only(flags)
            {
                io::set_flags(file.0, flags)?;
            }
            Ok((register(file.release(), kind_for(kind)), kind == c::S_IFIFO))
        }))
    }

    fn kind_of(&self, fd: c_int) -> Result<Kind> {
        storage::Status::of(fd).map(|status| kind_for(status.kind))
    }

    fn adopt(&self, fd: c_int) -> Result<()> {
        let kind = match self.kind_of(fd)? {
            Kind::Stream if Descriptor::known(fd).kind == Kind::Signals => return Ok(()),
            Kind::Socket if socket::is_tcp(fd) => Kind::Tcp,
            kind => kind,
        };
        io::set_close_on_exec(fd)?;
        if kind != Kind::File {
            let flags = io::flags(fd)?;
            // A descriptor that is only a path has no flags to set.
            if !native::is_path_only(flags) {
                io::set_flags(fd, flags | c::O_NONBLOCK)?;
            }
        }
        if kind == Kind::Tcp {
            native::report_draining(fd, true);
        }
        register_adoption(fd, kind);
        Ok(())
    }

    fn disown(&self, fd: c_int) -> Result<()> {
        let flags = io::flags(fd)?;
        if flags & c::O_NONBLOCK != 0 {
            io::set_flags(fd, flags & !c::O_NONBLOCK)?;
        }
        if Descriptor::known(fd).kind == Kind::Tcp {
            native::report_draining(fd, false);
        }
        register(fd, Kind::Unknown);
        Ok(())
    }

    fn address(&self, fd: c_int, end: End) -> Result<IoAddress> {
        socket::address(fd, end)
    }

    fn shutdown(&self, fd: c_int, how: c_int) -> Result<()> {
        match socket::shutdown(fd, how) {
            Err(Errno(c::ENOTCONN)) if shut_down_unconnected(fd, how)? => Ok(()),
            result => result,
        }
    }

    fn close(&self, fd: c_int) -> Result<()> {
        io::close(fd)
    }

    fn look_up(&self, query: &Query, found: &Addresses) -> Result<()> {
        found.add_answer(query.ask())
    }
}
