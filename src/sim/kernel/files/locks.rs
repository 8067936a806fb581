//! `flock`, and the locks of `fcntl`.

use core::ffi::{c_int, c_short};
use std::rc::Rc;

use libc::{F_RDLCK, F_UNLCK, F_WRLCK, off_t};

use super::DiskFile;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Wait, load};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::disk::{Lock, Locks, Node, Owner};
use crate::sim::model::fail_if;

impl Process {
    /// Takes a lock in the table that `table` picks of the descriptor's file. EAGAIN if it must not
    /// wait.
    fn acquire(
        &self,
        fd: c_int,
        table: fn(&Node) -> &Locks,
        lock: Lock,
        waits: bool,
    ) -> Result<()> {
        let serial = self.descriptors.serial(fd)?;
        let node = || {
            self.descriptors.get_same(fd, serial)?;
            self.disk_file(fd, libc::EBADF).map(|file| Rc::clone(&file.node))
        };
        while !table(&*node()?).try_lock(lock) {
            // Databases take locks all the time, so only those that are refused go into a report.
            self.note_on("lock({f}) = {r}", fd, [(-libc::EAGAIN).into(), 0]);
            fail_if(!waits, libc::EAGAIN)?;
            self.sleep(Wait::Restarted("a lock on a file"), FOREVER, |ticket| {
                let _ = node().map(|node| table(&node).watch(&lock, self.watcher(ticket)));
            })?;
        }
        Ok(())
    }

    pub fn flock(&self, fd: c_int, operation: c_int) -> Result<()> {
        let kind = operation & !libc::LOCK_NB;
        fail_if(![libc::LOCK_SH, libc::LOCK_EX, libc::LOCK_UN].contains(&kind), libc::EINVAL)?;
        self.disk_now()?;
        // A pipe or a socket can be locked too, and has no other description to conflict with.
        let Some(file) = self.descriptors.get_as::<DiskFile>(fd)? else { return Ok(()) };
        fail_if(file.has(libc::O_PATH), libc::EBADF)?;
        let lock =
            Lock { owner: file.owner, start: 0, end: u64::MAX, exclusive: kind == libc::LOCK_EX };
        // As on Linux, the old lock goes before the new one is asked for.
        file.node.file_locks.unlock_all(lock.owner);
        drop(file);
        if kind == libc::LOCK_UN {
            return Ok(());
        }
        self.acquire(fd, |node| &node.file_locks, lock, operation & libc::LOCK_NB == 0)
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
        let mut copy = unsafe { load(request) }?;
        self.lock_range(fd, command, &mut copy)?;
        if matches!(command, libc::F_GETLK | libc::F_OFD_GETLK) {
            // SAFETY: the caller's contract.
            unsafe { request.write(copy) };
        }
        Ok(())
    }

    pub fn lock_range(&self, fd: c_int, command: c_int, request: &mut libc::flock) -> Result<()> {
        let file = self.opened_file(fd, libc::EBADF)?;
        let by_description =
            matches!(command, libc::F_OFD_GETLK | libc::F_OFD_SETLK | libc::F_OFD_SETLKW);
        fail_if(by_description && request.l_pid != 0, libc::EINVAL)?;
        let kind = c_int::from(request.l_type);
        let (start, end) = range_of(&file, request)?;
        let owner = if by_description { file.owner } else { Owner::Process };
        let lock = Lock { owner, start, end, exclusive: kind == F_WRLCK };

        match (command, kind) {
            (libc::F_GETLK | libc::F_OFD_GETLK, F_RDLCK | F_WRLCK) => {
                self.report_lock(file.node.record_locks.conflict(&lock), request);
                Ok(())
            }
            (libc::F_GETLK | libc::F_OFD_GETLK, _) => Err(Errno::INVAL),
            (_, F_UNLCK) => {
                file.node.record_locks.unlock(owner, start, end);
                Ok(())
            }
            (_, F_RDLCK | F_WRLCK) => {
                fail_if(
                    !if lock.exclusive { file.can_write() } else { file.can_read() },
                    libc::EBADF,
                )?;
                drop(file);
                let waits = matches!(command, libc::F_SETLKW | libc::F_OFD_SETLKW);
                self.acquire(fd, |node| &node.record_locks, lock, waits)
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
    fail_if(other > 1 << 63, libc::EOVERFLOW)?;
    Ok(if other == from { (from, u64::MAX) } else { (from.min(other), from.max(other)) })
}
