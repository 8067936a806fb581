//! The C library. Every call of it goes through this module.

pub(crate) use libc::*;

#[cfg(all(kqueue, target_os = "linux"))]
pub(crate) use super::kevent::*;

/// A build with hooks defines many of libc's names itself. These are the functions that those hide.
#[cfg(feature = "hook")]
#[allow(unused_imports)]
pub(crate) use crate::hook::real::for_scheduler::{
    accept, accept4, clock_nanosleep, close, connect, dup2, dup3, epoll_pwait, epoll_wait, fcntl,
    fdatasync, fsync, getaddrinfo, getnameinfo, getsockopt, nanosleep, open, openat, poll, ppoll,
    pread, preadv2, pthread_cond_broadcast, pthread_cond_signal, pthread_cond_timedwait,
    pthread_cond_wait, pthread_join, pthread_key_create, pthread_mutex_lock, pthread_mutex_unlock,
    pthread_setspecific, pwrite, pwritev2, read, readv, recv, recvfrom, recvmsg, sched_yield, send,
    sendmsg, sendto, wait4, waitid, waitpid, write, writev,
};
