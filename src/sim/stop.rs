//! Killing a process, and freeing what it had.
//!
//! Its descriptors close at once. Its fibers stop where they are, except those that hold a lock:
//! hosts share an address space, so a library's global lock must come free. Those run on, with
//! their calls failing, and the process is freed after the last unlock.

use super::clock::SECOND;
use super::process::with_current;
use super::seam::Schedulers;
use super::{Process, World, files};

/// How long a killed process may keep its locks. After that they are taken from it.
const PATIENCE: u64 = SECOND;

impl Process {
    /// The caller must let the world free it before it runs any more of the program: see
    /// `Process::after_killing`.
    pub(super) fn kill(&'static self) {
        if self.is_dead.replace(true) {
            return;
        }
        let (host, world) = (self.host, self.host.world);
        host.process.set(None);
        self.descriptors.range().for_each(|fd| _ = self.close(fd));
        files::kill(self);
        if !world.locks.is_any_held_in(self) {
            return world.finished.borrow_mut().push(self);
        }
        // A holder may have ended without unlocking, so the table's fibers are only compared.
        self.schedulers.cancel_fibers(|fiber| world.locks.is_any_held_by(fiber));
        self.sleepers.wake_all();
        self.wake_threads();
        host.release_held();
        world.call_after(PATIENCE, move || world.finished.borrow_mut().push(self));
    }

    /// For a caller that may have killed a process, its own included.
    pub(super) fn after_killing(&'static self) {
        if let Some(thread) = self.thread() {
            self.stop_if_dead();
            thread.step_aside();
        }
    }

    /// Stops the caller for good if its process is dead, unless it has a lock to give up first.
    #[inline]
    pub(super) fn stop_if_dead(&'static self) {
        if self.is_dead() {
            self.stop_unless_holder();
        }
    }

    #[cold]
    fn stop_unless_holder(&'static self) {
        let (world, Some(thread)) = (self.host.world, self.thread()) else { return };
        let caller = self.caller();
        if world.locks.is_any_held_by(caller) {
            return;
        }
        if world.locks.is_any_held_in(self) {
            // Another fiber of this thread may be a holder. This one gets no further turn.
            caller.yield_fiber();
        } else {
            world.finished.borrow_mut().push(self);
        }
        thread.stop()
    }
}

impl World {
    #[inline]
    pub(super) fn free_finished(&self) {
        if !self.finished.borrow().is_empty() {
            self.free(&self.finished.take());
        }
    }

    /// A fiber may wait on an event that lies on any other's stack, so all waits are withdrawn
    /// before any stack goes. It does no harm to free a process twice.
    #[cold]
    fn free(&self, processes: &[&'static Process]) {
        let mut schedulers = Vec::new();
        for &process in processes {
            process.threads.borrow().iter().for_each(|thread| thread.end());
            self.locks.take_from(process);
            let its_own = with_current(process, || process.schedulers.withdraw_waits());
            schedulers.extend(its_own.into_iter().enumerate().rev().map(|it| (process, it)));
        }
        for (process, (index, sched)) in schedulers {
            // SAFETY: it came from `withdraw_waits`.
            with_current(process, || unsafe { Schedulers::free(sched, index == 0) });
        }
        for process in processes {
            process.sleepers.clear();
            process.threads.take().iter().for_each(|thread| thread.free_stack());
        }
    }

    /// Kills every process, at the end of the run.
    pub(super) fn stop_everything(&'static self) {
        self.end(super::world::Ending::Deadlock);
        let processes = self.processes.borrow().clone();
        processes.iter().for_each(|process| process.kill());
        // Those that have finished must not run, but a holder may yet touch their stacks.
        for process in self.finished.take() {
            process.threads.borrow().iter().for_each(|thread| thread.end());
        }
        while self.locks.is_any_held() && self.step() {}
        self.free(&processes);
        self.events.clear();
        self.links.clear();
        self.ready.take();
        self.hosts.borrow().iter().for_each(|host| drop(host.held.take()));
    }
}
