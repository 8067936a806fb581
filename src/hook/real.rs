//! libc's own functions, whatever the hooks do.

#[allow(unused_imports)] // the table is whole, whether or not a build needs all of it
pub(crate) use super::{
    batch::real::*, close::real::*, connection::real::*, credentials::real::*, epoll::real::*,
    file::real::*, file_lock::real::*, finish::real::*, fork::real::*, hostent::real::*,
    locks::real::*, names::real::*, open::real::*, poll::real::*, sendfile::real::*,
    signals::real::*, sleep::real::*, socket::real::*, spellings::real::*, state::real::*,
    syscall::real::*, transfer::real::*,
};

/// The C library as the scheduler sees it, so that it does not call the hooks.
///
/// `sigaction` and `signal` are the hooks'. The scheduler keeps the handler that it replaces and
/// calls it later, so it has to see the program's handler, as the program does. So is `syscall`,
/// which is variadic, and whose hook passes on all that the scheduler asks of it.
#[allow(unused_imports)]
pub(crate) mod for_scheduler {
    pub(crate) use libc::*;

    pub(crate) use crate::hook::real::{
        accept, accept4, clock_nanosleep, close, connect, dup2, dup3, epoll_pwait, epoll_wait,
        fdatasync, fsync, getaddrinfo, getnameinfo, getsockopt, nanosleep, open, openat, poll,
        ppoll, pread, preadv2, pthread_cond_broadcast, pthread_cond_signal, pthread_key_create,
        pthread_setspecific, pwrite, pwritev2, read, readv, recv, recvfrom, recvmsg, sched_yield,
        send, sendmsg, sendto, wait4, waitid, waitpid, write, writev,
    };
    use crate::hook::{define, paused};
    use crate::tools::{acquire, release};

    /// # Safety
    /// As for libc's function.
    pub(crate) unsafe fn fcntl(fd: c_int, command: c_int, argument: c_int) -> c_int {
        // SAFETY: the caller's contract.
        unsafe { super::fcntl(fd, command, argument as usize) }
    }

    /// ThreadSanitizer has seen the scheduler's threads start, and must see them joined even if it
    /// stands in front of the hooks.
    ///
    /// # Safety
    /// As for `pthread_join`.
    pub(crate) unsafe fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
        type Join = unsafe extern "C" fn(pthread_t, *mut *mut c_void) -> c_int;
        let find = || define::look_up(libc::RTLD_DEFAULT, c"__interceptor_pthread_join");
        let interceptor = crate::tools::present().then(find).filter(|address| !address.is_null());
        // SAFETY: the caller's contract, and an interceptor has the signature of its function.
        paused(|| unsafe {
            match interceptor {
                Some(address) => core::mem::transmute::<*mut c_void, Join>(address)(thread, result),
                None => super::pthread_join(thread, result),
            }
        })
    }

    // When ThreadSanitizer stands in front of the hooks, going past them also goes past it. So
    // these tell it what the lock means.

    /// # Safety
    /// As for libc's function.
    pub(crate) unsafe fn pthread_mutex_lock(lock: *mut pthread_mutex_t) -> c_int {
        // SAFETY: the caller's contract.
        let code = unsafe { super::pthread_mutex_lock(lock) };
        acquire(lock);
        code
    }

    /// # Safety
    /// As for libc's function.
    pub(crate) unsafe fn pthread_mutex_unlock(lock: *mut pthread_mutex_t) -> c_int {
        release(lock);
        // SAFETY: the caller's contract.
        unsafe { super::pthread_mutex_unlock(lock) }
    }

    /// # Safety
    /// As for libc's function.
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

    /// # Safety
    /// As for libc's function.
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
