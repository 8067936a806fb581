//! The scheduler's calls that never wait, on the simulated kernel.

use core::ffi::{CStr, c_int, c_uint};
use core::net::{Ipv4Addr, SocketAddr};

use libc::{IPPROTO_IPV6, IPPROTO_TCP, O_CLOEXEC, O_NONBLOCK, SOL_SOCKET};

use super::posix::{port_of, resolve};
use super::{Errno, Process, Result, net};
use crate::sched::driver::descriptor::{register, register_adoption};
use crate::sched::driver::{Addresses, Descriptor, Kind, SocketOptions, System, kernel};
use crate::sched::sys::IoAddress;
use crate::sched::sys::resolver::{Query, Subject};
use crate::sched::sys::socket::End;

pub(super) fn bytes_of(address: &IoAddress) -> &[u8] {
    let length = (address.length as usize).min(size_of_val(&address.storage));
    // SAFETY: the storage has that many bytes, and all are initialised.
    unsafe { core::slice::from_raw_parts((&raw const address.storage).cast(), length) }
}

pub(super) fn address_from(bytes: &[u8]) -> IoAddress {
    // SAFETY: the pointer and the length are a slice's.
    unsafe { IoAddress::copy_of(bytes.as_ptr().cast(), bytes.len() as _) }
}

pub(super) fn look_up(process: &Process, query: &Query, found: &Addresses) -> Result<()> {
    let name = query.name().to_bytes();
    let address = match query.subject {
        Subject::Host { port } => {
            (resolve(process, name, libc::AF_UNSPEC).ok_or(Errno::NOENT)?, port)
        }
        Subject::Service { .. } => (Ipv4Addr::LOCALHOST.into(), port_of(name).ok_or(Errno::INVAL)?),
    };
    found.arrange([SocketAddr::from(address)].into_iter())
}

/// The `System` of whichever process is running.
struct CurrentProcess;

/// The `System` of xco-sim: the simulated one in a simulation, and the real one elsewhere.
struct KernelOrSimulated;

#[inline(always)]
pub(crate) fn system() -> &'static impl System {
    &KernelOrSimulated
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&self, $($argument: $type),*) -> $result {
            match super::current() {
                Some(_) => CurrentProcess.$name($($argument),*),
                None => kernel().$name($($argument),*),
            }
        }
    )*};
}

impl System for KernelOrSimulated {
    forward! {
        fn now() -> u64;
        fn socket(address: &IoAddress, options: SocketOptions) -> Result<c_int>;
        fn listen(address: &IoAddress, options: SocketOptions) -> Result<c_int>;
        fn pipe() -> Result<[c_int; 2]>;
        fn open_now(path: &CStr, flags: c_int, mode: c_uint) -> Option<Result<(c_int, bool)>>;
        fn kind_of(fd: c_int) -> Result<Kind>;
        fn adopt(fd: c_int) -> Result<()>;
        fn disown(fd: c_int) -> Result<()>;
        fn address(fd: c_int, end: End) -> Result<IoAddress>;
        fn shutdown(fd: c_int, how: c_int) -> Result<()>;
        fn close(fd: c_int) -> Result<()>;
        fn look_up(query: &Query, found: &Addresses) -> Result<()>;
    }
}

fn process() -> &'static Process {
    super::current().expect("only a simulation gets this system")
}

fn set_option(fd: c_int, level: c_int, name: c_int, is_on: bool) -> Result<()> {
    process().with_socket(fd, |socket| {
        socket.options().set(level, name, &c_int::from(is_on).to_ne_bytes())
    })
}

fn prepare_listener(fd: c_int, address: &IoAddress, options: SocketOptions) -> Result<()> {
    set_option(fd, SOL_SOCKET, libc::SO_REUSEADDR, Descriptor::known(fd).kind == Kind::Tcp)?;
    set_option(fd, SOL_SOCKET, libc::SO_REUSEPORT, options.is_shared)?;
    if address.family() == libc::AF_INET6 {
        set_option(fd, IPPROTO_IPV6, libc::IPV6_V6ONLY, options.is_ipv6_only)?;
    }
    if let Some(path) = { *address }.path().filter(|_| options.may_replace)
        && process().host.bindings.is_abandoned(process(), path.to_bytes())
    {
        // SAFETY: the path is a C string. In a simulation this is the simulated call.
        unsafe { libc::unlink(path.as_ptr()) };
    }
    process().bind(fd, bytes_of(address))?;
    process().with_socket(fd, |socket| if options.is_datagram { Ok(()) } else { socket.listen(-1) })
}

impl System for CurrentProcess {
    fn now(&self) -> u64 {
        process().thread().inspect(|thread| _ = thread.spend());
        process().host.monotonic()
    }

    fn socket(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int> {
        let style = if options.is_datagram { libc::SOCK_DGRAM } else { libc::SOCK_STREAM };
        let socket = net::socket(process(), address.family(), style, 0)?;
        let fd = process().install(socket, O_NONBLOCK | O_CLOEXEC)?;
        if options.is_datagram || address.is_unix() {
            return Ok(register(fd, Kind::Socket));
        }
        set_option(fd, IPPROTO_TCP, libc::TCP_NODELAY, true).map(|()| register(fd, Kind::Tcp))
    }

    fn listen(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int> {
        let fd = self.socket(address, options)?;
        prepare_listener(fd, address, options).map(|()| fd).inspect_err(|_| {
            let _ = self.close(register(fd, Kind::Unknown));
        })
    }

    fn pipe(&self) -> Result<[c_int; 2]> {
        Ok(process()
            .install_pair(net::pipe(), O_NONBLOCK | O_CLOEXEC)?
            .map(|fd| register(fd, Kind::Stream)))
    }

    fn kind_of(&self, fd: c_int) -> Result<Kind> {
        process().check_alive()?;
        let file = process().descriptors.get(fd)?;
        Ok(match file.socket() {
            Some(_) => Kind::Socket,
            None if file.signal().is_some() || file.is_real() => Kind::Stream,
            None => Kind::File,
        })
    }

    fn adopt(&self, fd: c_int) -> Result<()> {
        let kind = match self.kind_of(fd)? {
            Kind::Stream if Descriptor::known(fd).kind == Kind::Signals => return Ok(()),
            Kind::Socket if process().with_socket(fd, |it| Ok(it.options().is_tcp()))? => Kind::Tcp,
            kind => kind,
        };
        process().descriptors.with(fd, |entry| {
            entry.close_on_exec = true;
            entry.file.set_nonblocking(kind != Kind::File);
        })?;
        register_adoption(fd, kind);
        Ok(())
    }

    fn disown(&self, fd: c_int) -> Result<()> {
        process().descriptors.get(fd)?.set_nonblocking(false);
        register(fd, Kind::Unknown);
        Ok(())
    }

    fn address(&self, fd: c_int, end: End) -> Result<IoAddress> {
        process().address_of(fd, matches!(end, End::Peer), address_from)
    }

    fn shutdown(&self, fd: c_int, how: c_int) -> Result<()> {
        let is_datagram =
            process().with_socket(fd, |it| Ok(it.options().kind == libc::SOCK_DGRAM))?;
        match process().shutdown(fd, how) {
            Err(Errno(libc::ENOTCONN)) if is_datagram => Ok(()),
            result => result,
        }
    }

    fn close(&self, fd: c_int) -> Result<()> {
        if process().is_dead() { Ok(()) } else { process().close(fd) }
    }

    fn look_up(&self, query: &Query, found: &Addresses) -> Result<()> {
        look_up(process(), query, found)
    }
}
