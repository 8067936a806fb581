//! Killing a process, and freeing what it had.
//!
//! Its threads stop where they are, and its descriptors close, at once. The rest is freed before
//! any other thread runs. Hosts share an address space, so that includes its locks.

use core::cell::Cell;
use core::ffi::c_int;

use super::schedulers::Schedulers;
use super::{Ending, Process, Simulation, as_process};
use crate::sched::scheduler::as_thread;

impl Process {
    /// The caller must let the world free it before it runs any more of the program: see
    /// `Process::after_killing`.
    pub fn kill(&self) {
        if self.is_dead.replace(true) {
            return;
        }
        self.host.process.take();
        self.retire_mappings();
        self.descriptors.range().for_each(|fd| _ = self.release(fd));
        drop((self.memory.take(), self.files_in_use.take(), self.timers.take()));
        self.host.world.finished.borrow_mut().push(self.pid);
    }

    /// For a caller that may have killed a process, its own included.
    pub fn after_killing(&self) {
        match self.thread() {
            Some(thread) if self.is_dead() => thread.stop(),
            thread => _ = thread.inspect(|thread| thread.step_aside()),
        }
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
    /// before any stack goes.
    #[cold]
    fn free(&self, pids: &[c_int]) {
        let take = |pid| self.processes.borrow_mut().remove(pid);
        let (processes, mut schedulers): (Vec<_>, _) =
            (pids.iter().filter_map(take).collect(), Vec::new());
        let number = Cell::new(0);
        let within = |process: &Process, body: &mut dyn FnMut()| {
            as_thread(&number, || as_process(process, body));
        };
        for process in &processes {
            process.threads.borrow().values().for_each(|thread| thread.end());
            process.abandon_places();
        }
        for process in &processes {
            self.world.locks.abandon_all(process);
            within(process, &mut || {
                schedulers.extend(process.schedulers.withdraw_waits().map(|it| (process, it)));
            });
        }
        for (process, listed) in schedulers {
            // SAFETY: it came from `withdraw_waits`.
            within(process, &mut || unsafe { Schedulers::free(listed) });
        }
        for process in &processes {
            process.sleepers.clear();
            // SAFETY: the threads have ended, and every wait has been withdrawn.
            process.threads.take().values().for_each(|thread| unsafe { thread.free_stack() });
        }
    }

    /// Kills every process, at the end of the run.
    pub(super) fn stop_everything(&self) {
        self.world.end(Ending::Deadlock);
        let processes = self.processes.borrow().clone();
        processes.into_values().for_each(|process| process.kill());
        self.free_finished();
        self.world.close();
    }
}
