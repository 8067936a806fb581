//! Reading and writing descriptors of any kind.

use core::ffi::{CStr, c_int, c_short, c_uint, c_void};
use core::mem::{ManuallyDrop, zeroed};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub(crate) use super::c::{
    O_ACCMODE, O_NONBLOCK, O_RDONLY, POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, STDERR_FILENO,
    pollfd,
};
use super::{Errno, Result, c, check, native, plain};
use crate::sched::seam;

/// A descriptor that is closed when dropped.
pub(crate) struct Owned(pub(crate) c_int);

/// Whether the program has been seen to run with standard input, output or error closed.
static STANDARD_NUMBER_WAS_FREE: AtomicBool = AtomicBool::new(false);

impl Owned {
    /// Takes a new, close-on-exec descriptor, and moves it if its number is 0, 1 or 2. There it
    /// would get what the program prints.
    #[inline]
    pub(crate) fn above_standard(fd: c_int) -> Result<Self> {
        let new = Self(fd);
        if fd > STDERR_FILENO {
            return Ok(new);
        }
        STANDARD_NUMBER_WAS_FREE.store(true, Relaxed);
        copy_above_standard(fd)
    }

    pub(crate) fn release(self) -> c_int {
        ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = close(self.0);
    }
}

/// A close-on-exec copy, whose number is none of 0, 1 and 2.
pub(crate) fn copy_above_standard(fd: c_int) -> Result<Owned> {
    match control(fd, Control::Duplicate, STDERR_FILENO + 1) {
        // The process's limit is below that number.
        Err(Errno::INVAL) => Err(Errno::MFILE),
        result => result.map(Owned),
    }
}

/// Fails unless a new descriptor above 2 could be made now. `fd` is any that is open.
pub(super) fn check_for_free_number(fd: c_int) -> Result<()> {
    copy_above_standard(fd).map(drop)
}

/// Whether a new descriptor may have to be moved, which can fail when it is too late to undo.
#[cfg(not(kqueue))]
pub(super) fn may_get_standard_number() -> bool {
    STANDARD_NUMBER_WAS_FREE.load(Relaxed)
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

pub(crate) fn status(fd: c_int) -> Result<c::stat> {
    // SAFETY: all zeros is a valid `stat`, and it is writable.
    unsafe {
        let mut status = zeroed();
        check(c::fstat(fd, &mut status)).map(|_| status)
    }
}

/// The type bits of a file's mode. With `AT_SYMLINK_NOFOLLOW` in `flags`, a link counts as itself.
pub(crate) fn type_at(path: &CStr, flags: c_int) -> Result<c::mode_t> {
    // SAFETY: as in `status`, and the path is a C string.
    unsafe {
        let mut status: c::stat = zeroed();
        check(c::fstatat(c::AT_FDCWD, path.as_ptr(), &mut status, flags))?;
        Ok(status.st_mode & c::S_IFMT)
    }
}

pub(crate) fn unlink(path: &CStr) -> Result<()> {
    // SAFETY: the path is a C string.
    check(unsafe { c::unlink(path.as_ptr()) }).map(drop)
}

pub(crate) fn is_terminal(fd: c_int) -> bool {
    plain::isatty(fd) == Ok(1)
}

/// Moves the file's position, and returns the new one.
pub(crate) fn seek_by(fd: c_int, bytes: c::off_t) -> Result<c::off_t> {
    plain::lseek(fd, bytes, c::SEEK_CUR)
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
    #[cfg(kqueue)]
    SetNoSigpipe = 73,
    #[cfg(kqueue)]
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
            result => {
                return result.and_then(|_| entries.iter_mut().try_for_each(native::amend_poll));
            }
        }
    }
}

/// The `revents` of the descriptor now, or `EAGAIN` if it has none.
pub(crate) fn ready_events(fd: c_int, events: c_short) -> Result<c_short> {
    let mut entry = [pollfd { fd, events, revents: 0 }];
    poll_now(&mut entry)?;
    match entry[0].revents {
        ready if fd < 0 || ready & POLLNVAL != 0 => Err(Errno::BADF),
        0 => Err(Errno::AGAIN),
        ready => Ok(ready),
    }
}

#[inline]
pub(crate) fn part(buffer: *const c_void, length: usize) -> c::iovec {
    c::iovec { iov_base: buffer.cast_mut(), iov_len: length }
}

pub(crate) fn write(fd: c_int, bytes: &[u8]) -> Result<usize> {
    // SAFETY: the bytes are readable.
    count(unsafe { c::write(fd, bytes.as_ptr().cast::<c_void>(), bytes.len()) })
}

/// Blocks the thread until all is written, whatever the mode of the descriptor.
pub(crate) fn write_all(fd: c_int, mut rest: &[u8]) -> Result<()> {
    if let Some(result) = seam::write_at_once(fd, rest) {
        return result;
    }
    while !rest.is_empty() {
        match native::without_sigpipe(fd, || write(fd, rest)) {
            Ok(count) => rest = &rest[count..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => _ = poll(fd, POLLOUT, -1),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// For the calls that return a number of bytes.
#[inline]
pub(crate) fn count(result: isize) -> Result<usize> {
    check(result).map(|count| count as usize)
}
