//! Reading, writing, sending and receiving.

use crate::hook::times::limit_of;
use crate::sim::kernel::{Parts, address_bytes, one_part, store_address};

diverted! {
    fn read(fd, buffer, length) {
        on fd |process| process.read(fd, Parts::new(&one_part(buffer, length))?)
    }
    fn readv(fd, parts, count) { on fd |process| process.readv(fd, parts, count) }
    fn write(fd, buffer, length) {
        on fd |process| process.write(fd, Parts::new(&one_part(buffer, length))?)
    }
    fn writev(fd, parts, count) { on fd |process| process.writev(fd, parts, count) }
    fn recv(fd, buffer, length, flags) {
        |process| Ok(process.recvfrom(fd, Parts::new(&one_part(buffer, length))?, flags, |_| {})?.0)
    }
    fn recvfrom(fd, buffer, length, flags, from, size) {
        |process| {
            let tell = |address: &[u8]| store_address(address, from, size);
            Ok(process.recvfrom(fd, Parts::new(&one_part(buffer, length))?, flags, tell)?.0)
        }
    }
    fn recvmsg(fd, message, flags) { |process| process.recvmsg(fd, message, flags) }
    fn send(fd, buffer, length, flags) {
        |process| process.sendto(fd, Parts::new(&one_part(buffer, length))?, None, flags)
    }
    fn sendto(fd, buffer, length, flags, to, size) {
        |process| {
            let to = address_bytes(to, size);
            process.sendto(fd, Parts::new(&one_part(buffer, length))?, to, flags)
        }
    }
    fn sendmsg(fd, message, flags) { |process| process.sendmsg(fd, message, flags) }
    fn sendmmsg(fd, messages, count, flags) {
        |process| process.sendmmsg(fd, messages, count, flags)
    }
    fn recvmmsg(fd, messages, count, flags, timeout) {
        |process| process.recvmmsg(fd, messages, count, flags, limit_of(timeout)?)
    }
}
