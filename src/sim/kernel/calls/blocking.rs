//! Making a call that only tries into one that waits.

use core::ffi::c_int;

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Parts, Process, Wait, Woken};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::net::Received;
use crate::sim::model::{Access, File, fail_if};

/// A call on one descriptor, which tries again each time that the file has changed.
pub struct Blocking<'a> {
    process: &'a Process,
    name: &'static str,
    fd: c_int,
    serial: u32,
    pub may_wait: bool,
    /// From `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    deadline: u64,
}

impl<'a> Blocking<'a> {
    /// Admits the call. On a disk, it lets the time pass that the call takes.
    pub fn begin(
        process: &'a Process,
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
            self.process.raise_sigpipe();
        }
        if done > 0 { Ok(done) } else { result }
    }
}
