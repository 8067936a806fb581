//! Killing a process, and freeing what it had.
//!
//! Its descriptors close at once. Its fibers stop where they are, except those that hold a lock:
//! hosts share an address space, so a library's global lock must come free. Those run on, with
//! their calls failing, and the process is freed after the last unlock.

use core::ffi::c_int;

use super::schedulers::Schedulers;
use super::{Ending, Process, Simulation, as_process};
use crate::sim::model::clock::SECOND;

/// How long a killed process may keep its locks. After that they are taken from it.
const PATIENCE: u64 = SECOND;

impl Process {
    /// The caller must let the world free it before it runs any more of the program: see
    /// `Process::after_killing`.
    pub fn kill(&self) {
        if self.is_dead.replace(true) {
            return;
        }
        let (host, world) = (&self.host, &self.host.world);
        host.process.take();
        self.retire_mappings();
        self.descriptors.range().for_each(|fd| _ = self.release(fd));
        drop((self.memory.take(), self.files_in_use.take()));
        if !world.locks.is_any_held_in(self) {
            return world.finished.borrow_mut().push(self.pid);
        }
        // A holder may have ended without unlocking, so the table's fibers are only compared.
        self.schedulers.cancel_fibers(|fiber| world.locks.is_any_held_by(fiber));
        self.sleepers.wake_all();
        self.wake_threads();
        host.release_held();
        self.later(PATIENCE, |process| process.host.world.finished.borrow_mut().push(process.pid));
    }

    /// For a caller that may have killed a process, its own included.
    pub fn after_killing(&self) {
        if let Some(thread) = self.thread() {
            self.stop_if_dead();
            thread.step_aside();
        }
    }

    /// Stops the caller for good if its process is dead, unless it has a lock to give up first.
    #[inline]
    pub fn stop_if_dead(&self) {
        if self.is_dead() {
            self.stop_unless_holder();
        }
    }

    #[cold]
    fn stop_unless_holder(&self) {
        let (world, Some(thread)) = (&self.host.world, self.thread()) else { return };
        let caller = self.caller();
        if world.locks.is_any_held_by(caller) {
            return;
        }
        if world.locks.is_any_held_in(self) {
            // Another fiber of this thread may be a holder. This one gets no further turn.
            caller.yield_fiber();
        } else {
            world.finished.borrow_mut().push(self.pid);
        }
        thread.stop()
    }
}

impl Simulation {
    #[inline]
    pub(super) fn free_finished(&self) {
        if !self.world.finished.borrow().is_empty() {
            self.free(&self.world.finished.take());
        }
    }

    /// A fiber may wait on an event that lies on any other's stack, so all waits are withdrawn
    /// before any stack goes. A process that has been freed before is passed over.
    #[cold]
    fn free(&self, pids: &[c_int]) {
        let take = |pid| self.processes.borrow_mut().remove(pid);
        let (processes, mut schedulers): (Vec<_>, _) =
            (pids.iter().filter_map(take).collect(), Vec::new());
        for process in &processes {
            process.threads.borrow().iter().for_each(|thread| thread.end());
            self.world.locks.take_from(process);
            let its_own = as_process(process, || process.schedulers.withdraw_waits());
            schedulers.extend(its_own.into_iter().enumerate().rev().map(|it| (process, it)));
        }
        for (process, (index, sched)) in schedulers {
            // SAFETY: it came from `withdraw_waits`.
            as_process(process, || unsafe { Schedulers::free(sched, index == 0) });
        }
        for process in &processes {
            process.sleepers.clear();
            // SAFETY: the threads have ended, and every wait has been withdrawn.
            process.threads.take().iter().for_each(|thread| unsafe { thread.free_stack() });
        }
    }

    /// Kills every process, at the end of the run.
    pub(super) fn stop_everything(&self) {
        self.world.end(Ending::Deadlock);
        let processes = self.processes.borrow().clone();
        processes.values().for_each(|process| process.kill());
        // Those that have finished must not run, but a holder may yet touch their stacks.
        for process in self.world.finished.take().iter().filter_map(|pid| processes.get(pid)) {
            process.threads.borrow().iter().for_each(|thread| thread.end());
        }
        while self.world.locks.is_any_held() && self.step() {}
        self.free(&Vec::from_iter(processes.into_keys()));
        self.world.close();
    }
}
