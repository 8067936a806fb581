//! `poll`, `select` and epoll.

forwarded! {
    epoll_create(size) -> c_int;
    epoll_create1(flags) -> c_int;
    epoll_ctl(instance, operation, fd, event) -> c_int;
}

pub(super) mod diverted {
    use core::ptr::null_mut;

    handed_on! {
        poll(fds, count, timeout);
        select(count, reads, writes, urgent, time);
        epoll_wait(fd, events, room, timeout);
        epoll_pwait(fd, events, room, timeout, mask);
        epoll_pwait2(fd, events, room, time, mask);
    }

    // These leave the caller's time as it is.
    diverted! {
        fn ppoll(fds, count, time, mask) {
            |process| {
                let mut copy = time.as_ref().copied();
                let time = copy.as_mut().map_or(null_mut(), |it| &raw mut *it);
                system_call!(process, ppoll(fds, count, time, mask))
            }
        }
        fn pselect(count, reads, writes, urgent, time, mask) {
            |process| {
                let mut copy = time.as_ref().copied();
                let time = copy.as_mut().map_or(null_mut(), |it| &raw mut *it);
                system_call!(process, pselect6(count, reads, writes, urgent, time, &raw const mask))
            }
        }
    }
}
