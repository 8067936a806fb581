//! libc's own functions, whatever the hooks do.

#[allow(unused_imports)] // the table is whole, whether or not a build needs all of it
pub(crate) use super::{
    batch::real::*, close::real::*, connection::real::*, epoll::real::*, file::real::*,
    file_lock::real::*, finish::real::*, hostent::real::*, locks::real::*, names::real::*,
    open::real::*, poll::real::*, sendfile::real::*, signals::real::*, sleep::real::*,
    socket::real::*, spellings::real::*, state::real::*, syscall::real::*, transfer::real::*,
};

/// The C library as the scheduler sees it, so that it does not call the hooks.
///
/// `sigaction` and `signal` are the hooks'. The scheduler keeps the handler that it replaces and
/// calls it later, so it has to see the program's handler, as the program does. So is `syscall`,
/// which is variadic, and whose hook passes on all that the scheduler asks of it.
#[allow(unused_imports)]
pub(crate) mod for_scheduler {
    pub(crate) use libc::*;

    pub(crate) use super::{
        accept, accept4, clock_nanosleep, close, connect, dup2, dup3, epoll_pwait, epoll_wait,
        fdatasync, fsync, getaddrinfo, getnameinfo, getsockopt, nanosleep, open, openat, poll,
        ppoll, pread, preadv2, pthread_cond_broadcast, pthread_cond_signal, pthread_key_create,
        pthread_setspecific, pwrite, pwritev2, read, readv, recv, recvfrom, recvmsg, sched_yield,
        send, sendmsg, sendto, wait4, waitid, waitpid, write, writev,
    };
    pub(crate) use crate::hook::finish::join_own_thread as pthread_join;
    use crate::tools::{acquire, release};

    pub(crate) unsafe fn fcntl(fd: c_int, command: c_int, argument: c_int) -> c_int {
        // SAFETY: the caller's contract.
        unsafe { super::fcntl(fd, command, argument as usize) }
    }

    // When ThreadSanitizer stands in front of the hooks, going past them also goes past it. So
    // these tell it what the lock means.

    pub(crate) unsafe fn pthread_mutex_lock(lock: *mut pthread_mutex_t) -> c_int {
        // SAFETY: the caller's contract.
        let code = unsafe { super::pthread_mutex_lock(lock) };
        acquire(lock);
        code
    }

    pub(crate) unsafe fn pthread_mutex_unlock(lock: *mut pthread_mutex_t) -> c_int {
        release(lock);
        // SAFETY: the caller's contract.
        unsafe { super::pthread_mutex_unlock(lock) }
    }

    pub(crate) unsafe fn pthread_cond_wait(
        condition: *mut pthread_cond_t,
        lock: *mut pthread_mutex_t,
    ) -> c_int {
        release(lock);
        // SAFETY: the caller's contract.
        let code = unsafe { super::pthread_cond_wait(condition, lock) };
        acquire(lock);
        code
    }

    pub(crate) unsafe fn pthread_cond_timedwait(
        condition: *mut pthread_cond_t,
        lock: *mut pthread_mutex_t,
        until: *const libc::timespec,
    ) -> c_int {
        release(lock);
        // SAFETY: the caller's contract.
        let code = unsafe { super::pthread_cond_timedwait(condition, lock, until) };
        acquire(lock);
        code
    }
}
