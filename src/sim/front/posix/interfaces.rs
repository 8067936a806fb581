//! A host's network interfaces, in libc's forms. The lists are laid out as glibc's are, so that its
//! own functions free them.

use core::ffi::{c_char, c_int, c_uint};
use core::ptr::null_mut;

use libc::{ifaddrs, sockaddr_in6};

use super::define::OrErrno;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, bytes_of, sockaddr_for, store};

simulated! {
    fn getifaddrs(out: *mut *mut ifaddrs) -> c_int {
        |process| store(out, list_addresses(process)?)
    }
    fn if_nametoindex(name: *const c_char) -> c_uint {
        |process| {
            let name = bytes_of(name)?;
            let found = process.interfaces().into_iter().find(|it| it.name.to_bytes() == name);
            Ok(found.map_or(OrErrno(0, Some(Errno(libc::ENODEV))), |it| OrErrno(it.index, None)))
        }
    }
    fn if_indextoname(index: c_uint, buffer: *mut c_char) -> *mut c_char {
        |process| {
            let found = process.interfaces().into_iter().find(|it| it.index == index);
            Ok(libc::strcpy(buffer, found.ok_or(Errno(libc::ENXIO))?.name.as_ptr()))
        }
    }
    fn if_nameindex() -> *mut libc::if_nameindex {
        |process| {
            let all = process.interfaces();
            let list = allocate::<libc::if_nameindex>(all.len() + 1)?;
            for (at, it) in all.iter().enumerate() {
                let (if_index, if_name) = (it.index, libc::strdup(it.name.as_ptr()));
                list.add(at).write(libc::if_nameindex { if_index, if_name });
            }
            Ok(list)
        }
    }
}

/// The memory is zeroed.
fn allocate<T>(count: usize) -> Result<*mut T> {
    // SAFETY: the call has no precondition.
    let memory = unsafe { libc::calloc(count, size_of::<T>()) };
    if memory.is_null() { Err(Errno(libc::ENOMEM)) } else { Ok(memory.cast()) }
}

/// An entry, and room for its address, its mask and its broadcast address.
#[repr(C)]
struct Node {
    entry: ifaddrs,
    addresses: [sockaddr_in6; 3],
}

/// As on Linux, each interface has an entry of the family `AF_PACKET` too, and those come first.
fn list_addresses(process: &Process) -> Result<*mut ifaddrs> {
    let all = process.interfaces();
    let mut rows = Vec::from_iter(all.iter().map(|it| {
        let (family, (kind, address)) = (libc::AF_PACKET as u32, it.hardware);
        let head = [family.to_le_bytes(), it.index.to_ne_bytes()].concat();
        let link = [&head[..], &kind.to_ne_bytes(), &[0, address.len() as u8], &address].concat();
        (it, [Some(link), None, None])
    }));
    for it in &all {
        let row = |&[ip, mask]: &[_; 2]| [Some(ip), Some(mask), it.broadcast];
        rows.extend(it.addresses.iter().map(|pair| (it, row(pair).map(|ip| ip.map(sockaddr_for)))));
    }
    let nodes = allocate::<Node>(rows.len())?;
    for (at, (interface, addresses)) in rows.iter().enumerate() {
        // SAFETY: there is a node for each row, and no address is longer than a `sockaddr_in6`.
        unsafe {
            let node = nodes.add(at);
            let [ifa_addr, ifa_netmask, ifa_ifu] = core::array::from_fn(|index| {
                let Some(bytes) = &addresses[index] else { return null_mut() };
                let place = (&raw mut (*node).addresses[index]).cast::<u8>();
                place.copy_from(bytes.as_ptr(), bytes.len());
                place.cast()
            });
            (*node).entry = ifaddrs {
                ifa_next: if at + 1 < rows.len() { node.add(1).cast() } else { null_mut() },
                ifa_name: interface.name.as_ptr().cast_mut(),
                ifa_flags: interface.flags as c_uint,
                ifa_addr,
                ifa_netmask,
                ifa_ifu,
                ifa_data: null_mut(),
            };
        }
    }
    Ok(nodes.cast())
}
