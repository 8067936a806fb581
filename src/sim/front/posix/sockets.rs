//! Making sockets, and connecting them.

use core::ffi::{c_int, c_void};

use libc::{sockaddr, socklen_t};

use crate::sched::sys::Errno;
use crate::sim::kernel::{address_bytes, readable, store, store_address};
use crate::sim::model::fail_if;

simulated! {
    fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
        |process| process.socket(family, kind, protocol)
    }
    fn socketpair(family: c_int, kind: c_int, protocol: c_int, ends: *mut [c_int; 2]) -> c_int {
        |process| store(ends, process.socketpair(family, kind, protocol)?)
    }
    fn bind(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
        |process| process.bind(fd, address_bytes(address, size).ok_or(Errno::INVAL)?)
    }
    fn listen(fd: c_int, backlog: c_int) -> c_int { |process| process.listen(fd, backlog) }
    fn shutdown(fd: c_int, how: c_int) -> c_int { |process| process.shutdown(fd, how) }
    fn getsockname(fd: c_int, out: *mut sockaddr, size: *mut socklen_t) -> c_int {
        |process| process.address_of(fd, false, |bytes| store_address(bytes, out, size))
    }
    fn getpeername(fd: c_int, out: *mut sockaddr, size: *mut socklen_t) -> c_int {
        |process| process.address_of(fd, true, |bytes| store_address(bytes, out, size))
    }
    fn setsockopt(
        fd: c_int, level: c_int, name: c_int, value: *const c_void, size: socklen_t,
    ) -> c_int {
        |process| process.setsockopt(fd, level, name, readable(value.cast(), size as usize)?)
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn getsockopt(fd, level, name, out, size) {
            |process| {
                fail_if(out.is_null() || size.is_null(), libc::EFAULT)?;
                let bytes = process.getsockopt(fd, level, name)?;
                *size = (*size).min(bytes.len() as socklen_t);
                out.cast::<u8>().copy_from(bytes.as_ptr(), *size as usize);
                Ok(())
            }
        }
        fn connect(fd, address, size) {
            |process| {
                process.connect(fd, address_bytes(address, size).ok_or(Errno::INVAL)?)
            }
        }
        fn accept(fd, peer, size) {
            |process| process.accept4(fd, 0, |bytes| store_address(bytes, peer, size))
        }
        fn accept4(fd, peer, size, flags) {
            |process| process.accept4(fd, flags, |bytes| store_address(bytes, peer, size))
        }
    }
}
