//! Who holds which of the program's locks, and who waits on which condition variable.
//!
//! To libc the whole simulation is one thread, so it cannot keep one fiber out of a lock that
//! another holds. A fiber therefore first takes the lock in this table, which goes by address, and
//! only then the real one, which keeps out the program's other real threads.

use core::cell::RefCell;
use core::ffi::c_int;

use super::{Caller, Process, Wait, Woken};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::{Random, Signal, Watcher, fail_if};

/// Gives up the real lock at an address.
pub type Release = unsafe fn(usize) -> core::ffi::c_int;

#[derive(Clone, Copy)]
pub struct Hold {
    pub address: usize,
    /// Whether others may hold the lock too, for reading.
    pub is_shared: bool,
    release: Option<Release>,
}

impl Hold {
    /// # Safety
    /// `release` may be called with `address` for as long as the hold is recorded.
    pub unsafe fn new(address: usize, is_shared: bool, release: Release) -> Self {
        Self { address, is_shared, release: Some(release) }
    }
}

#[derive(Default)]
pub struct Locks {
    /// A lock that was taken twice is here twice. Few are held at any time. The number is the
    /// id of the holder's process.
    held: RefCell<Vec<(Hold, Caller, c_int)>>,
    released: Signal,
    /// Those who wait on a condition variable, by its address, the oldest first.
    sleepers: RefCell<Vec<(usize, Watcher)>>,
}

impl Locks {
    pub fn is_any_held(&self) -> bool {
        !self.held.borrow().is_empty()
    }

    pub fn is_any_held_by(&self, caller: Caller) -> bool {
        self.held.borrow().iter().any(|&(_, holder, _)| holder == caller)
    }

    pub fn is_any_held_in(&self, process: &Process) -> bool {
        self.held.borrow().iter().any(|&(.., pid)| pid == process.pid)
    }

    pub fn is_held_by(&self, address: usize, caller: Caller) -> bool {
        self.held
            .borrow()
            .iter()
            .any(|&(hold, holder, _)| (hold.address, holder) == (address, caller))
    }

    /// Whether `caller` would be kept out by somebody else.
    pub fn is_contended(&self, wanted: Hold, caller: Caller) -> bool {
        self.held.borrow().iter().any(|&(hold, holder, _)| {
            hold.address == wanted.address
                && holder != caller
                && !(hold.is_shared && wanted.is_shared)
        })
    }

    /// Frees the locks of a process that will not run again.
    pub fn take_from(&self, process: &Process) {
        let is_its = |&mut (.., pid): &mut (Hold, Caller, c_int)| pid == process.pid;
        for (hold, ..) in self.held.borrow_mut().extract_if(.., is_its) {
            // SAFETY: the contract of `Hold::new`.
            hold.release.inspect(|release| _ = unsafe { release(hold.address) });
            self.released.notify();
        }
    }

    fn await_condition(&self, address: usize, watcher: Watcher) {
        let mut sleepers = self.sleepers.borrow_mut();
        sleepers.retain(|(_, watcher)| watcher.is_interested());
        sleepers.push((address, watcher));
    }

    /// Wakes all who wait on the condition variable, or with `random` any one of them.
    pub fn signal_condition(&self, address: usize, one_by: Option<&Random>) {
        let sleepers = self.sleepers.borrow();
        let waits = |(it, watcher): &&(usize, Watcher)| *it == address && watcher.is_interested();
        let mut waiting = sleepers.iter().filter(waits).map(|(_, watcher)| watcher);
        match (one_by, waiting.clone().count()) {
            (Some(random), count @ 1..) => {
                waiting.nth(random.index(count)).map_or((), Watcher::tell)
            }
            _ => waiting.for_each(Watcher::tell),
        }
    }
}

impl Process {
    /// Waits until `signal_condition` is called for the address. `call` names the wait in a dump.
    pub fn wait_at(&self, call: &'static str, address: usize, deadline: u64) -> Result<()> {
        let enlist = |ticket| self.host.world.locks.await_condition(address, self.watcher(ticket));
        fail_if(
            self.sleep(Wait::Firm(call), deadline, enlist)? == Woken::AtDeadline,
            libc::ETIMEDOUT,
        )
    }

    /// Waits until some lock is released.
    pub fn await_release(&self, deadline: u64) -> Result<()> {
        match self.sleep_on(Wait::Lock, &self.host.world.locks.released, deadline)? {
            Woken::Early => Ok(()),
            Woken::AtDeadline => Err(Errno::TIMEDOUT),
        }
    }

    /// Waits until nobody else keeps the caller out.
    pub fn await_turn(&self, hold: Hold, deadline: u64) -> Result<()> {
        while self.host.world.locks.is_contended(hold, self.caller()) {
            self.await_release(deadline)?;
        }
        Ok(())
    }

    pub fn record_hold(&self, hold: Hold) {
        self.host.world.locks.held.borrow_mut().push((hold, self.caller(), self.pid));
    }

    /// Forgets the caller's hold on a lock, or if it has none, anybody's.
    pub fn forget_hold(&self, address: usize) {
        let (locks, caller) = (&self.host.world.locks, self.caller());
        let mut held = locks.held.borrow_mut();
        let own =
            held.iter().rposition(|&(hold, holder, _)| (hold.address, holder) == (address, caller));
        if let Some(index) =
            own.or_else(|| held.iter().position(|(hold, ..)| hold.address == address))
        {
            held.remove(index);
            locks.released.notify();
        }
    }

    /// Takes a recursive lock that has no real lock behind it.
    pub fn lock(&self, address: usize) {
        let hold = Hold { address, is_shared: false, release: None };
        // That fails only while the world is freeing the process, when nobody else can run.
        let _ = self.await_turn(hold, FOREVER);
        self.record_hold(hold);
    }

    pub fn try_lock(&self, address: usize) -> bool {
        let hold = Hold { address, is_shared: false, release: None };
        self.await_turn(hold, 0).inspect(|()| self.record_hold(hold)).is_ok()
    }

    pub fn unlock(&self, address: usize) {
        self.forget_hold(address);
        self.stop_if_dead();
    }
}
