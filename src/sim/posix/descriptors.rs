//! Making, copying, controlling and closing descriptors.

use core::ffi::{c_int, c_uint, c_ulong};
use std::rc::Rc;

use libc::{O_CLOEXEC, O_NONBLOCK};

use crate::sim::define::{OrErrno, fail_if, is_real, store};
use crate::sim::descriptors::FIRST;
use crate::sim::net::{self, Counter};
use crate::sim::{Errno, Process, Result, files, seam};

simulated! {
    fn pipe(ends: *mut [c_int; 2]) -> c_int {
        |process| store(ends, process.install_pair(net::pipe(), 0)?)
    }
    fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
        |process| {
            fail_if(flags & !(O_NONBLOCK | O_CLOEXEC) != 0, libc::EINVAL)?;
            store(ends, process.install_pair(net::pipe(), flags)?)
        }
    }
    fn eventfd(value: c_uint, flags: c_int) -> c_int {
        |process| {
            fail_if(flags & !(O_NONBLOCK | O_CLOEXEC | libc::EFD_SEMAPHORE) != 0, libc::EINVAL)?;
            let counter = Counter::new(value.into(), flags & libc::EFD_SEMAPHORE != 0);
            process.install(Rc::new(counter), flags)
        }
    }
    fn dup(fd: c_int) -> c_int {
        |process| copy_above(process, fd, 0, false)
    }
    fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_int) -> c_int {
        on fd |process| control_device(process, fd, request, argument)
    }
    fn isatty(fd: c_int) -> c_int {
        on fd |process| {
            let error = process.descriptors.get(fd).map_or(libc::EBADF, |_| libc::ENOTTY);
            Ok(OrErrno(0, Some(Errno(error))))
        }
    }
    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int {
        |process| close_from(process, first, last, flags)
    }
    fn closefrom(first: c_int) -> () {
        |process| close_from(process, first.max(0) as c_uint, c_uint::MAX, 0)
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn close(fd: c_int) -> c_int {
            |process| close_and_tell(process, fd)
        }
        fn dup2(fd: c_int, target: c_int) -> c_int {
            |process| copy_to(process, fd, target, false)
        }
        fn dup3(fd: c_int, target: c_int, flags: c_int) -> c_int {
            |process| {
                fail_if(fd == target || flags & !O_CLOEXEC != 0, libc::EINVAL)?;
                copy_to(process, fd, target, flags != 0)
            }
        }
        fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
            |process| control(process, fd, command, argument)
        }
    }
}

fn close_and_tell(process: &'static Process, fd: c_int) -> Result<()> {
    // A killed process's descriptors are closed already, and its clean-up should go smoothly.
    if process.is_dead() || is_real(fd) {
        return Ok(());
    }
    process.descriptors.serial(fd)?;
    seam::close(fd)
}

fn close_from(process: &'static Process, first: c_uint, last: c_uint, flags: c_int) -> Result<()> {
    fail_if(first > last, libc::EINVAL)?;
    for fd in process.descriptors.range().filter(|&fd| (first..=last).contains(&(fd as c_uint))) {
        let _ = match flags as c_uint & libc::CLOSE_RANGE_CLOEXEC {
            0 => close_and_tell(process, fd),
            _ => process.descriptors.with(fd, |entry| entry.close_on_exec = true),
        };
    }
    Ok(())
}

fn copy_above(process: &Process, fd: c_int, minimum: c_int, close_on_exec: bool) -> Result<c_int> {
    process.check_alive()?;
    let (table, file) = (&process.descriptors, process.descriptors.get(fd)?);
    fail_if(!(0..table.limit.get()).contains(&minimum), libc::EINVAL)?;
    table.insert_at(table.lowest_free(minimum)?, file, close_on_exec)
}

fn copy_to(
    process: &'static Process,
    fd: c_int,
    target: c_int,
    close_on_exec: bool,
) -> Result<c_int> {
    process.check_alive()?;
    process.descriptors.serial(fd)?;
    fail_if(!(0..process.descriptors.limit.get()).contains(&target), libc::EBADF)?;
    if fd == target {
        return Ok(fd);
    } else if target < FIRST {
        return Err(process.refuse("dup2 to a descriptor below 512"));
    }
    let _ = close_and_tell(process, target);
    process.descriptors.insert_at(target, process.descriptors.get(fd)?, close_on_exec)
}

fn control(process: &'static Process, fd: c_int, command: c_int, argument: usize) -> Result<c_int> {
    process.check_alive()?;
    let (table, number) = (&process.descriptors, argument as c_int);
    let flags = table.get(fd)?.flags().get();
    match command {
        libc::F_DUPFD => copy_above(process, fd, number, false),
        libc::F_DUPFD_CLOEXEC => copy_above(process, fd, number, true),
        libc::F_GETFD => table.with(fd, |entry| entry.close_on_exec.into()),
        libc::F_SETFD => table.with(fd, |entry| entry.close_on_exec = number & 1 != 0).map(|()| 0),
        libc::F_GETFL => Ok(flags),
        libc::F_SETFL => {
            let settable = O_NONBLOCK | libc::O_APPEND | libc::O_NOATIME;
            table.get(fd)?.flags().set(flags & !settable | number & settable);
            Ok(0)
        }
        libc::F_GETLK | libc::F_SETLK | libc::F_SETLKW => {
            record_lock(process, fd, command, argument)
        }
        libc::F_OFD_GETLK..=libc::F_OFD_SETLKW => record_lock(process, fd, command, argument),
        _ => Err(Errno::INVAL),
    }
}

fn record_lock(process: &'static Process, fd: c_int, command: c_int, lock: usize) -> Result<c_int> {
    // SAFETY: with these commands, the argument of `fcntl` points to a `struct flock`.
    unsafe { files::record_lock(process, fd, command, lock as *mut libc::flock) }.map(|()| 0)
}

/// # Safety
/// As for `ioctl`.
unsafe fn control_device(
    process: &Process,
    fd: c_int,
    request: c_ulong,
    at: *mut c_int,
) -> Result<()> {
    process.check_alive()?;
    let file = process.descriptors.get(fd)?;
    // SAFETY: the caller's contract.
    unsafe {
        match request as libc::Ioctl {
            libc::FIONBIO => file.set_nonblocking(*at.as_ref().ok_or(Errno(libc::EFAULT))? != 0),
            libc::FIONREAD => store(at, file.unread()?.try_into().unwrap_or(c_int::MAX))?,
            on @ (libc::FIOCLEX | libc::FIONCLEX) => {
                process.descriptors.with(fd, |entry| entry.close_on_exec = on == libc::FIOCLEX)?;
            }
            _ => return Err(Errno(libc::ENOTTY)),
        }
    }
    Ok(())
}
