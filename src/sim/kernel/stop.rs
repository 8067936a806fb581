//! Killing a process, and freeing what it had.
//!
//! Its threads stop where they are, and its descriptors close, at once. The rest is freed before
//! any other thread runs. Hosts share an address space, so that includes its locks.

use core::cell::Cell;
use core::ffi::c_int;

use super::schedulers::Schedulers;
use super::{Ending, Host, Process, Simulation, Wait, Woken, as_process};
use crate::sched::scheduler::as_thread;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::fail_if;

impl Process {
    /// The caller must let the world free it before it runs any more of the program: see
    /// `Process::after_killing`.
    pub fn kill(&self) {
        if self.is_dead.replace(true) {
            return;
        }
        self.host.process.take();
        self.host.endings.update(|(count, _)| (count + 1, self.status.get()));
        self.host.has_ended.notify();
        self.retire_mappings();
        self.descriptors.range().for_each(|fd| _ = self.release(fd));
        drop((self.memory.take(), self.files_in_use.take(), self.timers.take()));
        self.host.world.finished.borrow_mut().push(self.pid);
    }

    /// Waits for the end of another host's process, and returns its status.
    pub fn wait_for_end(&self, host: &Host, deadline: u64) -> Result<c_int> {
        fail_if(host.index == self.host.index, libc::EDEADLK)?;
        let (before, is_running) = (host.endings.get().0, host.process().is_some());
        let mut woken = Woken::Early;
        while is_running && host.endings.get().0 == before {
            fail_if(woken == Woken::AtDeadline, libc::ETIMEDOUT)?;
            woken = match self.sleep_on(Wait::Call("xco_sim_wait"), &host.has_ended, deadline) {
                Err(Errno::INTR) if !self.pthread().is_cancel_due() => {
                    (self.take_signals(), Woken::Early).1
                }
                woken => woken?,
            };
        }
        Ok(host.endings.get().1)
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
        self.world.processor.take();
    }
}
