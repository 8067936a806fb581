//! Reading and writing descriptors of any kind.

use core::ffi::{CStr, c_int, c_short, c_uint, c_void};
use core::mem::{ManuallyDrop, zeroed};

pub(crate) use super::c::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, STDERR_FILENO, pollfd};
use super::{Errno, Result, c, check, plain};

/// A descriptor that is closed when dropped.
pub(crate) struct Owned(pub(crate) c_int);

impl Owned {
    pub(crate) fn release(self) -> c_int {
        ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = close(self.0);
    }
}

/// The descriptor is gone whatever the result, so an interruption is no failure.
pub(crate) fn close(fd: c_int) -> Result<()> {
    match plain::close(fd) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error),
    }
}

pub(crate) fn open(path: &CStr, flags: c_int, mode: c_uint) -> Result<Owned> {
    // SAFETY: the path is a C string.
    check(unsafe { c::open(path.as_ptr(), flags | c::O_CLOEXEC, mode) }).map(Owned)
}

/// The type bits of the file's mode.
pub(crate) fn file_type(fd: c_int) -> Result<c::mode_t> {
    // SAFETY: all zeros is a valid `stat`, and it is writable.
    unsafe {
        let mut status: c::stat = zeroed();
        check(c::fstat(fd, &mut status))?;
        Ok(status.st_mode & c::S_IFMT)
    }
}

/// The commands of `fcntl` that take an integer, or nothing.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(super) enum Control {
    Duplicate = c::F_DUPFD_CLOEXEC,
    GetCloseOnExec = c::F_GETFD,
    GetFlags = c::F_GETFL,
    SetFlags = c::F_SETFL,
    SetCloseOnExec = c::F_SETFD,
    #[cfg(not(target_os = "linux"))]
    SetNoSigpipe = 73,
    #[cfg(not(target_os = "linux"))]
    GetNoSigpipe = 74,
}

pub(super) fn control(fd: c_int, command: Control, argument: c_int) -> Result<c_int> {
    // SAFETY: the command takes no pointer.
    check(unsafe { c::fcntl(fd, command as c_int, argument) })
}

/// The flags of the open file, such as `O_NONBLOCK`. Every copy of the descriptor shares them.
pub(crate) fn flags(fd: c_int) -> Result<c_int> {
    control(fd, Control::GetFlags, 0)
}

pub(crate) fn set_flags(fd: c_int, flags: c_int) -> Result<()> {
    control(fd, Control::SetFlags, flags).map(drop)
}

pub(crate) fn set_close_on_exec(fd: c_int) -> Result<()> {
    control(fd, Control::SetCloseOnExec, c::FD_CLOEXEC).map(drop)
}

/// `poll` on one descriptor. Returns its `revents`. A negative timeout means no limit.
pub(crate) fn poll(fd: c_int, events: c_short, milliseconds: c_int) -> Result<c_short> {
    let mut entry = c::pollfd { fd, events, revents: 0 };
    // SAFETY: there is one entry.
    check(unsafe { c::poll(&mut entry, 1, milliseconds) })?;
    Ok(entry.revents)
}

/// `poll` with no time to wait.
pub(crate) fn poll_now(entries: &mut [pollfd]) -> Result<()> {
    loop {
        // SAFETY: there are that many entries.
        match check(unsafe { c::poll(entries.as_mut_ptr(), entries.len() as c::nfds_t, 0) }) {
            Err(Errno::INTR) => {}
            result => return result.map(drop),
        }
    }
}

pub(crate) fn write(fd: c_int, bytes: &[u8]) -> Result<usize> {
    // SAFETY: the bytes are readable.
    count(unsafe { c::write(fd, bytes.as_ptr().cast::<c_void>(), bytes.len()) })
}

/// For the calls that return a number of bytes.
#[inline]
pub(crate) fn count(result: isize) -> Result<usize> {
    check(result).map(|count| count as usize)
}
