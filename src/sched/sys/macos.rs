//! The system calls that macOS has in a form of its own. linux.rs says what each promises.
//!
//! The tests compile this file on Linux too, so it may use only what both systems' C libraries
//! declare.

use core::ffi::{c_int, c_short, c_void};
use core::ptr::null_mut;

use super::io::{
    self, Control, POLLIN, POLLNVAL, POLLOUT, control, count, set_close_on_exec, set_flags,
};
use super::{Errno, IoAddress, Owned, Result, c, check, plain};

/// With `MSG_DONTWAIT` alone, `send` still waits for room. The kernel honours `MSG_NBIO`, which it
/// uses itself for FIFOs and leaves out of the public headers.
pub(crate) const SEND_NOW: c_int = c::MSG_DONTWAIT | MSG_NBIO;

const MSG_NBIO: c_int = 0x20000;

fn configure(fd: c_int) -> Result<Owned> {
    let fd = Owned::above_standard(fd)?;
    set_close_on_exec(fd.0)?;
    set_flags(fd.0, c::O_NONBLOCK)?;
    Ok(fd)
}

pub(crate) fn socket(family: c_int, kind: c_int) -> Result<Owned> {
    configure(plain::socket(family, kind, 0)?)
}

/// # Safety
/// `peer` is null or writable.
pub(crate) unsafe fn accept(fd: c_int, peer: *mut IoAddress) -> Result<Owned> {
    // The kernel drops a connection for which it has no descriptor.
    io::check_for_free_number(fd)?;
    // SAFETY: the caller's contract.
    configure(check(unsafe {
        let (address, length) = IoAddress::as_output(peer);
        c::accept(fd, address, length)
    })?)
}

pub(crate) fn is_connection_error(_: c_int, error: Errno) -> bool {
    error == Errno(c::ECONNABORTED)
}

pub(crate) fn pipe() -> Result<[Owned; 2]> {
    let mut fds = [0; 2];
    // SAFETY: there is room for two.
    check(unsafe { c::pipe(fds.as_mut_ptr()) })?;
    let [reader, writer] = fds.map(configure);
    Ok([reader?, writer?])
}

/// A pipe has the same type, but lies on no device.
pub(crate) fn is_named_fifo(fd: c_int) -> Result<bool> {
    let status = io::status(fd)?;
    Ok(status.st_mode & c::S_IFMT == c::S_IFIFO && status.st_dev != 0)
}

/// `poll` is built on a kqueue. So it calls most devices invalid, and misses the end of a FIFO.
/// `select` gets both right.
pub(super) fn amend_poll(entry: &mut c::pollfd) -> Result<()> {
    let is_doubtful = match entry.revents {
        POLLNVAL => io::flags(entry.fd).is_ok(),
        0 => entry.fd >= 0 && is_named_fifo(entry.fd) == Ok(true),
        _ => false,
    };
    if is_doubtful {
        entry.revents = select_now(entry.fd, entry.events)?;
    }
    Ok(())
}

unsafe extern "C" {
    /// Under this name it takes sets of any size.
    #[cfg_attr(target_os = "macos", link_name = "select$DARWIN_EXTSN")]
    fn select(n: c_int, r: *mut u64, w: *mut u64, e: *mut u64, timeout: *mut c::timeval) -> c_int;
}

fn select_now(fd: c_int, events: c_short) -> Result<c_short> {
    let (word, bit) = (fd as usize / 64, 1 << (fd % 64));
    let mut sets = Vec::new();
    sets.try_reserve_exact(2 * (word + 1))?;
    sets.resize(2 * (word + 1), 0);
    let (read, write) = sets.split_at_mut(word + 1);
    read[word] = if events & POLLIN != 0 { bit } else { 0 };
    write[word] = if events & POLLOUT != 0 { bit } else { 0 };
    let mut now = c::timeval { tv_sec: 0, tv_usec: 0 };
    // SAFETY: each set has a bit for every number up to `fd`.
    check(unsafe { select(fd + 1, read.as_mut_ptr(), write.as_mut_ptr(), null_mut(), &mut now) })?;
    let event = |set: &[u64], event| if set[word] != 0 { event } else { 0 };
    Ok(event(read, POLLIN) | event(write, POLLOUT))
}

pub(crate) fn is_path_only(_: c_int) -> bool {
    false
}

pub(crate) fn report_draining(_: c_int, _: bool) {}

pub(crate) fn is_bare_tcp(_: c_int) -> bool {
    false
}

/// macOS never says that nothing is left, and its `EVFILT_READ` does not report an urgent mark.
///
/// # Safety
/// As for `recv`.
pub(crate) unsafe fn receive(
    fd: c_int,
    buffer: *mut c_void,
    length: usize,
) -> Result<(usize, Option<bool>)> {
    // SAFETY: the caller's contract.
    Ok((count(unsafe { c::recv(fd, buffer, length, c::MSG_DONTWAIT) })?, None))
}

pub(crate) fn reopen_terminal(_: c_int, _: &c::stat, _: c_int) -> Option<Owned> {
    None
}

/// Only a read could tell, and that would take data.
pub(crate) const CAN_SEE_FIFO_WRITERS: bool = false;

pub(crate) fn fifo_has_writer(_: c_int) -> Result<bool> {
    Err(Errno::OPNOTSUPP)
}

pub(crate) enum Direction {
    In,
    Out,
}

/// macOS has no such call.
///
/// # Safety
/// As on Linux.
pub(crate) unsafe fn transfer_now(
    _: c_int,
    _: Direction,
    _: *const c::iovec,
    _: c_int,
    _: c::off_t,
) -> Result<usize> {
    Err(Errno::OPNOTSUPP)
}

pub(crate) fn times_slept() -> u64 {
    0
}

pub(crate) const UNCACHED: c_int = 0;

/// # Safety
/// As on Linux.
pub(crate) unsafe fn write_quietly(
    _: c_int,
    _: *const c::iovec,
    _: c_int,
) -> Option<Result<usize>> {
    None
}

pub(crate) fn without_sigpipe(fd: c_int, write: impl FnOnce() -> Result<usize>) -> Result<usize> {
    let before = control(fd, Control::GetNoSigpipe, 0)?;
    control(fd, Control::SetNoSigpipe, 1)?;
    let result = write();
    let _ = control(fd, Control::SetNoSigpipe, before);
    result
}
