//! Making a call that only tries into one that waits.

use core::ffi::c_int;

use libc::iovec;

use super::{Parts, one_part};
use crate::sim::clock::FOREVER;
use crate::sim::define::fail_if;
use crate::sim::net::Received;
use crate::sim::wait::{Wait, Woken};
use crate::sim::{Access, Errno, File, Process, Result, report};

/// A libc call on one descriptor, which tries again each time that the file has changed.
pub struct Blocking {
    process: &'static Process,
    name: &'static str,
    fd: c_int,
    serial: u32,
    pub may_wait: bool,
    /// From `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    deadline: u64,
}

impl Blocking {
    /// Admits the call. On a disk, it lets the time pass that the call takes.
    pub fn begin(
        process: &'static Process,
        name: &'static str,
        fd: c_int,
        access: Access,
    ) -> Result<Self> {
        process.check_alive()?;
        let (serial, file) = (process.descriptors.serial(fd)?, process.descriptors.get(fd)?);
        let option = if access == Access::Read { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO };
        let timeout = file.socket().and_then(|socket| socket.options().timeout(option));
        let deadline = timeout.map_or(FOREVER, |timeout| process.deadline(timeout));
        let (may_wait, can_block, latency) =
            (!file.is_nonblocking(), file.signal().is_some(), file.latency(access));
        drop(file);
        if can_block {
            process.admit()?;
        }
        process.delay(latency);
        Ok(Self { process, name, fd, serial, may_wait, deadline })
    }

    /// Repeats `attempt` for as long as it gives `EAGAIN`, and the call may wait.
    pub fn retry<T>(&self, attempt: impl FnMut((c_int, &dyn File)) -> Result<T>) -> Result<T> {
        let (process, fd) = (self.process, self.fd);
        match process.caller().call().filter(|_| self.name != "connect" || process.is_marked(fd)) {
            Some(call) => call.transfer(|| process.connection(fd), || self.repeat(attempt)),
            None => self.repeat(attempt),
        }
    }

    fn repeat<T>(&self, mut attempt: impl FnMut((c_int, &dyn File)) -> Result<T>) -> Result<T> {
        let process = self.process;
        loop {
            process.check_alive()?;
            let file = process.descriptors.get_same(self.fd, self.serial)?;
            match attempt((self.fd, &*file)) {
                Err(Errno::AGAIN) if self.may_wait => {}
                result => return result,
            }
            let wait = Wait::Descriptor(self.name, self.fd);
            drop(file);
            if process.sleep(wait, self.deadline, |ticket| process.watch(self.fd, ticket))?
                == Woken::AtDeadline
            {
                return attempt((self.fd, &*process.descriptors.get_same(self.fd, self.serial)?));
            }
        }
    }

    /// `Process::try_read`. On Linux, `shutdown` ends only those reads of datagrams that would
    /// wait.
    pub fn try_read(
        &self,
        file: (c_int, &dyn File),
        into: &mut [u8],
        flags: Option<c_int>,
    ) -> Result<Received> {
        let received = self.process.try_read(file, into, flags)?;
        fail_if(received.is_shut && !self.may_wait, libc::EAGAIN).map(|()| received)
    }

    /// Writes all of `parts` if the call may wait. An error after the first byte gives the count.
    pub fn write(&self, parts: Parts, to: Option<&[u8]>, flags: c_int) -> Result<usize> {
        let (mut done, mut is_stream) = (0, false);
        let result = self.retry(|file| {
            is_stream = file.1.socket().is_none_or(|it| it.options().kind == libc::SOCK_STREAM);
            done += self.process.try_write(file, &parts.gather(done), to)?;
            if done < parts.length && file.1.signal().is_some() {
                Err(Errno::AGAIN)
            } else {
                Ok(done)
            }
        });
        if result == Err(Errno::PIPE) && is_stream && done == 0 && flags & libc::MSG_NOSIGNAL == 0 {
            report::raise_sigpipe();
        }
        if done > 0 { Ok(done) } else { result }
    }
}

/// These block, as libc's calls do.
impl Process {
    pub fn read_parts(&'static self, fd: c_int, parts: Parts) -> Result<usize> {
        let call = Blocking::begin(self, "read", fd, Access::Read)?;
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
        self.check_alive()?;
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
    pub unsafe fn read_vector(
        &'static self,
        fd: c_int,
        parts: *const iovec,
        count: c_int,
    ) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.vector(fd, parts, count, libc::O_WRONLY) }?
            .map_or(Ok(0), |parts| self.read_parts(fd, parts))
    }

    /// # Safety
    /// As for `writev`.
    pub unsafe fn write_vector(
        &'static self,
        fd: c_int,
        parts: *const iovec,
        count: c_int,
    ) -> Result<usize> {
        // SAFETY: the caller's contract.
        unsafe { self.vector(fd, parts, count, libc::O_RDONLY) }?
            .map_or(Ok(0), |parts| self.write_parts(fd, parts))
    }

    pub fn write_parts(&'static self, fd: c_int, parts: Parts) -> Result<usize> {
        Blocking::begin(self, "write", fd, Access::Write)?.write(parts, None, 0)
    }

    pub fn read(&'static self, fd: c_int, into: &mut [u8]) -> Result<usize> {
        let part = one_part(into.as_mut_ptr().cast(), into.len());
        // SAFETY: the part is a slice.
        self.read_parts(fd, unsafe { Parts::new(&part) }?)
    }

    pub fn write(&'static self, fd: c_int, bytes: &[u8]) -> Result<usize> {
        let part = one_part(bytes.as_ptr().cast(), bytes.len());
        // SAFETY: the part is a slice, and is only read.
        self.write_parts(fd, unsafe { Parts::new(&part) }?)
    }
}
