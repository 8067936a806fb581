//! Looking up a name with `getaddrinfo`, which blocks.

use core::mem::zeroed;
use core::net::SocketAddr;
use core::ptr::{null, null_mut};

use super::{Errno, IoAddress, Result, c};

/// A name and a port. It holds a copy of the name, so that it can outlive whoever asked.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    /// Padded with at least one NUL.
    host: [u8; 256],
    port: u16,
}

/// The resolver's list of addresses.
pub(crate) struct Answer {
    list: *mut c::addrinfo,
    port: u16,
}

impl Query {
    pub(crate) fn new(name: &[u8], port: u16) -> Result<Self> {
        let mut host = [0; 256];
        host[..255].get_mut(..name.len()).ok_or(Errno::INVAL)?.copy_from_slice(name);
        Ok(Self { host, port })
    }

    pub(crate) fn ask(&self) -> Result<Answer> {
        let mut list = null_mut();
        // SAFETY: all zeros is a valid hint, and the host ends in a NUL.
        let code = unsafe {
            // Any one type will do: without one, each address is listed several times.
            let hints = c::addrinfo { ai_socktype: c::SOCK_STREAM, ..zeroed() };
            c::getaddrinfo(self.host.as_ptr().cast(), null(), &hints, &mut list)
        };
        match code {
            0 => Ok(Answer { list, port: self.port }),
            c::EAI_AGAIN => Err(Errno::AGAIN),
            c::EAI_MEMORY => Err(Errno::NOMEM),
            c::EAI_SYSTEM => Err(Errno(Errno::last().0.max(1))),
            _ => Err(Errno::NOENT),
        }
    }
}

impl Answer {
    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        let mut next = self.list;
        // SAFETY: the list is `getaddrinfo`'s, and lives as long as `self`.
        let entries = core::iter::from_fn(move || unsafe {
            let entry = next.as_ref()?;
            next = entry.ai_next;
            Some(IoAddress::copy_of(entry.ai_addr, entry.ai_addrlen))
        });
        entries.filter_map(IoAddress::as_ip).map(|mut address| {
            address.set_port(self.port);
            address
        })
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        // SAFETY: the list is `getaddrinfo`'s.
        unsafe { c::freeaddrinfo(self.list) }
    }
}
