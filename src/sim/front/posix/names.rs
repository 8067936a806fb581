//! Host names, and the resolver's results in libc's forms.

use core::ffi::{CStr, c_char, c_int};
use core::net::IpAddr;
use core::ptr::{null, null_mut};
use std::ffi::CString;

use libc::{AF_INET, AF_INET6, addrinfo, hostent, socklen_t};

use crate::hook::real as hooked;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, address_bytes, bytes_of, port_of, readable, store, writable};
use crate::sim::model::fail_if;

/// The values of `h_errno`.
const HOST_NOT_FOUND: c_int = 1;
const NETDB_INTERNAL: c_int = -1;

unsafe extern "C" {
    safe fn __h_errno_location() -> *mut c_int;
}

simulated! {
    fn gethostname(buffer: *mut c_char, room: usize) -> c_int {
        |process| copy_host_name(process, buffer, room)
    }
    fn getdomainname(buffer: *mut c_char, room: usize) -> c_int { |_| copy_domain(buffer, room) }
    // With too little room, libc's own function reports the overflow and aborts.
    fn __gethostname_chk(buffer: *mut c_char, size: usize, room: usize) -> c_int {
        if size <= room, |process| copy_host_name(process, buffer, size)
    }
    fn __getdomainname_chk(buffer: *mut c_char, size: usize, room: usize) -> c_int {
        if size <= room, |_| copy_domain(buffer, size)
    }
    fn gethostbyname(name: *const c_char) -> *mut hostent {
        |process| store_statically(by_name(process, bytes_of(name)?, AF_INET))
    }
    fn gethostbyname2(name: *const c_char, family: c_int) -> *mut hostent {
        |process| store_statically(by_name(process, bytes_of(name)?, family))
    }
    fn gethostbyaddr(address: *const u8, size: socklen_t, family: c_int) -> *mut hostent {
        |process| store_statically(by_address(process, readable(address, size as usize)?, family))
    }
    fn gethostbyaddr_r(
        address: *const u8, size: socklen_t, family: c_int, entry: *mut hostent,
        buffer: *mut c_char, room: usize, out: *mut *mut hostent, reason: *mut c_int,
    ) -> c_int {
        |process| {
            let found = by_address(process, readable(address, size as usize)?, family);
            store_host(found, (entry, buffer, room), out, reason)
        }
    }
}

refused! {
    getaddrinfo_a: (mode, list, count, event) -> c_int;
    res_query, res_search: (name, class, kind, answer, room) -> c_int;
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn getaddrinfo(host, service, hints, out) {
            |process| {
                let (host, service) = (bytes_of(host).ok(), bytes_of(service).ok());
                Ok(find_addresses(process, host, service, hints.as_ref(), out))
            }
        }
        fn getnameinfo(address, size, host, host_room, service, service_room, flags) {
            |process| {
                let wants_name = !host.is_null() && flags & libc::NI_NUMERICHOST == 0;
                let name = address_bytes(address, size).and_then(|bytes| process.name_at(bytes));
                let numeric = libc::NI_NUMERICHOST | libc::NI_NUMERICSERV;
                let code = hooked::getnameinfo(
                    address, size, host, host_room, service, service_room,
                    flags & !libc::NI_NAMEREQD | numeric,
                );
                Ok(match name {
                    _ if code != 0 || !wants_name => code,
                    Some(name) => copy_text(&name, host, host_room as usize)
                        .map_or(libc::EAI_OVERFLOW, |()| 0),
                    None if flags & libc::NI_NAMEREQD != 0 => libc::EAI_NONAME,
                    None => 0,
                })
            }
        }
        fn gethostbyname_r(name, entry, buffer, room, out, reason) {
            |process| {
                let found = by_name(process, bytes_of(name)?, AF_INET);
                store_host(found, (entry, buffer, room), out, reason)
            }
        }
        fn gethostbyname2_r(name, family, entry, buffer, room, out, reason) {
            |process| {
                let found = by_name(process, bytes_of(name)?, family);
                store_host(found, (entry, buffer, room), out, reason)
            }
        }
    }
}

/// # Safety
/// `buffer` has `room` bytes.
unsafe fn copy_text(text: &[u8], buffer: *mut c_char, room: usize) -> Result<()> {
    fail_if(text.len() >= room, libc::ERANGE)?;
    // SAFETY: there is room for it and a NUL.
    unsafe {
        buffer.copy_from(text.as_ptr().cast(), text.len());
        store(buffer.add(text.len()), 0)
    }
}

/// # Safety
/// As for `copy_text`.
unsafe fn copy_host_name(process: &Process, buffer: *mut c_char, room: usize) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { copy_text(process.host.name.as_bytes(), buffer, room) }
        .or(Err(Errno(libc::ENAMETOOLONG)))
}

/// Stores as much as fits of what Linux shows for a host that is in no NIS domain.
///
/// # Safety
/// As for `copy_text`.
unsafe fn copy_domain(buffer: *mut c_char, room: usize) -> Result<()> {
    let name = c"(none)".to_bytes_with_nul();
    let name = &name[..name.len().min(room)];
    // SAFETY: the caller's contract.
    unsafe { writable(buffer.cast(), name.len()) }.map(|place| place.copy_from_slice(name))
}

/// libc makes the list, from numbers, so that its `freeaddrinfo` can free it. It is given a single
/// address, because to sort several it would open sockets.
///
/// # Safety
/// `out` is writable.
unsafe fn find_addresses(
    process: &Process,
    host: Option<&[u8]>,
    service: Option<&[u8]>,
    hints: Option<&addrinfo>,
    out: *mut *mut addrinfo,
) -> c_int {
    // SAFETY: all zeros is a valid hint.
    let mut hints = hints.copied().unwrap_or(unsafe { core::mem::zeroed() });
    let ip = host.map(|name| process.resolve(name, hints.ai_family));
    let port = service.map(|name| if name.is_empty() { Some(0) } else { port_of(name) });
    let is_name = |text: Option<&[u8]>| {
        text.is_some_and(|text| {
            str::from_utf8(text)
                .is_ok_and(|text| text.parse::<IpAddr>().is_err() && text.parse::<u64>().is_err())
        })
    };
    let forbids = |flag, text| hints.ai_flags & flag != 0 && is_name(text);
    if ip == Some(None)
        || forbids(libc::AI_NUMERICHOST, host)
        || forbids(libc::AI_NUMERICSERV, service)
    {
        return libc::EAI_NONAME;
    } else if port == Some(None) {
        return libc::EAI_SERVICE;
    }
    hints.ai_flags =
        hints.ai_flags & !libc::AI_ADDRCONFIG | libc::AI_NUMERICHOST | libc::AI_NUMERICSERV;
    if host.is_none() && hints.ai_family == libc::AF_UNSPEC {
        hints.ai_family = AF_INET;
    }
    let texts =
        [ip.flatten().map(|ip| ip.to_string()), port.flatten().map(|port| port.to_string())];
    let texts = texts.map(|text| CString::new(text?).ok());
    let [host, service] = texts.each_ref().map(|text| text.as_deref().map_or(null(), CStr::as_ptr));
    // SAFETY: the caller's contract, and each text is null or a C string.
    unsafe { hooked::getaddrinfo(host, service, &hints, out) }
}

/// What a `hostent` points to.
#[repr(C)]
struct Details {
    /// The address, and then null, which also serves as the list of aliases.
    list: [*mut c_char; 2],
    address: [u8; 16],
}

/// A host's name and address.
type Found = Option<(Vec<u8>, IpAddr)>;

fn by_name(process: &Process, name: &[u8], family: c_int) -> Found {
    let is_of_family = |ip: &IpAddr| family == if ip.is_ipv4() { AF_INET } else { AF_INET6 };
    Some((name.into(), process.resolve(name, family).filter(is_of_family)?))
}

fn by_address(process: &Process, address: &[u8], family: c_int) -> Found {
    let ip = match family {
        AF_INET => IpAddr::from(<[u8; 4]>::try_from(address).ok()?),
        AF_INET6 => IpAddr::from(<[u8; 16]>::try_from(address).ok()?),
        _ => return None,
    };
    Some((process.name_of_host(ip.to_canonical())?, ip))
}

/// # Safety
/// As for `gethostbyname2_r`.
unsafe fn store_host(
    found: Found,
    (entry, buffer, room): (*mut hostent, *mut c_char, usize),
    out: *mut *mut hostent,
    reason: *mut c_int,
) -> Result<c_int> {
    // SAFETY: the caller's contract. The name is copied first, which shows that there is room.
    unsafe {
        *out = null_mut();
        let (name, h_addrtype, address) = match found {
            Some((name, IpAddr::V4(ip))) => (name, AF_INET, ip.octets().to_vec()),
            Some((name, IpAddr::V6(ip))) => (name, AF_INET6, ip.octets().to_vec()),
            None => return store(reason, HOST_NOT_FOUND).map(|()| 0),
        };
        let start = buffer.align_offset(align_of::<Details>());
        let (details, text_at) =
            (buffer.wrapping_add(start).cast::<Details>(), start + size_of::<Details>());
        let h_name = buffer.wrapping_add(text_at);
        if copy_text(&name, h_name, room.saturating_sub(text_at)).is_err() {
            return store(reason, NETDB_INTERNAL).map(|()| libc::ERANGE);
        }
        details.write(Details {
            list: [(&raw mut (*details).address).cast(), null_mut()],
            address: [0; 16],
        });
        (&mut (*details).address)[..address.len()].copy_from_slice(&address);
        let h_addr_list = (&raw mut (*details).list).cast::<*mut c_char>();
        let h_length = address.len() as c_int;
        *entry =
            hostent { h_name, h_aliases: h_addr_list.add(1), h_addrtype, h_length, h_addr_list };
        store(out, entry).map(|()| 0)
    }
}

fn store_statically(host: Found) -> Result<*mut hostent> {
    use core::cell::UnsafeCell;
    use core::mem::MaybeUninit;
    std::thread_local! {
        static RESULT: UnsafeCell<MaybeUninit<(hostent, [c_char; 128])>> =
            const { UnsafeCell::new(MaybeUninit::uninit()) };
    }
    let (place, mut found) =
        (RESULT.with(|result| result.get().cast::<(hostent, [c_char; 128])>()), null_mut());
    // SAFETY: the memory is this thread's. As with libc's, the result lasts until the next call.
    unsafe {
        let memory = (&raw mut (*place).0, (&raw mut (*place).1).cast(), 128);
        store_host(host, memory, &mut found, __h_errno_location())?;
    }
    Ok(found)
}
