//! Reading, writing and accepting without blocking, on a descriptor that is not ours.
//!
//! It may be a blocking one, and other processes may share its flags, so they are left alone. In
//! order of preference, we use a flag of the call itself, a second open file of our own, or `poll`
//! just before the call. The last can still block if another process gets in between.

use core::ffi::{c_int, c_short, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use crate::sched::sys::io::{self, POLLIN, POLLOUT, count, part};
use crate::sched::sys::native::{self, Direction, transfer_now};
use crate::sched::sys::{
    Errno, IoAddress, MILLISECOND, Owned, Result, c, monotonic, socket, thread,
};

/// The most that one request writes in pieces, so that a fast reader cannot keep it going.
const MOST_IN_PIECES: usize = 64 << 10;
/// The most parts that `writev` takes.
const MOST_PARTS: c_int = 1024;

/// The right to poll a file and then use it. It keeps our own threads from getting in between.
///
/// Unlike a lock it expires, since its holder may block after all, or be cancelled, or not exist in
/// a forked child.
struct PollLease {
    slot: &'static AtomicU64,
    expiry: u64,
}

/// When each turn expires. Files share them by inode number.
static TURNS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];

impl PollLease {
    /// Gives `EAGAIN` unless `fd` is ready for `events`.
    fn when_ready(fd: c_int, status: &c::stat, events: c_short) -> Result<Self> {
        let slot = &TURNS[status.st_ino as usize % TURNS.len()];
        loop {
            let (held_until, now) = (slot.load(SeqCst), monotonic());
            let expiry = now + 1000 * MILLISECOND;
            let turn = (held_until < now
                && slot.compare_exchange(held_until, expiry, SeqCst, SeqCst).is_ok())
            .then(|| Self { slot, expiry });
            io::ready_events(fd, events)?;
            match turn {
                Some(turn) => return Ok(turn),
                None => thread::yield_now(),
            }
        }
    }
}

impl Drop for PollLease {
    fn drop(&mut self) {
        let _ = self.slot.compare_exchange(self.expiry, 0, SeqCst, SeqCst);
    }
}

/// False if the descriptor is non-blocking, or has `wrong_mode` and so fails at once.
fn may_block(fd: c_int, wrong_mode: c_int) -> Result<bool> {
    let flags = io::flags(fd)?;
    Ok(flags & c::O_NONBLOCK == 0 && flags & c::O_ACCMODE != wrong_mode)
}

fn is_pipe(status: &c::stat) -> bool {
    status.st_mode & c::S_IFMT == c::S_IFIFO
}

/// # Safety
/// As for `read`.
pub(super) unsafe fn read(fd: c_int, buffer: *mut c_void, length: usize) -> Result<usize> {
    // SAFETY: the caller's contract.
    let read = |fd| count(unsafe { c::read(fd, buffer, length) });
    if length == 0 || !may_block(fd, c::O_WRONLY)? {
        return read(fd);
    }
    let status = io::status(fd)?;
    if is_pipe(&status) {
        // SAFETY: the caller's contract.
        match unsafe { transfer_now(fd, Direction::In, &part(buffer, length), 1, -1) } {
            Err(Errno::OPNOTSUPP) => {}
            result => return result,
        }
    } else if let Some(own) = native::reopen_terminal(fd, &status, c::O_RDONLY) {
        return read(own.0);
    }
    let _turn = PollLease::when_ready(fd, &status, POLLIN)?;
    read(fd)
}

/// # Safety
/// As for `writev`.
pub(super) unsafe fn write(fd: c_int, parts: *const c::iovec, part_count: c_int) -> Result<usize> {
    // SAFETY: the caller's contract.
    let write = |fd| count(unsafe { c::writev(fd, parts, part_count) });
    if parts.is_null() || !(1..=MOST_PARTS).contains(&part_count) || !may_block(fd, c::O_RDONLY)? {
        return write(fd);
    }
    let status = io::status(fd)?;
    if is_pipe(&status) {
        // SAFETY: the caller's contract.
        match unsafe { transfer_now(fd, Direction::Out, parts, part_count, -1) } {
            Err(Errno::OPNOTSUPP) => {}
            result => return result,
        }
    } else if let Some(own) = native::reopen_terminal(fd, &status, c::O_WRONLY) {
        return write(own.0);
    }

    // SAFETY: the caller's contract.
    let parts = unsafe { core::slice::from_raw_parts(parts, part_count as usize) };
    let total = parts.iter().fold(0, |total: usize, part| total.saturating_add(part.iov_len));
    if total == 0 {
        return write(fd);
    }
    let _turn = PollLease::when_ready(fd, &status, POLLOUT)?;
    let piece = match is_pipe(&status) {
        true if total > c::PIPE_BUF => pipe_piece,
        false if io::is_terminal(fd) => terminal_piece,
        // A small write to a pipe is atomic, and another device may take each write as a message.
        _ => return write(fd),
    };
    let parts = parts.iter().filter(|part| part.iov_len > 0).map(|part| {
        // SAFETY: the caller's contract.
        unsafe {
            core::slice::from_raw_parts(part.iov_base.cast(), part.iov_len.min(MOST_IN_PIECES))
        }
    });
    write_in_pieces(fd, parts, piece)
}

/// How many of these bytes a pipe that is ready is sure to take.
fn pipe_piece(bytes: &[u8]) -> usize {
    bytes.len().min(c::PIPE_BUF)
}

/// The same for a terminal. It checks its room again at each character that it may translate, such
/// as a newline, so those go alone.
fn terminal_piece(bytes: &[u8]) -> usize {
    bytes.iter().take(64).take_while(|byte| !byte.is_ascii_control()).count().max(1)
}

/// Writes one piece at a time, for as long as `fd` stays ready. It is ready now.
fn write_in_pieces<'a>(
    fd: c_int,
    parts: impl Iterator<Item = &'a [u8]>,
    piece: fn(&[u8]) -> usize,
) -> Result<usize> {
    let mut total = 0;
    for mut rest in parts {
        while !rest.is_empty() {
            let written = match io::write(fd, &rest[..piece(rest)]) {
                Err(error) if total == 0 => return Err(error),
                result => result.unwrap_or(0),
            };
            total += written;
            if written == 0 || total >= MOST_IN_PIECES || io::ready_events(fd, POLLOUT).is_err() {
                return Ok(total);
            }
            rest = &rest[written..];
        }
    }
    Ok(total)
}

/// # Safety
/// `peer` is null or writable.
pub(super) unsafe fn accept(fd: c_int, peer: *mut IoAddress) -> Result<Owned> {
    // What does not listen fails at once, and would never be ready. macOS may refuse to say.
    let fails_at_once =
        || matches!(socket::is_listening(fd), Ok(false) | Err(Errno(c::ENOTSOCK | c::EBADF)));
    let may_block = io::flags(fd)? & c::O_NONBLOCK == 0 && !fails_at_once();
    let _turn =
        may_block.then(|| PollLease::when_ready(fd, &io::status(fd)?, POLLIN)).transpose()?;
    // SAFETY: the caller's contract.
    unsafe { native::accept(fd, peer) }
}
