//! Reading, writing, sending and receiving. These wait, unless the descriptor is non-blocking.

use core::ffi::{c_int, c_uint};

use libc::{MSG_DONTWAIT, iovec, mmsghdr, msghdr};

use super::blocking::Blocking;
use super::control::ControlBuffer;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{
    Extras, Parts, Process, address_bytes, load, one_part, readable, required, store_address,
    writable,
};
use crate::sim::model::net::{Control, Options, Received};
use crate::sim::model::{Access, fail_if};

impl Process {
    pub fn read(&self, fd: c_int, parts: Parts) -> Result<usize> {
        let call = Blocking::begin(self, "read", fd, Access::Read)?;
        if call.low_water > 1 && parts.length > 0 {
            return Ok(receive(&call, parts, 0, |_, _| {})?.0);
        }
        call.retry(|file| {
            let flags = (file.1.socket().is_some() && parts.length > 0).then_some(0);
            Ok(parts.scatter(0, |into| call.try_read(file, into, flags))?.count)
        })
    }

    /// The parts of a `readv` or a `writev`, or `None` if there is nothing to do. The checks are in
    /// the kernel's order.
    ///
    /// # Safety
    /// As for `Parts::from_c`.
    unsafe fn vector<'a>(
        &self,
        fd: c_int,
        parts: *const iovec,
        count: c_int,
        wrong_mode: c_int,
    ) -> Result<Option<Parts<'a>>> {
        fail_if(
            self.descriptors.get(fd)?.flags().get() & libc::O_ACCMODE == wrong_mode,
            libc::EBADF,
        )?;
        // SAFETY: the caller's contract.
        unsafe { Parts::from_c(parts, count as usize) }
            .map(|parts| Some(parts).filter(|it| it.length > 0))
    }

    /// # Safety
    /// As for `readv`.
    pub unsafe fn readv(&self, fd: c_int, parts: *const iovec, count: c_int) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.vector(fd, parts, count, libc::O_WRONLY) }?
            .map_or(Ok(0), |parts| self.read(fd, parts))
    }

    /// # Safety
    /// As for `writev`.
    pub unsafe fn writev(&self, fd: c_int, parts: *const iovec, count: c_int) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.vector(fd, parts, count, libc::O_RDONLY) }?
            .map_or(Ok(0), |parts| self.write(fd, parts))
    }

    pub fn write(&self, fd: c_int, parts: Parts) -> Result<usize> {
        Blocking::begin(self, "write", fd, Access::Write)?.write(parts, None)
    }

    pub fn read_into(&self, fd: c_int, into: &mut [u8]) -> Result<usize> {
        let part = one_part(into.as_mut_ptr().cast(), into.len());
        // SAFETY: the part is a slice.
        self.read(fd, unsafe { Parts::new(&part) }?)
    }

    pub fn write_from(&self, fd: c_int, bytes: &[u8]) -> Result<usize> {
        let part = one_part(bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the part is a slice, and is only read.
        self.write(fd, unsafe { Parts::new(&part) }?)
    }

    fn begin_on_socket(&self, fd: c_int, access: Access, flags: c_int) -> Result<Blocking<'_>> {
        self.descriptors.get(fd)?.as_socket()?;
        if flags & libc::MSG_OOB != 0 {
            return Err(self.refuse("MSG_OOB"));
        }
        let mut call = Blocking::begin(
            self,
            if access == Access::Read { "recv" } else { "send" },
            fd,
            access,
        )?;
        call.may_wait &= flags & MSG_DONTWAIT == 0;
        Ok(call)
    }

    /// Returns the result of `recv`, and whether a datagram was cut. `tell` gets the sender's
    /// address.
    pub fn recvfrom(
        &self,
        fd: c_int,
        parts: Parts,
        flags: c_int,
        mut tell: impl FnMut(&[u8]),
    ) -> Result<(usize, bool)> {
        let call = self.begin_on_socket(fd, Access::Read, flags)?;
        receive(&call, parts, flags, |got, options| with_sender(got, options, &mut tell))
    }

    pub fn sendto(
        &self,
        fd: c_int,
        parts: Parts,
        to: Option<&[u8]>,
        flags: c_int,
    ) -> Result<usize> {
        self.send(fd, parts, Extras { to, flags, control: &[] })
    }

    fn send(&self, fd: c_int, parts: Parts, extras: Extras) -> Result<usize> {
        self.begin_on_socket(fd, Access::Write, extras.flags)?.write(parts, Some(extras))
    }

    /// # Safety
    /// As for `recvmsg`.
    pub unsafe fn recvmsg(&self, fd: c_int, message: *mut msghdr, flags: c_int) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe {
            let message = required(message)?;
            let parts = Parts::from_c(message.msg_iov, message.msg_iovlen as _)?;
            let room = if message.msg_control.is_null() { 0 } else { message.msg_controllen as _ };
            let bytes = writable(message.msg_control.cast(), room)?;
            let mut buffer = ControlBuffer { bytes, used: 0, is_cut: false };
            let call = self.begin_on_socket(fd, Access::Read, flags)?;
            let (count, was_cut) = receive(&call, parts, flags, |got, options| {
                let (name, size) = (message.msg_name.cast(), &raw mut message.msg_namelen);
                with_sender(got, options, |from| store_address(from, name, size));
                if options.passes_credentials() && buffer.used == 0 {
                    let own =
                        Control::Data(libc::SOL_SOCKET, libc::SCM_CREDENTIALS, self.credentials());
                    got.control.insert(
                        got.control.partition_point(|it| matches!(it, Control::Data(..))),
                        own,
                    );
                }
                got.control.drain(..).for_each(|it| self.write_control(it, flags, &mut buffer));
            })?;
            let flag = |is_set, flag| if is_set { flag } else { 0 };
            message.msg_controllen = buffer.used as _;
            message.msg_flags = flag(was_cut, libc::MSG_TRUNC)
                | flag(buffer.is_cut, libc::MSG_CTRUNC)
                | flags & libc::MSG_CMSG_CLOEXEC;
            Ok(count)
        }
    }

    /// # Safety
    /// As for `sendmsg`.
    pub unsafe fn sendmsg(&self, fd: c_int, message: *const msghdr, flags: c_int) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe {
            let message = &load(message)?;
            let control = readable(message.msg_control.cast(), message.msg_controllen as _)?;
            let to = address_bytes(message.msg_name.cast(), message.msg_namelen);
            let parts = Parts::from_c(message.msg_iov, message.msg_iovlen as _)?;
            self.send(fd, parts, Extras { to, control, flags })
        }
    }

    /// # Safety
    /// As for `sendmmsg`.
    pub unsafe fn sendmmsg(
        &self,
        fd: c_int,
        messages: *mut mmsghdr,
        count: c_uint,
        flags: c_int,
    ) -> Result<c_int> {
        // SAFETY: the caller's contract.
        unsafe { each_message(messages, count, |_, message| self.sendmsg(fd, message, flags)) }
    }

    /// # Safety
    /// As for `recvmmsg`.
    pub unsafe fn recvmmsg(
        &self,
        fd: c_int,
        messages: *mut mmsghdr,
        count: c_uint,
        flags: c_int,
        timeout: u64,
    ) -> Result<c_int> {
        let deadline = self.deadline(timeout);
        self.with_socket(fd, |socket| socket.take_error().map_or(Ok(()), Err))?;
        // SAFETY: the caller's contract.
        unsafe {
            each_message(messages, count, |index, message| {
                // As in the kernel, the time is looked at only between messages.
                fail_if(index > 0 && self.host.monotonic() >= deadline, libc::EAGAIN)?;
                let has_enough = index > 0 && flags & libc::MSG_WAITFORONE != 0;
                self.recvmsg(fd, message, flags | if has_enough { MSG_DONTWAIT } else { 0 })
            })
        }
    }
}

/// Returns the result of `recv`, and whether a datagram was cut. `take` sees each piece.
fn receive(
    call: &Blocking,
    parts: Parts,
    flags: c_int,
    mut take: impl FnMut(&mut Received, &Options),
) -> Result<(usize, bool)> {
    fail_if(flags & libc::MSG_ERRQUEUE != 0, libc::EAGAIN)?;
    let (is_peek, mut done) = (flags & libc::MSG_PEEK != 0, 0);
    let least = if flags & libc::MSG_WAITALL != 0 {
        parts.length
    } else {
        call.low_water.min(parts.length)
    };
    let result = call.retry(|file| {
        let options = file.1.as_socket()?.options();
        loop {
            // Once some bytes have come, TCP leaves an error for the next call.
            let has_failed = || file.1.ready() & libc::POLLERR != 0 && file.1.unread() == Ok(0);
            if done > 0 && options.is_tcp() && has_failed() {
                return Ok((done, false));
            }
            let start = if is_peek { 0 } else { done };
            let read = |into: &mut [u8]| call.try_read(file, into, Some(flags));
            let got = match options.is_tcp() {
                // TCP takes that as the wish to skip the bytes.
                true if flags & libc::MSG_TRUNC != 0 => read(&mut vec![0; parts.length - start]),
                _ => parts.scatter(start, read),
            };
            let mut got = match got {
                Err(Errno::AGAIN) if options.is_tcp() && parts.length == 0 && call.may_wait => {
                    return Ok((0, false));
                }
                got => got?,
            };
            let has_control = !got.control.is_empty();
            take(&mut got, options);
            done = start + got.count;
            let wants_more = done < least && options.kind == libc::SOCK_STREAM;
            if !wants_more || got.count == 0 || has_control {
                let shown = if flags & libc::MSG_TRUNC != 0 { start + got.length } else { done };
                return Ok((shown, got.length > got.count));
            } else if is_peek {
                return fail_if(file.1.ready() & libc::POLLRDHUP == 0, libc::EAGAIN)
                    .map(|()| (done, false));
            }
        }
    });
    result.or_else(|error| if done > 0 { Ok((done, false)) } else { Err(error) })
}

fn with_sender(got: &Received, options: &Options, take: impl FnOnce(&[u8])) {
    let (bytes, length) = got.from.as_ref().map_or(([0; _], 0), |from| from.encode(options.family));
    take(&bytes[..length]);
}

/// Returns how many messages went through. An error counts only if it is the first one's.
///
/// # Safety
/// There are that many messages.
unsafe fn each_message(
    messages: *mut mmsghdr,
    count: c_uint,
    mut transfer: impl FnMut(c_int, *mut msghdr) -> Result<usize>,
) -> Result<c_int> {
    let count = count.min(libc::UIO_MAXIOV as c_uint) as c_int;
    for index in 0..count {
        // SAFETY: the caller's contract.
        let message = unsafe { required(messages.wrapping_add(index as usize)) }?;
        match transfer(index, &mut message.msg_hdr) {
            Ok(length) => message.msg_len = length as c_uint,
            Err(error) => return if index == 0 { Err(error) } else { Ok(index) },
        }
    }
    Ok(count)
}
