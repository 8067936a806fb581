//! What each of the driver's requests does to the simulated kernel.

use core::ffi::{CStr, c_int};

use super::system::{address_from, sockaddr_of};
use crate::sched::driver::descriptor::register;
use crate::sched::driver::{Operation, Request, System, system};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Extras, Parts, Process, as_process, readable, writable};
use crate::sim::model::File;

/// Does the request, if that takes no waiting. Otherwise it gives `EAGAIN`.
#[inline]
pub fn perform(process: &Process, request: &Request, file: &dyn File) -> Result<usize> {
    use Operation::*;
    let target = (request.fd(), file);
    // SAFETY: the invariant of a request.
    unsafe {
        match request.operation() {
            Read { buffer, length } => {
                Ok(process.try_read(target, writable(buffer.cast(), length)?, None)?.count)
            }
            Write { buffer, length } => {
                process.try_write(target, readable(buffer.cast(), length)?, None)
            }
            WriteVectored { parts, count } => {
                process.try_write(target, &Parts::from_c(parts, count)?.gather(0), None)
            }
            ReceiveFrom { buffer, length, from, truncated } => {
                let got = process.try_read(target, writable(buffer.cast(), length)?, Some(0))?;
                let family = file.as_socket()?.options().family;
                let (bytes, size) = got.from.map_or(([0; _], 0), |it| it.encode(family));
                from.as_mut().into_iter().for_each(|from| *from = address_from(&bytes[..size]));
                truncated.as_mut().into_iter().for_each(|cut| *cut = got.length > got.count);
                Ok(got.count)
            }
            SendTo { buffer, length, to } => {
                let extras = Extras { to: to.as_ref().map(sockaddr_of), ..Extras::default() };
                process.try_write(target, readable(buffer.cast(), length)?, Some(extras))
            }
            Accept { peer } => {
                let tell = |bytes: &[u8]| {
                    peer.as_mut().into_iter().for_each(|it| *it = address_from(bytes))
                };
                Ok(process.try_accept(target, libc::O_NONBLOCK | libc::O_CLOEXEC, tell)? as usize)
            }
            Connect { to } => {
                let connect =
                    || process.try_connect(target, sockaddr_of(to.as_ref().ok_or(Errno::INVAL)?));
                match connect() {
                    // Within one host the answer is there already.
                    Err(Errno(libc::EINPROGRESS)) if file.ready() != 0 => connect().map(|()| 0),
                    Err(Errno(libc::EINPROGRESS | libc::EALREADY)) => Err(Errno::AGAIN),
                    Ok(()) | Err(Errno(libc::EISCONN)) => Ok(0),
                    Err(error) => Err(error),
                }
            }
            Poll { events } => match process.revents(request.fd(), events) {
                0 => Err(Errno::AGAIN),
                ready => Ok(ready as u16 as usize),
            },
            ReadAt { buffer, length, offset } => {
                process.try_read_at(target, writable(buffer.cast(), length)?, offset)
            }
            WriteAt { buffer, length, offset } => {
                process.try_write_at(target, readable(buffer.cast(), length)?, offset)
            }
            Sync => process.try_sync(target).map(|()| 0),
            Open { .. } | LookUp { .. } | LookUpWith { .. } | Call { .. } => {
                unreachable!("it has no descriptor")
            }
        }
    }
}

/// Opens a file, and makes it the library's own.
pub fn open(process: &Process, path: &CStr, flags: c_int, mode: u32) -> Result<usize> {
    let fd = process.open_now(libc::AT_FDCWD, path.to_bytes(), flags, mode)?;
    process.descriptors.with(fd, |entry| {
        entry.close_on_exec = true;
        if entry.file.signal().is_some() {
            entry.file.set_nonblocking(true);
        }
    })?;
    as_process(process, || Ok(register(fd, system().kind_of(fd)?) as usize))
}
