//! Making sockets, connecting them, and their messages.

forwarded! {
    socket(family, kind, protocol) -> c_int;
    socketpair(family, kind, protocol, ends) -> c_int;
    bind(fd, address, size) -> c_int;
    listen(fd, backlog) -> c_int;
    shutdown(fd, how) -> c_int;
    getsockname(fd, out, size) -> c_int;
    getpeername(fd, out, size) -> c_int;
    setsockopt(fd, level, name, value, size) -> c_int;
}

pub(super) mod diverted {
    handed_on! {
        getsockopt(fd, level, name, out, size);
        connect(fd, address, size);
        accept(fd, peer, size);
        accept4(fd, peer, size, flags);
        recvfrom(fd, into, length, flags, from, size);
        recvmsg(fd, message, flags);
        recvmmsg(fd, messages, count, flags, time);
        sendto(fd, from, length, flags, to, size);
        sendmsg(fd, message, flags);
        sendmmsg(fd, messages, count, flags);
    }

    diverted! {
        fn recv(fd, into, length, flags) { |it| system_call!(it, recvfrom(fd, into, length, flags, 0, 0)) }
        fn send(fd, from, length, flags) { |it| system_call!(it, sendto(fd, from, length, flags, 0, 0)) }
    }
}
