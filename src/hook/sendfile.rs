//! `sendfile`, which has no flag to keep one call from blocking.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use libc::off_t;

use super::buffers::{Buffers, one};
use super::call::Call;
use super::descriptor::{Descriptor, SocketOption, is_on_disk};
use super::errno::{Errno, Result, check};
use super::retry::Direction::{In, Out};
use super::retry::Retry;
use super::scheduler::{FOREVER, Status};
use super::{file, socket};

hooks! {
    fn sendfile(to: c_int, from: c_int, offset: *mut off_t, length: usize) -> isize {
        on_fiber |call| {
            let (sink, source) = (Descriptor::new(to), Descriptor::new(from));
            call.transfer_on(sink, || Send { sink, source, offset, length }.run(call))
        }
    }
}

/// # Invariants
/// `offset` is null, or lent to us.
#[derive(Clone, Copy)]
struct Send {
    sink: Descriptor,
    source: Descriptor,
    offset: *mut off_t,
    length: usize,
}

impl Send {
    fn real(self, length: usize) -> Result<isize> {
        self.source.ensure_open()?;
        // SAFETY: the invariant.
        check(unsafe { real::sendfile(self.sink.fd, self.source.fd, self.offset, length) })
    }

    fn run(self, call: Call) -> Result<isize> {
        let (sink, source) = (self.sink, self.source);
        let (Ok(to), Ok(from)) = (Status::of(sink.fd), Status::of(source.fd)) else {
            return self.real(self.length);
        };
        let is_refused = sink.flags()? & libc::O_ACCMODE == libc::O_RDONLY
            || source.flags()? & libc::O_ACCMODE == libc::O_WRONLY;
        if is_refused || sink.flags()? & libc::O_NONBLOCK != 0 && is_on_disk(from.kind) {
            return self.real(self.length);
        }
        if to.kind == libc::S_IFIFO {
            return self.to_pipe(call, &from);
        }
        if is_on_disk(to.kind) {
            call.keep_the_thread();
            return file::on_pool(call, sink, || self.real(self.length));
        }
        // This finds what is wrong with the arguments, as the real call would.
        self.real(0)?;
        let has_position = matches!(from.kind, libc::S_IFREG | libc::S_IFBLK);
        let is_stream = sink.option(SocketOption::Type) == Ok(libc::SOCK_STREAM);
        if has_position && is_stream && sink.flags()? & libc::O_APPEND == 0 {
            return self.through_buffer(call, &from);
        }
        // A datagram must go in one piece, and the rest are devices or errors.
        if sink.flags()? & libc::O_NONBLOCK == 0 && sink.ready(libc::POLLOUT) == 0 {
            let is_socket = sink.option(SocketOption::Type).is_ok();
            let mut retry = if is_socket {
                Retry::on_socket(call, sink, Out)
            } else {
                Retry::until(call, sink, Out, FOREVER)
            };
            retry.wait()?;
        }
        self.real(self.length)
    }

    /// The kernel waits for room, and then moves only as much as fits. `splice` does the same, and
    /// has a flag for not waiting.
    fn to_pipe(self, call: Call, from: &Status) -> Result<isize> {
        let (sink, source) = (self.sink, self.source);
        let is_socket = from.kind == libc::S_IFSOCK;
        if from.kind == libc::S_IFIFO || is_socket && !self.offset.is_null() {
            // It fails, though perhaps only once there is room.
            return self.when_pipe_has_room(call, || self.real(self.length));
        }
        let is_broken = || sink.ready(0) & libc::POLLERR != 0;
        if is_socket && self.length > 0 && source.ready(libc::POLLIN) == 0 && !is_broken() {
            Retry::on_socket(call, source, In).wait()?;
        }
        self.when_pipe_has_room(call, || {
            source.ensure_open()?;
            let (none, flags) = (core::ptr::null_mut(), libc::SPLICE_F_NONBLOCK);
            match self.length {
                0 => self.real(0),
                // SAFETY: the invariant.
                length => check(unsafe {
                    libc::splice(source.fd, self.offset, sink.fd, none, length, flags)
                }),
            }
        })
    }

    fn when_pipe_has_room(self, call: Call, attempt: impl Fn() -> Result<isize>) -> Result<isize> {
        if self.sink.flags()? & libc::O_NONBLOCK != 0 {
            return attempt();
        }
        let has_room = || self.sink.ready(libc::POLLOUT) != 0;
        let mut retry = Retry::until(call, self.sink, Out, FOREVER);
        retry.run(|| if has_room() { attempt() } else { Err(Errno::AGAIN) })
    }

    /// For a blocking stream socket, which is sent everything.
    fn through_buffer(self, call: Call, from: &Status) -> Result<isize> {
        /// The most that the kernel moves in one call.
        const LONGEST: usize = 0x7fff_f000;
        let (source, length) = (self.source, self.length.min(LONGEST));
        // SAFETY: the invariant. Each read has the buffer's room, and each write takes only what
        // was read.
        unsafe {
            let position = || libc::lseek(source.fd, 0, libc::SEEK_CUR);
            let start = self.offset.as_ref().map_or_else(position, |offset| *offset);
            let mut buffer = MaybeUninit::<[u8; 16 << 10]>::uninit();
            let mut copy = |sent: usize| {
                source.ensure_open()?;
                let room =
                    [one(buffer.as_mut_ptr().cast(), size_of_val(&buffer).min(length - sent))];
                let offset = Some(start + sent as off_t);
                let reading =
                    file::Transfer { descriptor: source, direction: In, offset, flags: 0 };
                let read = reading.run(call, from, Buffers::new(&room)).ok_or(Errno::BADF)??;
                self.sink.ensure_open()?;
                let full = [one(room[0].iov_base, read as usize)];
                let written = if read == 0 {
                    0
                } else {
                    socket::transfer(call, self.sink, Out, &mut Buffers::new(&full))?
                };
                Ok((written as usize, read > 0 && written == read))
            };
            let (mut sent, mut outcome) = (0, Ok(true));
            while sent < length && outcome == Ok(true) {
                outcome = copy(sent).map(|(written, goes_on)| (sent += written, goes_on).1);
                call.be_fair();
                // Bytes that never have to wait must not outlast a cancel.
                outcome = outcome.map(|goes_on| goes_on && call.caller.interruption().is_none());
            }
            match self.offset.as_mut() {
                Some(offset) => *offset = start + sent as off_t,
                None if source.ensure_open().is_ok() => {
                    libc::lseek(source.fd, start + sent as off_t, libc::SEEK_SET);
                }
                None => {}
            }
            if sent == 0 { outcome.map(|_| 0) } else { Ok(sent as isize) }
        }
    }
}
