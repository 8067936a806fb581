//! The system calls that Linux has in a form of its own. macos.rs has the same functions.

use core::ffi::c_int;
use core::ptr::null_mut;

use super::signal::SignalSet;
use super::{Errno, IoAddress, Owned, Result, c, check, plain, timespec};

const NEW_SOCKET: c_int = c::SOCK_NONBLOCK | c::SOCK_CLOEXEC;

/// Like every descriptor that is made here, it is non-blocking and close-on-exec.
pub(crate) fn socket(family: c_int, kind: c_int) -> Result<Owned> {
    plain::socket(family, kind | NEW_SOCKET, 0).map(Owned)
}

/// # Safety
/// `peer` is null or writable.
pub(crate) unsafe fn accept(fd: c_int, peer: *mut IoAddress) -> Result<Owned> {
    // SAFETY: the caller's contract.
    unsafe {
        let (address, length) = IoAddress::as_output(peer);
        check(c::accept4(fd, address, length, NEW_SOCKET)).map(Owned)
    }
}

pub(crate) fn pipe() -> Result<[Owned; 2]> {
    let mut fds = [0; 2];
    // SAFETY: there is room for two.
    check(unsafe { c::pipe2(fds.as_mut_ptr(), c::O_NONBLOCK | c::O_CLOEXEC) })?;
    Ok(fds.map(Owned))
}

/// Which way bytes go in `transfer_now`.
pub(crate) enum Direction {
    In,
    Out,
}

/// `preadv` or `pwritev`, but gives `EAGAIN` where it would wait, whatever the descriptor's flags.
/// An offset of -1 is the file's position. `EOPNOTSUPP` if that cannot be had for this file.
///
/// # Safety
/// As for those calls.
pub(crate) unsafe fn transfer_now(
    fd: c_int,
    direction: Direction,
    parts: *const c::iovec,
    count: c_int,
    offset: c::off_t,
) -> Result<usize> {
    // SAFETY: the caller's contract.
    let result = super::io::count(unsafe {
        match direction {
            Direction::In => c::preadv2(fd, parts, count, offset, c::RWF_NOWAIT),
            Direction::Out => c::pwritev2(fd, parts, count, offset, c::RWF_NOWAIT),
        }
    });
    if result == Err(Errno::NOSYS) { Err(Errno::OPNOTSUPP) } else { result }
}

/// Whether reads of the file bypass the page cache, and so always wait for the device.
pub(crate) fn is_uncached(fd: c_int) -> Result<bool> {
    Ok(super::io::flags(fd)? & c::O_DIRECT != 0)
}

/// Blocks `SIGPIPE` around a write, and takes the one that it raises.
pub(crate) fn without_sigpipe(_: c_int, write: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let pipe = SignalSet::of(c::SIGPIPE);
    let mask = pipe.block();
    // One that was blocked and pending before is the program's.
    let was_pending = mask.contains(c::SIGPIPE) && SignalSet::pending().contains(c::SIGPIPE);
    let result = write();
    // A write that a departing reader cuts short raises it too, and reports a count.
    if result != Err(Errno::AGAIN) && !was_pending {
        // SAFETY: the set and the time are readable.
        unsafe { c::sigtimedwait(&pipe.0, null_mut(), &timespec(0)) };
    }
    mask.set_as_mask();
    result
}
