//! Making a call that only tries into one that waits.

use core::ffi::c_int;

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::descriptors::User;
use crate::sim::kernel::{Extras, Parts, Process, Wait, Woken};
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
    /// From `SO_RCVLOWAT`.
    pub low_water: usize,
}

impl<'a> Blocking<'a> {
    /// Admits the call. On a disk, it lets the time pass that the call takes.
    pub fn begin(
        process: &'a Process,
        name: &'static str,
        fd: c_int,
        access: Access,
    ) -> Result<Self> {
        process.test_cancel()?;
        let (serial, file) = (process.descriptors.serial(fd)?, process.descriptors.get(fd)?);
        let option = if access == Access::Read { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO };
        let options = file.socket().map(|socket| socket.options());
        let (timeout, low_water) =
            options.map_or((None, 1), |it| (it.timeout(option), it.low_water()));
        let deadline = timeout.map_or(FOREVER, |timeout| process.deadline(timeout));
        let (may_wait, can_block, latency) =
            (!file.is_nonblocking(), file.signal().is_some(), file.latency(access));
        drop(file);
        if can_block {
            process.admit()?;
        }
        process.delay(latency);
        Ok(Self { process, name, fd, serial, may_wait, deadline, low_water })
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
        let (process, fd, user) = (self.process, self.fd, User::new(self.process));
        let mut woken = Woken::Early;
        loop {
            match attempt((fd, &*user.file(fd, self.serial)?)) {
                Err(Errno::AGAIN) if self.may_wait && woken == Woken::Early => {}
                result => return result,
            }
            let watch = |ticket| user.watch(fd, self.serial, ticket);
            woken = process.sleep(Wait::Descriptor(self.name, fd), self.deadline, watch)?;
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
    pub fn write(&self, parts: Parts, mut extras: Option<Extras>) -> Result<usize> {
        let (mut done, mut is_stream) = (0, false);
        let result = self.retry(|file| {
            is_stream = file.1.socket().is_none_or(|it| it.options().kind == libc::SOCK_STREAM);
            done += self.process.try_write(file, &parts.gather(done), extras)?;
            // Control messages go with the first byte.
            extras.iter_mut().for_each(|extras| extras.control = &[]);
            if done < parts.length && file.1.signal().is_some() {
                Err(Errno::AGAIN)
            } else {
                Ok(done)
            }
        });
        let is_quiet = extras.is_some_and(|extras| extras.flags & libc::MSG_NOSIGNAL != 0);
        if result == Err(Errno::PIPE) && is_stream && done == 0 && !is_quiet {
            self.process.raise_sigpipe();
        }
        if done > 0 { Ok(done) } else { result }
    }
}
