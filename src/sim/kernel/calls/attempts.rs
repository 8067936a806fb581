//! The calls that move bytes and connections, in the form that tries once. The scheduler's driver
//! uses them as they are. Each transfer becomes an event here.

use core::ffi::c_int;

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;
use crate::sim::model::net::{Address, Envelope, Received};
use crate::sim::model::{File, Subject};

/// A result as an event shows it: a number, or a negative errno.
pub fn as_number<T>(result: &Result<T>, number: impl FnOnce(&T) -> i64) -> i64 {
    result.as_ref().map_or_else(|error| -i64::from(error.0), number)
}

/// What a call that sends has beside its bytes.
#[derive(Clone, Copy, Default)]
pub struct Extras<'a> {
    /// The bytes of a `sockaddr`.
    pub to: Option<&'a [u8]>,
    pub control: &'a [u8],
    pub flags: c_int,
}

/// These try once, and give `EAGAIN` if the call would have to wait.
impl Process {
    /// Notes an event whose first number is a descriptor.
    pub fn note_on(&self, what: &'static str, fd: c_int, [a, b]: [i64; 2]) {
        let subject = self.descriptors.get(fd).map(|file| file.subject());
        self.host.note_about(what, subject.unwrap_or_default(), [fd.into(), a, b]);
    }

    #[inline(always)]
    fn note_transfer(
        &self,
        (what, subject): (&'static str, impl FnOnce() -> Subject),
        (fd, extent): (c_int, u64),
        (bytes, are_new): (&[u8], bool),
        result: Result<usize>,
    ) {
        if result != Err(Errno::AGAIN) {
            let numbers = [fd.into(), extent as i64, as_number(&result, |&count| count as i64)];
            let bytes = &bytes[..result.unwrap_or(0)];
            if are_new {
                self.host.world.digest.mix_bytes(bytes);
            }
            self.host.note_transfer(what, subject(), numbers, bytes);
        }
    }

    /// `flags` are those of `recv`. Without them, the file need not be a socket.
    #[inline]
    pub fn try_read(
        &self,
        (fd, file): (c_int, &dyn File),
        into: &mut [u8],
        flags: Option<c_int>,
    ) -> Result<Received> {
        let result = match flags {
            Some(flags) => file.as_socket()?.receive(into, flags & libc::MSG_PEEK != 0),
            None => file.read(into).map(Received::bytes),
        };
        if !file.is_real() {
            let count = result.as_ref().map(|received| received.count).map_err(|error| *error);
            let from = || result.as_ref().ok()?.from.as_ref()?.as_peer();
            let subject = || from().unwrap_or_else(|| file.subject());
            self.note_transfer(
                ("read({f}, {} bytes) = {r}", subject),
                (fd, into.len() as u64),
                // What a socket brings went into the digest when it was sent.
                (into, file.socket().is_none()),
                count,
            );
        }
        result
    }

    fn send_with(&self, file: &dyn File, bytes: &[u8], extras: Extras) -> Result<usize> {
        let socket = file.as_socket()?;
        let (options, has_more) = (socket.options(), extras.flags & libc::MSG_MORE != 0);
        let mut envelope = Envelope { has_more, ..Envelope::default() };
        if let Some(to) = extras.to.filter(|_| !options.is_tcp()) {
            envelope.to = Some((Address::decode_peer(to, options)?, self));
        }
        self.read_control(extras.control, options, &mut envelope)?;
        socket.send(bytes, &envelope)
    }

    /// Without `extras`, the file need not be a socket.
    #[inline]
    pub fn try_write(
        &self,
        (fd, file): (c_int, &dyn File),
        bytes: &[u8],
        extras: Option<Extras>,
    ) -> Result<usize> {
        let result = match extras {
            Some(extras) => self.send_with(file, bytes, extras),
            None => file.write(bytes),
        };
        if !file.is_real() {
            let to = || {
                let (to, options) = (extras?.to?, file.socket()?.options());
                Address::decode_peer(to, Some(options).filter(|it| !it.is_tcp())?).ok()?.as_peer()
            };
            self.note_transfer(
                ("write({f}, {} bytes) = {r}", || to().unwrap_or_else(|| file.subject())),
                (fd, bytes.len() as u64),
                (bytes, true),
                result,
            );
        }
        result
    }

    pub fn try_read_at(
        &self,
        (fd, file): (c_int, &dyn File),
        into: &mut [u8],
        at: u64,
    ) -> Result<usize> {
        let result = file.read_at(into, at);
        self.note_transfer(
            ("pread({f}, at {}) = {r}", || file.subject()),
            (fd, at),
            (into, true),
            result,
        );
        result
    }

    pub fn try_write_at(
        &self,
        (fd, file): (c_int, &dyn File),
        bytes: &[u8],
        at: u64,
    ) -> Result<usize> {
        let result = file.write_at(bytes, at);
        self.note_transfer(
            ("pwrite({f}, at {}) = {r}", || file.subject()),
            (fd, at),
            (bytes, true),
            result,
        );
        result
    }

    pub fn try_sync(&self, (fd, file): (c_int, &dyn File)) -> Result<()> {
        let result = file.sync();
        self.host.note_about(
            "fsync({f}) = {r}",
            file.subject(),
            [fd.into(), as_number(&result, |()| 0), 0],
        );
        result
    }

    /// `flags` are those of `accept4`. Returns the descriptor, and passes the peer's `sockaddr` on.
    pub fn try_accept(
        &self,
        (fd, file): (c_int, &dyn File),
        flags: c_int,
        tell_peer: impl FnOnce(&[u8]),
    ) -> Result<c_int> {
        let socket = file.as_socket()?;
        // Without a free number, the connection stays in the queue.
        self.descriptors.lowest_free(0)?;
        let (accepted, peer) = socket.accept()?;
        let (bytes, length) = peer.encode(socket.options().family);
        tell_peer(&bytes[..length]);
        let new = self.install(accepted, flags)?;
        self.host.note_about(
            "accept({}) = {}, from {s}",
            peer.subject(),
            [fd.into(), new.into(), 0],
        );
        Ok(new)
    }

    /// `Socket::connect`, with the bytes of a `sockaddr`.
    pub fn try_connect(&self, (fd, file): (c_int, &dyn File), to: &[u8]) -> Result<()> {
        let socket = file.as_socket()?;
        let address = Address::decode_peer(to, socket.options())?;
        let result = socket.connect(&address, self);
        if !matches!(result, Err(Errno(libc::EALREADY | libc::EAGAIN))) {
            let numbers = [fd.into(), as_number(&result, |()| 0), 0];
            self.host.note_about("connect({}, {s}) = {r}", address.subject(), numbers);
        }
        result
    }
}
