//! The system calls that differ between Linux and the BSDs.

use core::ffi::c_int;

use crate::sched::os::{Result, check};

/// A descriptor that is closed when dropped.
pub(crate) struct Owned(pub(super) c_int);

impl Owned {
    pub(super) fn release(self) -> c_int {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { libc::close(self.0) };
    }
}

pub(super) fn fcntl(fd: c_int, command: c_int, argument: c_int) -> Result<c_int> {
    // SAFETY: all the commands that we use take an integer.
    check(unsafe { libc::fcntl(fd, command, argument) })
}

pub(super) fn enable(fd: c_int, level: c_int, option: c_int, on: bool) -> Result<()> {
    let value = c_int::from(on);
    let size = size_of_val(&value) as _;
    // SAFETY: the value is readable.
    check(unsafe { libc::setsockopt(fd, level, option, (&raw const value).cast(), size) }).map(drop)
}

pub(super) fn option(fd: c_int, level: c_int, option: c_int) -> Result<c_int> {
    let (mut value, mut size) = (0, size_of::<c_int>() as _);
    // SAFETY: both are writable.
    check(unsafe { libc::getsockopt(fd, level, option, (&raw mut value).cast(), &mut size) })?;
    Ok(value)
}

#[cfg(target_os = "linux")]
mod native {
    use super::*;
    use crate::sched::os::{Errno, no_signals};
    use core::ptr::null_mut;

    const NEW_SOCKET: c_int = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

    pub(crate) fn socket(family: c_int, kind: c_int) -> Result<Owned> {
        // SAFETY: no preconditions.
        check(unsafe { libc::socket(family, kind | NEW_SOCKET, 0) }).map(Owned)
    }

    /// # Safety
    /// As for `accept`.
    pub(crate) unsafe fn accept(
        fd: c_int,
        address: *mut libc::sockaddr,
        length: *mut libc::socklen_t,
    ) -> Result<c_int> {
        // SAFETY: the caller's contract.
        check(unsafe { libc::accept4(fd, address, length, NEW_SOCKET) })
    }

    pub(crate) fn pipe() -> Result<[Owned; 2]> {
        let mut fds = [0; 2];
        // SAFETY: there is room for two.
        check(unsafe { libc::pipe2(fds.as_mut_ptr(), libc::O_NONBLOCK | libc::O_CLOEXEC) })?;
        Ok(fds.map(Owned))
    }

    /// Blocks `SIGPIPE` around a write, and takes the one that it raises.
    pub(crate) fn without_sigpipe(
        _: c_int,
        write: impl FnOnce() -> Result<isize>,
    ) -> Result<isize> {
        let (mut pipe, mut mask, mut pending) = (no_signals(), no_signals(), no_signals());
        // SAFETY: the sets are initialised.
        unsafe {
            libc::sigaddset(&mut pipe, libc::SIGPIPE);
            libc::pthread_sigmask(libc::SIG_BLOCK, &pipe, &mut mask);
            // One that was blocked and pending before is the program's.
            let was_pending = libc::sigismember(&mask, libc::SIGPIPE) == 1
                && libc::sigpending(&mut pending) == 0
                && libc::sigismember(&pending, libc::SIGPIPE) == 1;
            let result = write();
            // A write that a departing reader cuts short raises it too, and reports a count.
            if result != Err(Errno::AGAIN) && !was_pending {
                libc::sigtimedwait(&pipe, null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 });
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            result
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod native {
    use super::*;

    const F_SETNOSIGPIPE: c_int = 73;
    const F_GETNOSIGPIPE: c_int = 74;

    fn configure(fd: Owned) -> Result<Owned> {
        fcntl(fd.0, libc::F_SETFD, libc::FD_CLOEXEC)?;
        fcntl(fd.0, libc::F_SETFL, libc::O_NONBLOCK)?;
        Ok(fd)
    }

    pub(crate) fn socket(family: c_int, kind: c_int) -> Result<Owned> {
        // SAFETY: no preconditions.
        configure(Owned(check(unsafe { libc::socket(family, kind, 0) })?))
    }

    /// # Safety
    /// As for `accept`.
    pub(crate) unsafe fn accept(
        fd: c_int,
        address: *mut libc::sockaddr,
        length: *mut libc::socklen_t,
    ) -> Result<c_int> {
        // SAFETY: the caller's contract.
        configure(Owned(check(unsafe { libc::accept(fd, address, length) })?)).map(Owned::release)
    }

    pub(crate) fn pipe() -> Result<[Owned; 2]> {
        let mut fds = [0; 2];
        // SAFETY: there is room for two.
        check(unsafe { libc::pipe(fds.as_mut_ptr()) })?;
        let [reader, writer] = fds.map(Owned);
        Ok([configure(reader)?, configure(writer)?])
    }

    pub(crate) fn without_sigpipe(
        fd: c_int,
        write: impl FnOnce() -> Result<isize>,
    ) -> Result<isize> {
        let before = fcntl(fd, F_GETNOSIGPIPE, 0)?;
        fcntl(fd, F_SETNOSIGPIPE, 1)?;
        let result = write();
        let _ = fcntl(fd, F_SETNOSIGPIPE, before);
        result
    }
}

pub(crate) use native::without_sigpipe;
pub(super) use native::{accept, pipe, socket};
