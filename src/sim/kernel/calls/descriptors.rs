//! Making, copying, controlling and closing descriptors.

use core::ffi::{c_int, c_uint, c_ulong};
use std::rc::Rc;

use libc::{O_CLOEXEC, O_NONBLOCK};

use crate::sched::scheduler;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::descriptors::User;
use crate::sim::kernel::{Ends, Process, Wait, Woken, load, store};
use crate::sim::model::net::{self, Counter};
use crate::sim::model::{File, fail_if};

impl Process {
    /// Gives a new file a descriptor. `flags` may have `O_NONBLOCK` and `O_CLOEXEC`.
    pub fn install(&self, file: Rc<dyn File>, flags: c_int) -> Result<c_int> {
        file.set_nonblocking(flags & libc::O_NONBLOCK != 0);
        self.descriptors.insert(file, flags & libc::O_CLOEXEC != 0)
    }

    pub fn install_pair(
        &self,
        [one, other]: [Rc<dyn File>; 2],
        flags: c_int,
    ) -> Result<[c_int; 2]> {
        let first = self.install(one, flags)?;
        let second =
            self.install(other, flags).inspect_err(|_| drop(self.descriptors.remove(first)))?;
        Ok([first, second])
    }

    pub fn pipe2(&self, flags: c_int) -> Result<[c_int; 2]> {
        fail_if(flags & !(O_NONBLOCK | O_CLOEXEC) != 0, libc::EINVAL)?;
        self.install_pair(net::pipe(), flags)
    }

    pub fn eventfd(&self, value: c_uint, flags: c_int) -> Result<c_int> {
        fail_if(flags & !(O_NONBLOCK | O_CLOEXEC | libc::EFD_SEMAPHORE) != 0, libc::EINVAL)?;
        self.install(Rc::new(Counter::new(value.into(), flags & libc::EFD_SEMAPHORE != 0)), flags)
    }

    pub fn close(&self, fd: c_int) -> Result<()> {
        if self.descriptors.is_real(fd) {
            return Ok(());
        }
        let linger = self.descriptors.get(fd)?.socket().and_then(|it| it.options().linger());
        match linger {
            Some(time @ 1..) => self.close_and_linger(fd, self.deadline(time)),
            _ => scheduler::close(fd),
        }
    }

    /// Under `SO_LINGER`, the last close of a socket waits until its peer has got everything.
    fn close_and_linger(&self, fd: c_int, deadline: u64) -> Result<()> {
        let user = User::new(self);
        user.keep(self.descriptors.get(fd)?);
        scheduler::close(fd)?;
        let lingers = |file: Rc<dyn File>| {
            // One reference is the user's, and one is this.
            Rc::strong_count(&file) == 2 && file.socket().is_some_and(|socket| socket.linger())
        };
        let watch = |ticket| user.watch_kept(ticket);
        while user.kept().is_ok_and(lingers)
            && self.sleep(Wait::Firm("close", Ends::BySignal), deadline, watch) == Ok(Woken::Early)
        {
        }
        Ok(())
    }

    /// `close`, once the process's schedulers have been told.
    pub fn release(&self, fd: c_int) -> Result<()> {
        if self.descriptors.is_real(fd) {
            return Ok(());
        }
        let entry = self.descriptors.remove(fd)?;
        if !self.is_dead() {
            if !entry.file.is_real() {
                self.host.note_about("close({f})", entry.file.subject(), [fd.into(), 0, 0]);
            }
            entry.file.closed();
            self.dismiss_users(&entry);
        }
        Ok(())
    }

    pub fn close_range(&self, first: c_uint, last: c_uint, flags: c_int) -> Result<()> {
        fail_if(first > last, libc::EINVAL)?;
        for fd in self.descriptors.range().filter(|&fd| (first..=last).contains(&(fd as c_uint))) {
            let _ = match flags as c_uint & libc::CLOSE_RANGE_CLOEXEC {
                0 => self.close(fd),
                _ => self.descriptors.with(fd, |entry| entry.close_on_exec = true),
            };
        }
        Ok(())
    }

    pub fn dup(&self, fd: c_int) -> Result<c_int> {
        self.copy_above(fd, 0, false)
    }

    pub fn dup2(&self, fd: c_int, target: c_int) -> Result<c_int> {
        self.copy_to(fd, target, false)
    }

    pub fn dup3(&self, fd: c_int, target: c_int, flags: c_int) -> Result<c_int> {
        fail_if(fd == target || flags & !O_CLOEXEC != 0, libc::EINVAL)?;
        self.copy_to(fd, target, flags != 0)
    }

    fn copy_above(&self, fd: c_int, minimum: c_int, close_on_exec: bool) -> Result<c_int> {
        let (table, file) = (&self.descriptors, self.descriptors.get(fd)?);
        fail_if(!(0..table.limit.get()).contains(&minimum), libc::EINVAL)?;
        table.insert_at(table.lowest_free(minimum)?, file, close_on_exec)
    }

    fn copy_to(&self, fd: c_int, target: c_int, close_on_exec: bool) -> Result<c_int> {
        self.descriptors.serial(fd)?;
        fail_if(!(0..self.descriptors.limit.get()).contains(&target), libc::EBADF)?;
        if fd == target {
            return Ok(fd);
        } else if target < self.descriptors.first {
            return Err(self.refuse("dup2 to a descriptor below 512"));
        }
        let _ = self.close(target);
        self.descriptors.insert_at(target, self.descriptors.get(fd)?, close_on_exec)
    }

    /// # Safety
    /// `argument` is what `fcntl` takes with that command.
    pub unsafe fn fcntl(&self, fd: c_int, command: c_int, argument: usize) -> Result<c_int> {
        let (table, number) = (&self.descriptors, argument as c_int);
        let flags = table.get(fd)?.flags().get();
        match command {
            libc::F_DUPFD => self.copy_above(fd, number, false),
            libc::F_DUPFD_CLOEXEC => self.copy_above(fd, number, true),
            libc::F_GETFD => table.with(fd, |entry| entry.close_on_exec.into()),
            libc::F_SETFD => {
                table.with(fd, |entry| entry.close_on_exec = number & 1 != 0).map(|()| 0)
            }
            libc::F_GETFL => Ok(flags),
            libc::F_SETFL => {
                let settable = O_NONBLOCK | libc::O_APPEND | libc::O_NOATIME | libc::O_DIRECT;
                let is_new = number & !flags & libc::O_DIRECT != 0;
                fail_if(is_new && table.get(fd)?.kind() != libc::S_IFREG, libc::EINVAL)?;
                table.get(fd)?.flags().set(flags & !settable | number & settable);
                Ok(0)
            }
            libc::F_GETPIPE_SZ | libc::F_SETPIPE_SZ => {
                let wanted = (command == libc::F_SETPIPE_SZ).then_some(number as c_uint as usize);
                table.get(fd)?.pipe_size(wanted).map(|size| size as c_int)
            }
            libc::F_GETLK
            | libc::F_SETLK
            | libc::F_SETLKW
            | libc::F_OFD_GETLK..=libc::F_OFD_SETLKW => {
                // SAFETY: with these commands, the argument points to a `struct flock`.
                unsafe { self.record_lock(fd, command, argument as *mut libc::flock) }.map(|()| 0)
            }
            _ => Err(Errno::INVAL),
        }
    }

    /// # Safety
    /// As for `ioctl`.
    pub unsafe fn ioctl(&self, fd: c_int, request: c_ulong, at: *mut c_int) -> Result<()> {
        let file = self.descriptors.get(fd)?;
        // SAFETY: the caller's contract.
        unsafe {
            match request as libc::Ioctl {
                libc::FIONBIO => file.set_nonblocking(load(at)? != 0),
                libc::FIONREAD => store(at, file.unread()?.try_into().unwrap_or(c_int::MAX))?,
                on @ (libc::FIOCLEX | libc::FIONCLEX) => {
                    self.descriptors.with(fd, |entry| entry.close_on_exec = on == libc::FIOCLEX)?;
                }
                _ if file.socket().is_none() => return Err(Errno(libc::ENOTTY)),
                // Also known as SIOCOUTQ.
                libc::TIOCOUTQ => store(at, file.as_socket()?.undelivered()? as c_int)?,
                _ => self.ask_about_interfaces(request as c_uint as c_ulong, at.cast())?,
            }
        }
        Ok(())
    }
}
