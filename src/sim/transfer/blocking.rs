//! Making a call that only tries into one that waits.

use core::ffi::c_int;

use super::{Parts, one_part};
use crate::sim::clock::FOREVER;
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
    pub fn retry<T>(&self, mut attempt: impl FnMut((c_int, &dyn File)) -> Result<T>) -> Result<T> {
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

    /// Writes all of `parts` if the call may wait. An error after the first byte gives the count.
    pub fn write(&self, parts: Parts, to: Option<&[u8]>, flags: c_int) -> Result<usize> {
        let mut done = 0;
        let result = self.retry(|file| {
            done += self.process.try_write(file, &parts.gather(done), to)?;
            if done < parts.length && file.1.signal().is_some() {
                Err(Errno::AGAIN)
            } else {
                Ok(done)
            }
        });
        if result == Err(Errno::PIPE) && done == 0 && flags & libc::MSG_NOSIGNAL == 0 {
            report::raise_sigpipe();
        }
        if done > 0 { Ok(done) } else { result }
    }
}

/// These block, as libc's calls do.
impl Process {
    pub fn read_parts(&'static self, fd: c_int, parts: Parts) -> Result<usize> {
        let call = Blocking::begin(self, "read", fd, Access::Read)?;
        call.retry(|file| Ok(parts.scatter(0, |into| self.try_read(file, into, None))?.count))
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
