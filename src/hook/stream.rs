//! Reading and writing pipes, terminals and other descriptors that can be polled.
//!
//! Setting `O_NONBLOCK`, however briefly, would show in every process that shares the descriptor.
//! So a try uses a flag for that one call where the kernel has one. Elsewhere it asks `poll`, and
//! then makes a blocking call that `poll` says will not block.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use libc::iovec;

use super::buffers::{Buffers, length_of};
use super::call::Call;
use super::descriptor::Descriptor;
use super::errno::{Errno, Result, check};
use super::real;
use super::retry::Direction::{self, In, Out};
use super::retry::Retry;
use super::scheduler::FOREVER;

#[derive(Clone, Copy)]
struct Stream {
    on: Descriptor,
    direction: Direction,
    /// The `S_IFMT` bits of its mode.
    kind: libc::mode_t,
    /// `O_RDONLY`, `O_WRONLY` or `O_RDWR`.
    access: c_int,
}

/// # Safety
/// The buffers are lent to us.
pub(super) unsafe fn transfer(
    call: Call,
    on: Descriptor,
    kind: libc::mode_t,
    direction: Direction,
    buffers: &Buffers,
) -> Result<isize> {
    let flags = on.flags()?;
    let (mut buffers, access) = (buffers.clone(), flags & libc::O_ACCMODE);
    let stream = Stream { on, direction, kind, access };
    let is_refused = access == if direction == In { libc::O_WRONLY } else { libc::O_RDONLY };
    // SAFETY: the caller's contract.
    unsafe {
        if flags & libc::O_NONBLOCK != 0 || is_refused {
            return stream.plain_call(buffers.unfinished());
        }
        let terminal = stream.terminal();
        if direction == In {
            // The master of a pseudo-terminal is given the settings of the other end.
            let terminal = terminal.filter(|_| !stream.is_master());
            let timeout = terminal.as_ref().and_then(read_timeout);
            let deadline = call.deadline(timeout.unwrap_or(FOREVER));
            let mut retry = Retry::until(call, on, In, deadline);
            if let Some(terminal) = &terminal
                && stream.await_short_read(&mut retry, terminal, length_of(buffers.unfinished()))?
            {
                return stream.plain_call(buffers.unfinished());
            }
            if let Some(terminal) = &terminal
                && let length = length_of(buffers.unfinished())
                && let Some(count) = stream.await_burst(call, &mut retry, terminal, length)?
            {
                return stream.plain_call(buffers.window(count));
            }
            return match retry.run(|| stream.attempt(&mut buffers, usize::MAX)) {
                Err(Errno::AGAIN) => Ok(0),
                result => result,
            };
        }

        // `poll` promises room for only so much. A write to any other device may be one message.
        let can_split = kind == libc::S_IFIFO || terminal.is_some();
        let limit = if can_split { libc::PIPE_BUF } else { usize::MAX };
        let mut retry = Retry::until(call, on, Out, FOREVER);
        loop {
            match retry.run(|| stream.attempt(&mut buffers, limit)) {
                Ok(count) if can_split && count > 0 => buffers.advance(count),
                result if buffers.done() == 0 => return result,
                _ => return Ok(buffers.done()),
            }
            if buffers.is_finished() {
                return Ok(buffers.done());
            }
        }
    }
}

/// How long a read waits before it gives 0, on a terminal that is set to do so.
fn read_timeout(terminal: &libc::termios) -> Option<u64> {
    let is_timed = terminal.c_lflag & libc::ICANON == 0 && terminal.c_cc[libc::VMIN] == 0;
    is_timed.then(|| time_of(terminal))
}

/// `VTIME` in nanoseconds.
fn time_of(terminal: &libc::termios) -> u64 {
    u64::from(terminal.c_cc[libc::VTIME]) * 100_000_000
}

impl Stream {
    fn terminal(self) -> Option<libc::termios> {
        let mut settings = MaybeUninit::zeroed();
        // SAFETY: all zeros is a valid `termios`, and it is writable.
        unsafe {
            (self.kind == libc::S_IFCHR && libc::tcgetattr(self.on.fd, settings.as_mut_ptr()) == 0)
                .then(|| settings.assume_init())
        }
    }

    fn is_master(self) -> bool {
        // SAFETY: this request stores an int, which only the master of a pseudo-terminal has.
        unsafe { libc::ioctl(self.on.fd, libc::TIOCGPTN, &mut 0) == 0 }
    }

    /// With both `VMIN` and `VTIME`, `poll` is content with one byte, but a read goes on until it
    /// has `VMIN` or no more have come for `VTIME`. This waits as long, and gives the number of
    /// bytes that can then be read without blocking. It gives `None` for any other read.
    fn await_burst(
        self,
        call: Call,
        retry: &mut Retry,
        terminal: &libc::termios,
        length: usize,
    ) -> Result<Option<usize>> {
        let (wanted, gap) = (length.min(terminal.c_cc[libc::VMIN].into()), time_of(terminal));
        if terminal.c_lflag & libc::ICANON != 0 || wanted < 2 || gap == 0 {
            return Ok(None);
        }
        let (mut seen, mut end) = (0, FOREVER);
        loop {
            let (ready, unread) = (self.on.ready(libc::POLLIN), self.on.unread());
            if unread >= wanted || ready & !libc::POLLIN != 0 {
                return Ok(None);
            }
            if unread != seen {
                (seen, end) = (unread, call.deadline(gap));
            }
            if seen == 0 {
                retry.wait()?;
            } else if call.is_past(end) || retry.pause().is_err() {
                // As in the kernel, a read that is interrupted gives the bytes that it has.
                self.on.ensure_open()?;
                // Another fiber may have read some during the pause.
                return Ok(Some(self.on.unread()).filter(|&count| count > 0));
            }
        }
    }

    /// Some reads of a terminal end although `poll` says that it is not ready: one by a process in
    /// the background, and one for fewer bytes than `VMIN`. This waits until such a read would not
    /// block, and gives false for any other.
    fn await_short_read(
        self,
        retry: &mut Retry,
        terminal: &libc::termios,
        length: usize,
    ) -> Result<bool> {
        // SAFETY: no preconditions. The foreground group is given only for our own terminal.
        let (foreground, own) = unsafe { (libc::tcgetpgrp(self.on.fd), libc::getpgrp()) };
        let is_in_background = foreground > 0 && foreground != own;
        let is_short = terminal.c_lflag & libc::ICANON == 0
            && terminal.c_cc[libc::VTIME] == 0
            && length < terminal.c_cc[libc::VMIN].into();
        while is_short
            && !is_in_background
            && self.on.unread() < length
            && self.on.ready(libc::POLLIN) == 0
        {
            retry.pause()?;
        }
        Ok(is_short || is_in_background)
    }

    /// A pipe whose pages are all in use still takes a write that fits in the last one. A second
    /// opening of it has its own flags, and so can try without blocking.
    ///
    /// # Safety
    /// The buffers are readable.
    unsafe fn write_to_full_pipe(self, parts: &[iovec]) -> Result<isize> {
        let own = self.on.open_in_proc("fd", libc::O_WRONLY | libc::O_NONBLOCK);
        let own =
            own.ok().filter(|_| self.on.flags().is_ok_and(|flags| flags & libc::O_DIRECT == 0));
        let own = own.ok_or(Errno::AGAIN)?;
        // SAFETY: the caller lends us the buffers.
        unsafe { Self { on: Descriptor::new(own.0), ..self }.plain_call(parts) }
    }

    /// # Safety
    /// The buffers can be used as the transfer's system call would use them.
    unsafe fn plain_call(self, parts: &[iovec]) -> Result<isize> {
        let (fd, count) = (self.on.fd, parts.len() as c_int);
        // SAFETY: the caller lends us the buffers.
        check(unsafe {
            match self.direction {
                In => real::readv(fd, parts.as_ptr(), count),
                Out => real::writev(fd, parts.as_ptr(), count),
            }
        })
    }

    /// Moves what it can without blocking. `limit` bounds a call that relies on `poll`.
    ///
    /// # Safety
    /// The buffers can be used as the transfer's system call would use them.
    unsafe fn attempt(self, buffers: &mut Buffers, limit: usize) -> Result<isize> {
        let (fd, parts) = (self.on.fd, buffers.window(usize::MAX));
        let (array, count) = (parts.as_ptr(), parts.len() as c_int);
        // SAFETY: the caller lends us the buffers.
        unsafe {
            // With `RWF_NOWAIT` a device such as /dev/zero may move less than it otherwise would.
            if self.kind != libc::S_IFCHR {
                match check(match self.direction {
                    In => real::preadv2(fd, array, count, -1, libc::RWF_NOWAIT),
                    Out => real::pwritev2(fd, array, count, -1, libc::RWF_NOWAIT),
                }) {
                    Err(Errno(libc::EOPNOTSUPP)) => {}
                    result => return result,
                }
            }
            // Unlike `poll`, this sees the end of a FIFO that has never had a writer.
            if self.kind == libc::S_IFIFO && self.access == libc::O_RDONLY {
                match check(libc::vmsplice(fd, array, parts.len(), libc::SPLICE_F_NONBLOCK)) {
                    Err(Errno(libc::ENOSYS) | Errno::PERM) => {}
                    result => return result,
                }
            }
            match self.on.ready(self.direction.events()) {
                0 if self.kind == libc::S_IFIFO && self.direction == Out => {
                    self.write_to_full_pipe(buffers.window(usize::MAX))
                }
                0 => Err(Errno::AGAIN),
                _ => self.plain_call(buffers.window(limit)),
            }
        }
    }
}
