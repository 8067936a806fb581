//! Addresses
//!
//! An address is given as text:
//!
//! ```text
//! example.org:80   127.0.0.1:0   [::1]:http   a name or a number, and a port or a service
//! :8080   *:8080                              to listen: every interface; to connect: loopback
//! unix:/run/app.sock   unix:@name             a path, or on Linux an abstract name
//! ```
//!
//! A byte-order mark and white space around the text are ignored, except after `unix:`. Text that is
//! none of these is `-EINVAL`, and so are an unknown service and a number such as `127.0.0.010`, which
//! could be octal or decimal. An unknown name is `-ENOENT`, and a look-up that may succeed later
//! `-EAGAIN`.

use core::ffi::{CStr, c_char, c_int};
use core::mem::{offset_of, zeroed};
use core::net::{Ipv4Addr, SocketAddr, SocketAddrV6};
use core::ptr::null_mut;
use std::io::Write;

use super::{Errno, Result, c};
use crate::ptr::Size;

/// Room for any formatted address.
pub const XCO_IO_ADDRESS_MAX: Size = 128;

/// A socket address, as the system's own calls take it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct IoAddress {
    pub length: c::socklen_t,
    pub storage: c::sockaddr_storage,
}

const PATH_OFFSET: usize = offset_of!(c::sockaddr_un, sun_path);

/// The ways to look at the storage. All are plain data.
trait SocketAddress {}
impl SocketAddress for c::sockaddr_in {}
impl SocketAddress for c::sockaddr_in6 {}
impl SocketAddress for c::sockaddr_un {}
impl SocketAddress for [u8; size_of::<c::sockaddr_un>()] {}

impl IoAddress {
    pub(crate) fn empty() -> Self {
        // SAFETY: it is plain data.
        unsafe { zeroed() }
    }

    /// # Safety
    /// `address` is a socket address of that length.
    pub(crate) unsafe fn copy_of(address: *const c::sockaddr, length: c::socklen_t) -> Self {
        let mut copy = Self::empty();
        copy.length = length.min(size_of_val(&copy.storage) as _);
        // SAFETY: the caller's contract, and the storage is long enough.
        unsafe { address.cast::<u8>().copy_to((&raw mut copy.storage).cast(), copy.length as _) };
        copy
    }

    fn view<T: SocketAddress>(&mut self) -> &mut T {
        const { assert!(size_of::<T>() <= size_of::<c::sockaddr_storage>()) };
        // SAFETY: it fits, and any bytes are a valid `T`.
        unsafe { &mut *(&raw mut self.storage).cast() }
    }

    pub(crate) fn ip(address: SocketAddr) -> Self {
        let mut this = Self::empty();
        match address {
            SocketAddr::V4(address) => {
                this.length = size_of::<c::sockaddr_in>() as _;
                let raw = this.view::<c::sockaddr_in>();
                raw.sin_family = c::AF_INET as _;
                raw.sin_port = address.port().to_be();
                raw.sin_addr.s_addr = address.ip().to_bits().to_be();
            }
            SocketAddr::V6(address) => {
                this.length = size_of::<c::sockaddr_in6>() as _;
                let raw = this.view::<c::sockaddr_in6>();
                raw.sin6_family = c::AF_INET6 as _;
                raw.sin6_port = address.port().to_be();
                raw.sin6_addr.s6_addr = address.ip().octets();
                raw.sin6_scope_id = address.scope_id();
            }
        }
        this
    }

    pub(crate) fn as_ip(mut self) -> Option<SocketAddr> {
        match self.family() {
            c::AF_INET => {
                let raw = self.view::<c::sockaddr_in>();
                let ip = Ipv4Addr::from_bits(u32::from_be(raw.sin_addr.s_addr));
                Some((ip, u16::from_be(raw.sin_port)).into())
            }
            c::AF_INET6 => {
                let raw = self.view::<c::sockaddr_in6>();
                let (ip, port) = (raw.sin6_addr.s6_addr.into(), u16::from_be(raw.sin6_port));
                Some(SocketAddrV6::new(ip, port, 0, raw.sin6_scope_id).into())
            }
            _ => None,
        }
    }

    pub(crate) fn unix(path: &[u8]) -> Result<Self> {
        let mut this = Self::empty();
        let raw = this.view::<c::sockaddr_un>();
        let is_abstract = *path.first().ok_or(Errno::INVAL)? == b'@' && cfg!(target_os = "linux");
        // A path ends in a NUL. An abstract name starts with one, and ends at the length.
        let length = path.len() + usize::from(!is_abstract);
        if length > raw.sun_path.len() {
            return Err(Errno(c::ENAMETOOLONG));
        }
        raw.sun_family = c::AF_UNIX as _;
        for (to, &from) in raw.sun_path.iter_mut().zip(path).skip(is_abstract.into()) {
            *to = from as c_char;
        }
        this.length = (PATH_OFFSET + length) as _;
        Ok(this)
    }

    /// The file of a Unix socket, unless it has none.
    pub(crate) fn path(&mut self) -> Option<&CStr> {
        let is_unix = self.is_unix();
        let bytes = self.view::<[u8; size_of::<c::sockaddr_un>()]>();
        let path = CStr::from_bytes_until_nul(&bytes[PATH_OFFSET..]).ok()?;
        (is_unix && !path.is_empty()).then_some(path)
    }

    pub(crate) fn family(&self) -> c_int {
        self.storage.ss_family.into()
    }

    pub(crate) fn is_unix(&self) -> bool {
        self.family() == c::AF_UNIX
    }

    pub(crate) fn as_input(&self) -> (*mut c::sockaddr, c::socklen_t) {
        ((&raw const self.storage).cast_mut().cast(), self.length)
    }

    /// The two arguments through which a system call fills in an address.
    ///
    /// # Safety
    /// `this` is null or writable.
    pub(crate) unsafe fn as_output(this: *mut Self) -> (*mut c::sockaddr, *mut c::socklen_t) {
        if this.is_null() {
            return (null_mut(), null_mut());
        }
        // SAFETY: the caller's contract.
        unsafe {
            this.write(Self { length: size_of::<c::sockaddr_storage>() as _, ..Self::empty() });
            ((&raw mut (*this).storage).cast(), &raw mut (*this).length)
        }
    }

    /// Writes the address as text, with no NUL, and returns its length.
    pub(crate) fn format(mut self, mut out: &mut [u8]) -> Result<usize> {
        let room = out.len();
        let written = if let Some(address) = self.as_ip() {
            write!(out, "{address}")
        } else if self.family() == c::AF_UNIX {
            let length = (self.length as usize).min(size_of::<c::sockaddr_un>());
            let bytes = self.view::<[u8; size_of::<c::sockaddr_un>()]>();
            let (prefix, name) = match bytes.get(PATH_OFFSET..length).unwrap_or_default() {
                [0, name @ ..] if cfg!(target_os = "linux") => ("unix:@", name),
                path => ("unix:", path),
            };
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            out.write_all(prefix.as_bytes()).and_then(|()| out.write_all(name))
        } else {
            return Err(Errno(c::EAFNOSUPPORT));
        };
        written.map(|()| room - out.len()).map_err(|_| Errno::NOSPC)
    }
}
