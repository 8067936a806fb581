//! The system calls that Linux has in a form of its own. macos.rs has the same functions.

use core::ffi::{CStr, c_int, c_void};
use core::mem::zeroed;
use core::ptr::null_mut;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use std::io::Write;

use super::io::{self, count, part};
use super::signal::SignalSet;
use super::{Errno, IoAddress, Owned, Result, c, check, plain, socket, timespec};

/// Keeps a `send` from blocking, even on a blocking socket.
pub(crate) const SEND_NOW: c_int = c::MSG_DONTWAIT;

const NEW_SOCKET: c_int = c::SOCK_NONBLOCK | c::SOCK_CLOEXEC;

/// Like every descriptor that is made here, it is non-blocking, close-on-exec and above 2.
pub(crate) fn socket(family: c_int, kind: c_int) -> Result<Owned> {
    Owned::above_standard(plain::socket(family, kind | NEW_SOCKET, 0)?)
}

/// # Safety
/// `peer` is null or writable.
pub(crate) unsafe fn accept(fd: c_int, peer: *mut IoAddress) -> Result<Owned> {
    // A connection that could not be moved would be lost.
    if io::may_get_standard_number() {
        io::check_for_free_number(fd)?;
    }
    // SAFETY: the caller's contract.
    unsafe {
        let (address, length) = IoAddress::as_output(peer);
        check(c::accept4(fd, address, length, NEW_SOCKET)).and_then(Owned::above_standard)
    }
}

/// Whether an error of `accept` is that of one queued connection, so that the next may be sound.
pub(crate) fn is_connection_error(listener: c_int, error: Errno) -> bool {
    match error.0 {
        c::ECONNABORTED | c::ENETDOWN | c::EPROTO | c::ENOPROTOOPT => true,
        c::EHOSTDOWN | c::ENONET | c::EHOSTUNREACH | c::ENETUNREACH => true,
        // A socket that cannot listen gives this too, every time.
        c::EOPNOTSUPP => socket::is_listening(listener) == Ok(true),
        _ => false,
    }
}

pub(crate) fn pipe() -> Result<[Owned; 2]> {
    let mut fds = [0; 2];
    // SAFETY: there is room for two.
    check(unsafe { c::pipe2(fds.as_mut_ptr(), c::O_NONBLOCK | c::O_CLOEXEC) })?;
    let [reader, writer] = fds.map(Owned::above_standard);
    Ok([reader?, writer?])
}

/// Puts right what `poll` has said about one descriptor. On Linux it is right already.
pub(super) fn amend_poll(_: &mut c::pollfd) -> Result<()> {
    Ok(())
}

/// Whether these flags of `open` give a descriptor for no reading or writing.
pub(crate) fn is_path_only(flags: c_int) -> bool {
    flags & c::O_PATH != 0
}

/// Sets whether `receive` tells when it empties this TCP socket, or a connection that is accepted
/// from it. Failure only costs speed.
pub(crate) fn report_draining(fd: c_int, on: bool) {
    let _ = socket::set_option(fd, c::IPPROTO_TCP, c::TCP_INQ, on);
}

/// Whether the TCP socket is known to have no layer over it, such as the kernel's TLS. Only then
/// does `receive` act as `recv` does, and only then can the kernel say that a read has left
/// nothing.
pub(crate) fn is_bare_tcp(fd: c_int) -> bool {
    // This reads the start of the layer's name.
    socket::option(fd, c::IPPROTO_TCP, c::TCP_ULP) == Ok(0)
}

/// `recv` without waiting. It also returns whether nothing is left to read, if the kernel says. A
/// short count would not prove that: a read also stops at TCP's urgent mark.
///
/// # Safety
/// As for `recv`.
#[inline]
pub(crate) unsafe fn receive(
    fd: c_int,
    buffer: *mut c_void,
    length: usize,
) -> Result<(usize, Option<bool>)> {
    #[repr(C)]
    struct Control {
        header: c::cmsghdr,
        /// TCP's count of the bytes left, or in its first byte, the type of a TLS record.
        data: [u8; size_of::<c_int>()],
    }
    const APPLICATION_DATA: u8 = 23;
    let mut part = part(buffer, length);
    // SAFETY: the caller's contract, and all zeros is a valid value of both.
    unsafe {
        let (mut message, mut control): (c::msghdr, Control) = (zeroed(), zeroed());
        (message.msg_iov, message.msg_iovlen) = (&mut part, 1);
        message.msg_control = (&raw mut control).cast();
        message.msg_controllen = size_of::<Control>() as _;
        let received = count(c::recvmsg(fd, &mut message, c::MSG_DONTWAIT))?;
        match (control.header.cmsg_level, control.header.cmsg_type) {
            (c::IPPROTO_TCP, c::TCP_CM_INQ) => Ok((received, Some(control.data == [0; _]))),
            // TLS has been turned on since `is_bare_tcp` was asked. It hands an alert or a
            // handshake message to a caller that has room for the record's type, where `recv` would
            // fail.
            (c::SOL_TLS, c::TLS_GET_RECORD_TYPE) if control.data[0] != APPLICATION_DATA => {
                Err(Errno::IO)
            }
            _ => Ok((received, None)),
        }
    }
}

/// Opens a pseudo-terminal again, as a non-blocking file that no other process shares. `None` for
/// any other device, on which opening can have effects, or if that is not allowed.
pub(crate) fn reopen_terminal(fd: c_int, status: &c::stat, mode: c_int) -> Option<Owned> {
    const PSEUDO_TERMINALS: u32 = 136;
    if status.st_mode & c::S_IFMT != c::S_IFCHR || c::major(status.st_rdev) != PSEUDO_TERMINALS {
        return None;
    }
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/self/fd/{fd}").ok()?;
    let path = CStr::from_bytes_until_nul(&path).ok()?;
    let terminal = io::open(path, mode | c::O_NONBLOCK | c::O_NOCTTY, 0).ok()?;
    Owned::above_standard(terminal.release()).ok()
}

pub(crate) const CAN_SEE_FIFO_WRITERS: bool = true;

/// Whether a writer has opened the FIFO that `reader` reads. `tee` tells without taking any data.
pub(crate) fn fifo_has_writer(reader: c_int) -> Result<bool> {
    // This covers one that has left again.
    if io::poll(reader, c::POLLIN, 0)? != 0 {
        return Ok(true);
    }
    let scratch = pipe()?;
    match plain::tee(reader, scratch[1].0, 1, c::SPLICE_F_NONBLOCK) {
        Err(Errno::AGAIN) => Ok(true),
        result => result.map(|copied| copied > 0),
    }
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
#[inline]
pub(crate) unsafe fn transfer_now(
    fd: c_int,
    direction: Direction,
    parts: *const c::iovec,
    part_count: c_int,
    offset: c::off_t,
) -> Result<usize> {
    // SAFETY: the caller's contract.
    let result = count(unsafe {
        match direction {
            Direction::In => c::preadv2(fd, parts, part_count, offset, c::RWF_NOWAIT),
            Direction::Out => c::pwritev2(fd, parts, part_count, offset, c::RWF_NOWAIT),
        }
    });
    if result == Err(Errno::NOSYS) { Err(Errno::OPNOTSUPP) } else { result }
}

/// How often the calling thread has given up the CPU to wait for something.
pub(crate) fn times_slept() -> u64 {
    // SAFETY: all zeros is a valid `rusage`, and it is writable.
    unsafe {
        let mut usage: c::rusage = zeroed();
        c::getrusage(c::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw as u64
    }
}

/// The flag of a file whose reads and writes bypass the page cache, and so wait for the device.
pub(crate) const UNCACHED: c_int = c::O_DIRECT;

/// `writev` that raises no `SIGPIPE`. `None`, with nothing done, before Linux 6.18.
///
/// # Safety
/// As for `writev`.
pub(crate) unsafe fn write_quietly(
    fd: c_int,
    parts: *const c::iovec,
    part_count: c_int,
) -> Option<Result<usize>> {
    const NO_SIGNAL: c_int = 0x100;
    static IS_REFUSED: AtomicBool = AtomicBool::new(false);
    // ThreadSanitizer would not see that the write comes before the read.
    if IS_REFUSED.load(Relaxed) || crate::tools::present() {
        return None;
    }
    // SAFETY: the caller's contract.
    let result = count(unsafe { c::pwritev2(fd, parts, part_count, -1, NO_SIGNAL) });
    if matches!(result, Err(Errno::OPNOTSUPP | Errno::NOSYS)) {
        IS_REFUSED.store(true, Relaxed);
        return None;
    }
    Some(result)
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
