//! Looking up a name with `getaddrinfo`, which blocks.

use core::ffi::{CStr, c_int};
use core::mem::zeroed;
use core::net::SocketAddr;
use core::ptr::{null, null_mut};

use super::{Errno, IoAddress, Result, c, native};

/// It holds a copy of the name, so that it can outlive whoever asked.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    /// Padded with at least one NUL.
    name: [u8; 256],
    pub(crate) subject: Subject,
}

/// What a name is the name of.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// The answer is its addresses, each with this port.
    Host { port: u16 },
    /// The answer is the loopback addresses, each with the service's port.
    Service { is_datagram: bool },
}

/// The resolver's list of addresses.
pub(crate) struct Answer {
    list: *mut c::addrinfo,
    subject: Subject,
}

impl Query {
    pub(crate) fn new(text: &[u8], subject: Subject) -> Result<Self> {
        let mut name = [0; 256];
        name[..255].get_mut(..text.len()).ok_or(Errno::INVAL)?.copy_from_slice(text);
        if let Subject::Service { .. } = subject {
            name.make_ascii_lowercase();
        }
        Ok(Self { name, subject })
    }

    pub(crate) fn name(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.name).unwrap_or_default()
    }

    pub(crate) fn ask(&self) -> Result<Answer> {
        let name = self.name().as_ptr();
        let (host, service, ai_socktype, unknown) = match self.subject {
            // Any one type will do: without one, each address is listed several times.
            Subject::Host { .. } => (name, null(), c::SOCK_STREAM, Errno::NOENT),
            Subject::Service { is_datagram: false } => (null(), name, c::SOCK_STREAM, Errno::INVAL),
            Subject::Service { is_datagram: true } => (null(), name, c::SOCK_DGRAM, Errno::INVAL),
        };
        let mut list = null_mut();
        Errno::clear();
        // SAFETY: all zeros is a valid hint, and the name is a C string.
        let code = unsafe {
            c::getaddrinfo(host, service, &c::addrinfo { ai_socktype, ..zeroed() }, &mut list)
        };
        match code {
            0 => Ok(Answer { list, subject: self.subject }),
            _ => Err(explain(code, unknown)),
        }
    }
}

/// A resolver that cannot open its files or a socket often reports that the name is unknown. It may
/// leave the real reason in `errno`, or else that shows when we try to make a descriptor ourselves.
fn explain(code: c_int, unknown: Errno) -> Errno {
    let last = Errno::last();
    let is_shortage = |error: &Errno| matches!(*error, Errno::MFILE | Errno::NFILE);
    let try_one = || native::socket(c::AF_UNIX, c::SOCK_DGRAM).err().filter(is_shortage);
    Some(last).filter(is_shortage).or_else(try_one).unwrap_or(match code {
        c::EAI_AGAIN => Errno::AGAIN,
        c::EAI_MEMORY => Errno::NOMEM,
        c::EAI_SYSTEM if last.0 > 0 => last,
        _ => unknown,
    })
}

impl Answer {
    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> + Clone {
        let mut next = self.list;
        // SAFETY: the list is `getaddrinfo`'s, and lives as long as `self`.
        let entries = core::iter::from_fn(move || unsafe {
            let entry = next.as_ref()?;
            next = entry.ai_next;
            Some(IoAddress::copy_of(entry.ai_addr, entry.ai_addrlen))
        });
        entries.filter_map(IoAddress::as_ip).map(|mut address| {
            if let Subject::Host { port } = self.subject {
                address.set_port(port);
            }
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
