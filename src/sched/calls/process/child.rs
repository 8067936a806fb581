//! A child process, from its start until it has been reaped.

use core::cell::Cell;
use core::ffi::{c_char, c_int};
use core::mem::take;

use super::options::{IoProcessOptions, XCO_IO_NEW_GROUP};
use super::stdio::Stdio;
use crate::ptr::Ptr;
use crate::sched::calls::fiber::{xco_fiber_shield, xco_fiber_unshield};
use crate::sched::fiber::Fiber;
use crate::sched::scheduler::close;
use crate::sched::sync::poll::poll;
use crate::sched::sys::child::{self, Command, SIGKILL, pid_t};
use crate::sched::sys::io::{POLLIN, pollfd};
use crate::sched::sys::{Errno, MILLISECOND, Owned, Result, allocate, free_unwritten};
use crate::sched::timer::XCO_FOREVER;

/// How long a wait that has no descriptor to watch lets pass between two looks, at most.
const LONGEST_PAUSE: u64 = 64 * MILLISECOND;

pub struct IoProcess {
    pub(super) id: pid_t,
    has_own_group: bool,
    /// Its status once we have reaped it, or the error that shows that someone else has.
    ending: Cell<Option<Result<c_int>>>,
    /// A descriptor that becomes readable when it ends. The first wait that has to block opens it.
    watch: Cell<Option<c_int>>,
}

impl IoProcess {
    /// # Safety
    /// The pointers are as `xco_io_process_start` describes them.
    pub(super) unsafe fn start(
        arguments: *const *const c_char,
        options: &IoProcessOptions,
    ) -> Result<Ptr<Self>> {
        // SAFETY: the caller's contract.
        let has_name = !arguments.is_null() && unsafe { !(*arguments).is_null() };
        if !has_name || options.flags & !XCO_IO_NEW_GROUP != 0 {
            return Err(Errno::INVAL);
        }
        #[cfg(feature = "sim")]
        crate::sim::seam::refuse("xco_io_process_start")?;
        let IoProcessOptions { environment, directory, .. } = *options;
        let has_own_group = options.flags & XCO_IO_NEW_GROUP != 0;
        // SAFETY: the caller's contract.
        let stdio = unsafe { Stdio::prepare(options)? };
        let command =
            Command { arguments, environment, directory, stdio: stdio.sources, has_own_group };

        // The allocation comes first, because nothing may fail once the child runs.
        let memory = allocate()?;
        // SAFETY: the caller's contract.
        match unsafe { command.start().inspect(|_| stdio.hand_over(options)) } {
            Ok(id) => Ok(memory.write(Self {
                id,
                has_own_group,
                ending: None.into(),
                watch: None.into(),
            })),
            Err(error) => {
                // SAFETY: it came from `allocate`.
                unsafe { free_unwritten(memory) };
                Err(error)
            }
        }
    }

    pub(super) fn signal(&self, number: c_int) -> Result<()> {
        // Until a child is reaped, no other process or group can get its id. The second test is for
        // a program that has reaped it itself, and for a forked copy of the parent.
        if self.ending.get().is_some() || !child::is_unreaped(self.id) {
            return Err(Errno::SRCH);
        }
        child::kill(if self.has_own_group { -self.id } else { self.id }, number)
    }

    /// How it has ended, if it has. With `blocks`, the thread waits for that.
    fn reap(&self, blocks: bool) -> Option<Result<c_int>> {
        if self.ending.get().is_none() {
            self.ending.set(child::reap(self.id, blocks).transpose());
        }
        self.ending.get()
    }

    fn watch(&self) -> Option<c_int> {
        if self.watch.get().is_none() {
            self.watch.set(child::watch(self.id).ok().map(Owned::release));
        }
        self.watch.get()
    }
}

impl Ptr<IoProcess> {
    pub(super) fn wait(self, deadline: u64) -> Result<c_int> {
        let fiber = Fiber::calling()?;
        let (mut may_watch, mut pause) = (true, MILLISECOND);
        loop {
            if let Some(ending) = self.reap(false) {
                return ending;
            }
            if fiber.executor.is_past(deadline) {
                return Err(Errno::TIMEDOUT);
            }
            // The descriptor is tried once. It stays readable, also while a debugger that is
            // attached to the child keeps us from reaping it.
            if take(&mut may_watch)
                && let Some(fd) = self.watch()
            {
                let entry = pollfd { fd, events: POLLIN, revents: 0 };
                if let Err(error @ (Errno::TIMEDOUT | Errno::CANCELED)) =
                    poll(fiber, &mut [entry], deadline)
                {
                    return Err(error);
                }
            } else {
                Fiber::calling()?.pause(pause, deadline)?;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// Makes sure that the child is gone, and closes what watched it.
    pub(super) fn finish(self) {
        if self.ending.get().is_none() {
            // The child may have left its group, so it gets a signal of its own too.
            if self.has_own_group {
                let _ = self.signal(SIGKILL);
            }
            if child::is_unreaped(self.id) {
                let _ = child::kill(self.id, SIGKILL);
            }
            if Fiber::current().is_some() {
                xco_fiber_shield();
                let _ = self.wait(XCO_FOREVER);
                xco_fiber_unshield();
            }
            self.reap(true);
        }
        if let Some(fd) = self.watch.take() {
            let _ = close(fd);
        }
    }
}
