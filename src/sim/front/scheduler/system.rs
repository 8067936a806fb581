//! The scheduler's calls that never wait, on the simulated kernel.

use core::ffi::{CStr, c_int, c_uint};
use core::net::{Ipv4Addr, SocketAddr};

use libc::{IPPROTO_IPV6, IPPROTO_TCP, O_CLOEXEC, O_NONBLOCK, SOL_SOCKET};

use crate::sched::driver::descriptor::{register, register_adoption};
use crate::sched::driver::{Addresses, Descriptor, Kind, SocketOptions, System, kernel};
use crate::sched::sys::resolver::{Query, Subject};
use crate::sched::sys::socket::End;
use crate::sched::sys::{Errno, IoAddress, Result};
use crate::sim::kernel::{Process, port_of, with_process};

pub fn sockaddr_of(address: &IoAddress) -> &[u8] {
    let length = (address.length as usize).min(size_of_val(&address.storage));
    // SAFETY: the storage has that many bytes, and all are initialised.
    unsafe { core::slice::from_raw_parts((&raw const address.storage).cast(), length) }
}

pub fn address_from(bytes: &[u8]) -> IoAddress {
    // SAFETY: the pointer and the length are a slice's.
    unsafe { IoAddress::copy_of(bytes.as_ptr().cast(), bytes.len() as _) }
}

pub fn look_up(process: &Process, query: &Query, found: &Addresses) -> Result<()> {
    let name = query.name().to_bytes();
    let address = match query.subject {
        Subject::Host { port } => {
            (process.resolve(name, libc::AF_UNSPEC).ok_or(Errno::NOENT)?, port)
        }
        Subject::Service { .. } => (Ipv4Addr::LOCALHOST.into(), port_of(name).ok_or(Errno::INVAL)?),
    };
    found.arrange([SocketAddr::from(address)].into_iter())
}

/// The `System` of xco-sim: the simulated one in a simulation, and the real one elsewhere.
struct KernelOrSimulated;

#[inline(always)]
pub fn system() -> &'static impl System {
    &KernelOrSimulated
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&self, $($argument: $type),*) -> $result {
            with_process(|it| System::$name(it, $($argument),*))
                .unwrap_or_else(|| kernel().$name($($argument),*))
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
        fn fifo_has_writer(reader: c_int) -> Result<bool>;
        fn kind_of(fd: c_int) -> Result<Kind>;
        fn adopt(fd: c_int) -> Result<()>;
        fn disown(fd: c_int) -> Result<()>;
        fn address(fd: c_int, end: End) -> Result<IoAddress>;
        fn shutdown(fd: c_int, how: c_int) -> Result<()>;
        fn close(fd: c_int) -> Result<()>;
        fn look_up(query: &Query, found: &Addresses) -> Result<()>;
    }
}

fn set_option(
    process: &Process,
    fd: c_int,
    (level, name): (c_int, c_int),
    is_on: bool,
) -> Result<()> {
    process.setsockopt(fd, level, name, &c_int::from(is_on).to_ne_bytes())
}

fn has_option(process: &Process, fd: c_int, name: c_int, value: c_int) -> Result<bool> {
    Ok(process.getsockopt(fd, SOL_SOCKET, name)? == value.to_ne_bytes())
}

fn prepare_listener(
    process: &Process,
    fd: c_int,
    address: &IoAddress,
    options: SocketOptions,
) -> Result<()> {
    let is_tcp = Descriptor::known(fd).kind == Kind::Tcp;
    set_option(process, fd, (SOL_SOCKET, libc::SO_REUSEADDR), is_tcp)?;
    set_option(process, fd, (SOL_SOCKET, libc::SO_REUSEPORT), options.is_shared)?;
    if address.family() == libc::AF_INET6 {
        set_option(process, fd, (IPPROTO_IPV6, libc::IPV6_V6ONLY), options.is_ipv6_only)?;
    }
    if let Some(path) = { *address }.path().filter(|_| options.may_replace)
        && process.host.bindings.is_abandoned(process, path.to_bytes())
    {
        let _ = process.unlinkat((libc::AT_FDCWD, path.to_bytes()), 0);
    }
    process.bind(fd, sockaddr_of(address))?;
    if options.is_datagram { Ok(()) } else { process.listen(fd, -1) }
}

impl System for Process {
    fn now(&self) -> u64 {
        self.charge();
        self.host.monotonic()
    }

    fn socket(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int> {
        let style = if options.is_datagram { libc::SOCK_DGRAM } else { libc::SOCK_STREAM };
        let fd = self.socket(address.family(), style | O_NONBLOCK | O_CLOEXEC, 0)?;
        if options.is_datagram || address.is_unix() {
            return Ok(register(fd, Kind::Socket));
        }
        set_option(self, fd, (IPPROTO_TCP, libc::TCP_NODELAY), true)
            .map(|()| register(fd, Kind::Tcp))
    }

    fn listen(&self, address: &IoAddress, options: SocketOptions) -> Result<c_int> {
        let fd = System::socket(self, address, options)?;
        prepare_listener(self, fd, address, options).map(|()| fd).inspect_err(|_| {
            let _ = System::close(self, register(fd, Kind::Unknown));
        })
    }

    fn pipe(&self) -> Result<[c_int; 2]> {
        Ok(self.pipe2(O_NONBLOCK | O_CLOEXEC)?.map(|fd| register(fd, Kind::Stream)))
    }

    fn fifo_has_writer(&self, reader: c_int) -> Result<bool> {
        self.has_met_peer(reader)
    }

    fn kind_of(&self, fd: c_int) -> Result<Kind> {
        self.check_alive()?;
        let file = self.descriptors.get(fd)?;
        Ok(match file.socket() {
            Some(_) => Kind::Socket,
            None if file.signal().is_some() || file.is_real() => Kind::Stream,
            None => Kind::File,
        })
    }

    fn adopt(&self, fd: c_int) -> Result<()> {
        let kind = match self.kind_of(fd)? {
            Kind::Stream if Descriptor::known(fd).kind == Kind::Signals => return Ok(()),
            Kind::Socket if has_option(self, fd, libc::SO_PROTOCOL, IPPROTO_TCP)? => Kind::Tcp,
            kind => kind,
        };
        self.descriptors.with(fd, |entry| {
            entry.close_on_exec = true;
            entry.file.set_nonblocking(kind != Kind::File);
        })?;
        register_adoption(fd, kind);
        Ok(())
    }

    fn disown(&self, fd: c_int) -> Result<()> {
        self.descriptors.get(fd)?.set_nonblocking(false);
        register(fd, Kind::Unknown);
        Ok(())
    }

    fn address(&self, fd: c_int, end: End) -> Result<IoAddress> {
        self.address_of(fd, matches!(end, End::Peer), address_from)
    }

    fn shutdown(&self, fd: c_int, how: c_int) -> Result<()> {
        let is_datagram = has_option(self, fd, libc::SO_TYPE, libc::SOCK_DGRAM)?;
        match self.shutdown(fd, how) {
            Err(Errno(libc::ENOTCONN)) if is_datagram => Ok(()),
            result => result,
        }
    }

    fn close(&self, fd: c_int) -> Result<()> {
        if self.is_dead() { Ok(()) } else { self.release(fd) }
    }

    fn look_up(&self, query: &Query, found: &Addresses) -> Result<()> {
        look_up(self, query, found)
    }
}
