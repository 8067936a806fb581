//! The numbers by which a process knows its open files.

mod users;

use core::any::Any;
use core::cell::{Cell, RefCell, RefMut};
use core::ffi::c_int;
use std::collections::BTreeSet;
use std::rc::Rc;

use self::users::{UserId, Users};
use super::complain;
use super::standard::Standard;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::File;

pub use self::users::User;

/// The lowest simulated descriptor. The kernel gives out real ones from the bottom, so a call that
/// escapes the simulation fails with `EBADF`. Half of an `fd_set` is still left.
pub const FIRST: c_int = 512;
/// One more than the highest.
pub const DEFAULT_LIMIT: c_int = 1 << 20;
pub const EXECUTABLES_LIMIT: c_int = 1024;

/// For a host that is a function, standard input, output and error stay real.
pub fn is_real(fd: c_int) -> bool {
    (0..=2).contains(&fd)
}

#[derive(Clone)]
pub struct Entry {
    pub file: Rc<dyn File>,
    pub close_on_exec: bool,
    /// Tells this use of the number from earlier and later ones.
    pub serial: u32,
    /// The calls that have waited on it. Some may be over.
    users: Vec<UserId>,
}

pub struct Descriptors {
    /// The number of the first entry.
    pub first: c_int,
    /// Descriptors 0 to 2, each made when it is first used.
    standard: RefCell<[Option<Entry>; 3]>,
    entries: RefCell<Vec<Option<Entry>>>,
    /// The indexes of the entries that are `None`.
    gaps: RefCell<BTreeSet<usize>>,
    last_serial: Cell<u32>,
    users: Users,
    pub limit: Cell<c_int>,
}

const BAD: Errno = Errno(libc::EBADF);

impl Descriptors {
    /// An executable's calls cannot escape, so its descriptors start at 0 and none of them is real.
    pub fn new(is_executable: bool) -> Self {
        Self {
            first: if is_executable { 0 } else { FIRST },
            standard: RefCell::default(),
            entries: RefCell::default(),
            gaps: RefCell::default(),
            last_serial: Cell::new(0),
            users: Users::default(),
            limit: Cell::new(if is_executable { EXECUTABLES_LIMIT } else { DEFAULT_LIMIT }),
        }
    }

    #[inline(always)]
    fn index_of(&self, fd: c_int) -> Result<usize> {
        usize::try_from(fd.saturating_sub(self.first)).map_err(|_| BAD)
    }

    #[inline(always)]
    pub fn is_real(&self, fd: c_int) -> bool {
        is_real(fd) && self.first > 0
    }

    /// It allows as many descriptors as on Linux, even if their numbers are higher.
    pub fn set_limit(&self, count: c_int) {
        self.limit.set((count + (self.first - 3).max(0)).min(DEFAULT_LIMIT));
    }

    /// The lowest free number that is at least `minimum`.
    pub fn lowest_free(&self, minimum: c_int) -> Result<c_int> {
        let (start, end) = (self.index_of(minimum).unwrap_or(0), self.entries.borrow().len());
        let index = self.gaps.borrow().range(start..).next().copied().unwrap_or(start.max(end));
        let fd = c_int::try_from(index).ok().and_then(|index| index.checked_add(self.first));
        fd.filter(|&fd| fd < self.limit.get()).ok_or(Errno(libc::EMFILE))
    }

    pub fn insert(&self, file: Rc<dyn File>, close_on_exec: bool) -> Result<c_int> {
        self.insert_at(self.lowest_free(0)?, file, close_on_exec)
    }

    /// `fd` is free.
    pub fn insert_at(&self, fd: c_int, file: Rc<dyn File>, close_on_exec: bool) -> Result<c_int> {
        let index = self.index_of(fd)?;
        let mut entries = self.entries.borrow_mut();
        if index >= entries.len() {
            self.gaps.borrow_mut().extend(entries.len()..index);
            entries.resize(index + 1, None);
        } else {
            self.gaps.borrow_mut().remove(&index);
        }
        self.last_serial.set(self.last_serial.get().wrapping_add(1));
        entries[index] =
            Some(Entry { file, close_on_exec, serial: self.last_serial.get(), users: Vec::new() });
        Ok(fd)
    }

    #[cold]
    fn standard(&self, fd: c_int) -> RefMut<'_, Entry> {
        let new = || Entry {
            file: Rc::new(Standard::new(fd)),
            close_on_exec: false,
            serial: 0,
            users: Vec::new(),
        };
        RefMut::map(self.standard.borrow_mut(), |all| all[fd as usize].get_or_insert_with(new))
    }

    /// `action` must not use the table.
    #[inline(always)]
    pub fn with<R>(&self, fd: c_int, action: impl FnOnce(&mut Entry) -> R) -> Result<R> {
        if self.is_real(fd) {
            return Ok(action(&mut self.standard(fd)));
        }
        let mut entries = self.entries.borrow_mut();
        entries.get_mut(self.index_of(fd)?).and_then(Option::as_mut).map(action).ok_or(BAD)
    }

    #[inline]
    pub fn get(&self, fd: c_int) -> Result<Rc<dyn File>> {
        self.with(fd, |entry| entry.file.clone())
    }

    /// `None` if the file is of another kind.
    pub fn get_as<T: File>(&self, fd: c_int) -> Result<Option<Rc<T>>> {
        Ok((self.get(fd)? as Rc<dyn Any>).downcast().ok())
    }

    pub fn serial(&self, fd: c_int) -> Result<u32> {
        self.with(fd, |entry| entry.serial)
    }

    /// `get`, but `EBADF` if the descriptor has been closed since it had that serial.
    pub fn get_same(&self, fd: c_int, serial: u32) -> Result<Rc<dyn File>> {
        self.with(fd, |entry| (entry.serial == serial).then(|| entry.file.clone()))?.ok_or(BAD)
    }

    pub fn remove(&self, fd: c_int) -> Result<Entry> {
        let index = self.index_of(fd)?;
        let entry = self.entries.borrow_mut().get_mut(index).and_then(Option::take).ok_or(BAD)?;
        self.gaps.borrow_mut().insert(index);
        Ok(entry)
    }

    /// The numbers that may be in use.
    pub fn range(&self) -> core::ops::Range<c_int> {
        self.first..self.first + self.entries.borrow().len() as c_int
    }
}

/// Makes sure that the real descriptors of this process have not reached `FIRST`.
pub fn check_that_numbers_are_free() -> Result<()> {
    // The filter would trap `fcntl` on this number, and a debugger would stop there.
    let mut status = core::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the status is writable.
    if unsafe { libc::syscall(libc::SYS_fstat, FIRST, status.as_mut_ptr()) } < 0 {
        return Ok(());
    }
    complain(format_args!("descriptor {FIRST} is open, and a simulation needs it"));
    Err(Errno::MFILE)
}
