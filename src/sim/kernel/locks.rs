//! Who holds which of the program's locks.
//!
//! libc's lock says whether it is taken, and keeps out the program's other real threads. To libc
//! the whole simulation is one thread, so the owners are recorded here, by the lock's address.

use core::cell::RefCell;
use core::ffi::c_int;
use core::hash::{BuildHasherDefault, Hasher};
use std::collections::HashMap;

use super::{Process, as_real_thread};
use crate::sched::sys::page_size;
use crate::sim::model::scramble;

/// What the kernel needs to know about a kind of lock.
pub struct LockKind {
    /// Gives up one hold on the lock at an address, for an owner that will never do so. The memory
    /// is mapped, but the program may have freed it.
    pub abandon: unsafe fn(usize),
    /// Whether that is due when the owner's thread ends, and not only when its process does.
    pub is_robust: bool,
}

/// A pthread, and one of its fibers unless that stands for the thread.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Owner(c_int, Option<(usize, u64)>);

struct Hold {
    owner: Owner,
    pid: c_int,
    kind: &'static LockKind,
    /// Tells the order in which locks were taken.
    serial: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    /// No simulated thread has the lock. A real one may.
    Nobody,
    Caller,
    Others,
}

#[derive(Default)]
struct NumberHasher(u64);

impl Hasher for NumberHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    fn write_usize(&mut self, number: usize) {
        self.0 = scramble(self.0 ^ number as u64);
    }
}

type ByAddress<T> = HashMap<usize, T, BuildHasherDefault<NumberHasher>>;

/// For each lock that is held, a hold for each time that it has been taken.
#[derive(Default)]
pub struct Locks(RefCell<ByAddress<Vec<Hold>>>);

/// The locks that one process may hold.
#[derive(Default)]
pub struct LocksOfProcess(RefCell<ByAddress<()>>);

fn is_mapped(address: usize) -> bool {
    let page = core::ptr::without_provenance_mut(address & !(page_size() - 1));
    // SAFETY: there is room for the state of one page.
    unsafe { libc::mincore(page, 1, &mut 0) == 0 }
}

impl Locks {
    /// Frees the locks of a process that will not run again.
    pub(super) fn abandon_all(&self, process: &Process) {
        self.abandon(process, |hold| hold.pid == process.pid);
    }

    /// Frees the robust mutexes of the running pthread, which is ending.
    pub(super) fn abandon_robust(&self, process: &Process) {
        self.abandon(process, |hold| hold.kind.is_robust && hold.owner.0 == process.pthread().id);
    }

    /// Frees the robust mutexes of a process that will not run again.
    pub(super) fn abandon_all_robust(&self, process: &Process) {
        self.abandon(process, |hold| hold.kind.is_robust && hold.pid == process.pid);
    }

    fn abandon(&self, process: &Process, is_due: impl Fn(&Hold) -> bool) {
        let (mut locks, mut due) = (self.0.borrow_mut(), Vec::new());
        process.locks.0.borrow_mut().retain(|&address, ()| {
            let Some(holds) = locks.get_mut(&address) else { return false };
            due.extend(holds.extract_if(.., |hold| is_due(hold)).map(|hold| (address, hold)));
            let is_held = !holds.is_empty();
            is_held || locks.remove(&address).is_none()
        });
        drop(locks);
        due.sort_unstable_by_key(|(_, hold)| hold.serial);
        for (address, hold) in due.into_iter().rev() {
            // SAFETY: the contract of `record_hold`.
            as_real_thread(|| is_mapped(address).then(|| unsafe { (hold.kind.abandon)(address) }));
            process.host.world.wake_for_lock(address);
        }
    }
}

impl Process {
    fn owner(&self) -> Owner {
        let fiber =
            Some(self.caller()).filter(|it| !it.stands_for_thread()).and_then(|it| it.fiber());
        // A lock can outlast its holder, whose memory a later fiber may get.
        Owner(self.pthread().id, fiber.map(|fiber| (fiber.as_raw().addr(), fiber.id)))
    }

    /// An allocator that takes a lock may have been called from this table, which then has none.
    pub fn holder_of(&self, address: usize) -> Holder {
        let (locks, owner) = (self.host.world.locks.0.try_borrow(), self.owner());
        match locks.as_ref().ok().and_then(|locks| locks.get(&address)) {
            None => Holder::Nobody,
            Some(holds) if holds.iter().rev().any(|hold| hold.owner == owner) => Holder::Caller,
            Some(_) => Holder::Others,
        }
    }

    /// Notes that the caller has taken a lock. If that `was_free`, any holds that are recorded are
    /// those of an earlier lock in the same memory.
    ///
    /// # Safety
    /// There is a lock of this kind at the address.
    pub unsafe fn record_hold(&self, address: usize, kind: &'static LockKind, was_free: bool) {
        let world = &self.host.world;
        let mut locks = world.locks.0.borrow_mut();
        let holds = locks.entry(address).or_default();
        if was_free {
            holds.clear();
        }
        holds.push(Hold { owner: self.owner(), pid: self.pid, kind, serial: world.new_id() });
        self.locks.0.borrow_mut().insert(address, ());
    }

    /// Forgets the caller's hold on a lock, or if it has none, anybody's. Once nobody holds the
    /// lock, its waiters try again.
    pub fn forget_hold(&self, address: usize) {
        let (world, owner) = (&self.host.world, self.owner());
        let mut locks = world.locks.0.borrow_mut();
        if let Some(holds) = locks.get_mut(&address) {
            holds.swap_remove(holds.iter().rposition(|hold| hold.owner == owner).unwrap_or(0));
            if !holds.is_empty() {
                return;
            }
            locks.remove(&address);
            self.locks.0.borrow_mut().remove(&address);
        }
        drop(locks);
        world.wake_for_lock(address);
    }

    /// The lock of this kind that the caller has taken last, of those that it holds.
    pub fn newest_hold(&self, kind: &'static LockKind) -> Option<usize> {
        let (locks, owner) = (self.host.world.locks.0.borrow(), self.owner());
        let serial_of = |address: &usize| {
            let hold = locks.get(address)?.last()?;
            (hold.owner == owner && core::ptr::eq(hold.kind, kind))
                .then_some((hold.serial, *address))
        };
        self.locks.0.borrow().keys().filter_map(serial_of).max().map(|(_, address)| address)
    }
}
