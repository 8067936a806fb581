//! Making sockets, connecting them, and their messages.

use core::ffi::{c_int, c_uint, c_void};

use libc::{mmsghdr, msghdr, sockaddr, socklen_t, timespec};

use crate::hook::times::limit_of;
use crate::sched::sys::Errno;
use crate::sim::kernel::{
    Parts, address_bytes, one_part, readable, required, store, store_address, writable,
};

system_calls! { |process|
    fn socket(family: c_int, kind: c_int, protocol: c_int) { process.socket(family, kind, protocol) }
    fn socketpair(family: c_int, kind: c_int, protocol: c_int, ends: *mut [c_int; 2]) {
        store(ends, process.socketpair(family, kind, protocol)?)
    }
    fn bind(fd: c_int, address: *const sockaddr, size: socklen_t) {
        process.bind(fd, address_bytes(address, size).ok_or(Errno::INVAL)?)
    }
    fn listen(fd: c_int, backlog: c_int) { process.listen(fd, backlog) }
    fn connect(fd: c_int, address: *const sockaddr, size: socklen_t) {
        process.connect(fd, address_bytes(address, size).ok_or(Errno::INVAL)?)
    }
    fn accept(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t) {
        accept4(process, fd, peer, size, 0)
    }
    fn accept4(fd: c_int, peer: *mut sockaddr, size: *mut socklen_t, flags: c_int) {
        process.accept4(fd, flags, |bytes| store_address(bytes, peer, size))
    }
    fn shutdown(fd: c_int, how: c_int) {
        process.compete();
        process.shutdown(fd, how)
    }
    fn getsockname(fd: c_int, out: *mut sockaddr, size: *mut socklen_t) {
        process.address_of(fd, false, |bytes| store_address(bytes, out, size))
    }
    fn getpeername(fd: c_int, out: *mut sockaddr, size: *mut socklen_t) {
        process.address_of(fd, true, |bytes| store_address(bytes, out, size))
    }
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const u8, size: socklen_t) {
        process.setsockopt(fd, level, name, readable(value, size as usize)?)
    }
    fn getsockopt(fd: c_int, level: c_int, name: c_int, out: *mut u8, size: *mut socklen_t) {
        let (size, bytes) = (required(size)?, process.getsockopt(fd, level, name)?);
        *size = (*size).min(bytes.len() as socklen_t);
        writable(out, *size as usize).map(|into| into.copy_from_slice(&bytes[..into.len()]))
    }

    fn recvfrom(
        fd: c_int, into: *mut c_void, length: usize, flags: c_int, from: *mut sockaddr,
        size: *mut socklen_t,
    ) {
        let tell = |address: &[u8]| store_address(address, from, size);
        Ok(process.recvfrom(fd, Parts::new(&one_part(into, length))?, flags, tell)?.0)
    }
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) { process.recvmsg(fd, message, flags) }
    fn recvmmsg(fd: c_int, all: *mut mmsghdr, count: c_uint, flags: c_int, time: *const timespec) {
        process.recvmmsg(fd, all, count, flags, limit_of(time)?)
    }
    fn sendto(
        fd: c_int, from: *const c_void, length: usize, flags: c_int, to: *const sockaddr,
        size: socklen_t,
    ) {
        process.sendto(fd, Parts::new(&one_part(from, length))?, address_bytes(to, size), flags)
    }
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) {
        process.sendmsg(fd, message, flags)
    }
    fn sendmmsg(fd: c_int, all: *mut mmsghdr, count: c_uint, flags: c_int) {
        process.sendmmsg(fd, all, count, flags)
    }
}
