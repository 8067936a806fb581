//! The system calls that macOS has in a form of its own. linux.rs says what each promises.

use core::ffi::c_int;

use super::io::{Control, control, set_close_on_exec, set_flags};
use super::{Errno, IoAddress, Owned, Result, c, check, plain};

fn configure(fd: Owned) -> Result<Owned> {
    set_close_on_exec(fd.0)?;
    set_flags(fd.0, c::O_NONBLOCK)?;
    Ok(fd)
}

pub(crate) fn socket(family: c_int, kind: c_int) -> Result<Owned> {
    configure(Owned(plain::socket(family, kind, 0)?))
}

/// # Safety
/// `peer` is null or writable.
pub(crate) unsafe fn accept(fd: c_int, peer: *mut IoAddress) -> Result<Owned> {
    // SAFETY: the caller's contract.
    configure(Owned(check(unsafe {
        let (address, length) = IoAddress::as_output(peer);
        c::accept(fd, address, length)
    })?))
}

pub(crate) fn pipe() -> Result<[Owned; 2]> {
    let mut fds = [0; 2];
    // SAFETY: there is room for two.
    check(unsafe { c::pipe(fds.as_mut_ptr()) })?;
    let [reader, writer] = fds.map(Owned);
    Ok([configure(reader)?, configure(writer)?])
}

pub(crate) enum Direction {
    In,
    Out,
}

/// macOS has no such call.
pub(crate) unsafe fn transfer_now(
    _: c_int,
    _: Direction,
    _: *const c::iovec,
    _: c_int,
    _: c::off_t,
) -> Result<usize> {
    Err(Errno::OPNOTSUPP)
}

pub(crate) fn is_uncached(_: c_int) -> Result<bool> {
    Ok(false)
}

pub(crate) fn without_sigpipe(fd: c_int, write: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let before = control(fd, Control::GetNoSigpipe, 0)?;
    control(fd, Control::SetNoSigpipe, 1)?;
    let result = write();
    let _ = control(fd, Control::SetNoSigpipe, before);
    result
}
