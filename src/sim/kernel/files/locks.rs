//! `flock`, and the locks of `fcntl`.

use core::ffi::{c_int, c_short};

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, off_t};

use super::DiskFile;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Process;
use crate::sim::model::disk::{Lock, Locks, Owner};
use crate::sim::model::fail_if;

impl Process {
    /// Takes the lock that `choose` names for the descriptor's file. EAGAIN if it must not wait.
    fn acquire(
        &self,
        fd: c_int,
        waits: bool,
        choose: impl Fn(&DiskFile) -> (&Locks, Lock),
    ) -> Result<()> {
        let attempt = || {
            let file = self.disk_file(fd, libc::EBADF)?;
            let (locks, lock) = choose(&file);
            fail_if(!locks.try_lock(lock), libc::EAGAIN)
        };
        let is_free = || {
            let Ok(file) = self.disk_file(fd, libc::EBADF) else { return true };
            let (locks, lock) = choose(&file);
            locks.conflict(&lock).is_none()
        };
        let mut result = attempt();
        // Databases take locks all the time, and those would crowd all else out of a report.
        if let Err(Errno(errno)) = result {
            self.host.note("lock({}) = {r}", [fd.into(), (-errno).into(), 0]);
        }
        while waits && result == Err(Errno::AGAIN) {
            self.wait_until(&self.files.lock_released, is_free)?;
            result = attempt();
        }
        // An exclusive lock may have turned into a shared one.
        self.files.lock_released.notify();
        result
    }

    pub fn flock(&self, fd: c_int, operation: c_int) -> Result<()> {
        let kind = operation & !libc::LOCK_NB;
        fail_if(![libc::LOCK_SH, libc::LOCK_EX, libc::LOCK_UN].contains(&kind), libc::EINVAL)?;
        self.disk_now()?;
        // A pipe or a socket can be locked too, and has no other description to conflict with.
        let Some(file) = self.descriptors.get_as::<DiskFile>(fd)? else { return Ok(()) };
        // As on Linux, the old lock goes before the new one is asked for.
        file.node.file_locks.unlock_all(file.as_owner());
        drop(file);
        self.files.lock_released.notify();
        if kind == libc::LOCK_UN {
            return Ok(());
        }
        self.acquire(fd, operation & libc::LOCK_NB == 0, |file| {
            let exclusive = kind == libc::LOCK_EX;
            (
                &file.node.file_locks,
                Lock { owner: file.as_owner(), start: 0, end: u64::MAX, exclusive },
            )
        })
    }

    /// As `fcntl` with a command for locks.
    ///
    /// # Safety
    /// `request` is null or readable, and for the commands that report a lock also writable.
    pub unsafe fn record_lock(
        &self,
        fd: c_int,
        command: c_int,
        request: *mut libc::flock,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let mut copy = *unsafe { request.as_ref() }.ok_or(Errno(libc::EFAULT))?;
        self.lock_range(fd, command, &mut copy)?;
        if matches!(command, libc::F_GETLK | libc::F_OFD_GETLK) {
            // SAFETY: the caller's contract.
            unsafe { request.write(copy) };
        }
        Ok(())
    }

    pub fn lock_range(&self, fd: c_int, command: c_int, request: &mut libc::flock) -> Result<()> {
        let file = self.disk_file(fd, libc::EBADF)?;
        let by_description =
            matches!(command, libc::F_OFD_GETLK | libc::F_OFD_SETLK | libc::F_OFD_SETLKW);
        fail_if(by_description && request.l_pid != 0, libc::EINVAL)?;
        let kind = c_int::from(request.l_type);
        let (start, end) = range_of(&file, request)?;
        let owner = if by_description { file.as_owner() } else { Owner::Process };
        let lock = Lock { owner, start, end, exclusive: kind == F_WRLCK };

        match (command, kind) {
            (libc::F_GETLK | libc::F_OFD_GETLK, F_RDLCK | F_WRLCK) => {
                self.report_lock(file.node.record_locks.conflict(&lock), request);
                Ok(())
            }
            (libc::F_GETLK | libc::F_OFD_GETLK, _) => Err(Errno::INVAL),
            (_, F_UNLCK) => {
                file.node.record_locks.unlock(owner, start, end);
                self.files.lock_released.notify();
                Ok(())
            }
            (_, F_RDLCK | F_WRLCK) => {
                fail_if(
                    !if lock.exclusive { file.can_write() } else { file.can_read() },
                    libc::EBADF,
                )?;
                drop(file);
                self.acquire(fd, matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW), |file| {
                    let owner = if by_description { file.as_owner() } else { Owner::Process };
                    (&file.node.record_locks, Lock { owner, ..lock })
                })
            }
            _ => Err(Errno::INVAL),
        }
    }

    fn report_lock(&self, conflict: Option<Lock>, out: &mut libc::flock) {
        let Some(Lock { owner, start, end, exclusive }) = conflict else {
            out.l_type = F_UNLCK as c_short;
            return;
        };
        out.l_type = if exclusive { F_WRLCK } else { F_RDLCK } as c_short;
        out.l_whence = libc::SEEK_SET as c_short;
        out.l_start = start as off_t;
        out.l_len = if end == u64::MAX { 0 } else { (end - start) as off_t };
        out.l_pid = if owner == Owner::Process { self.pid } else { -1 };
    }
}

fn range_of(file: &DiskFile, request: &libc::flock) -> Result<(u64, u64)> {
    let from = file.offset_from(request.l_whence.into(), request.l_start)?;
    let other = from.checked_add_signed(request.l_len).ok_or(Errno::INVAL)?;
    Ok(if other == from { (from, u64::MAX) } else { (from.min(other), from.max(other)) })
}
