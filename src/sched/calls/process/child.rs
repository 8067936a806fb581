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
use crate::sched::seam;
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
    /// Its status once we have seen it end, or the error that shows that someone else has reaped
    /// it.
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
        seam::refuse("xco_io_process_start")?;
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

    /// Whether the id is still the child's. Until that is reaped, no other process or group can get
    /// the id. The system is asked too, for a program that has reaped the child itself, and for a
    /// forked copy of the parent.
    fn holds_id(&self) -> bool {
        let is_kept = |ending: Result<c_int>| ending.is_ok() && self.has_own_group;
        self.ending.get().is_none_or(is_kept) && child::is_unreaped(self.id)
    }

    pub(super) fn signal(&self, number: c_int) -> Result<()> {
        if !self.holds_id() {
            return Err(Errno::SRCH);
        }
        child::kill(if self.has_own_group { -self.id } else { self.id }, number)
    }

    /// How it has ended, if it has. The leader of a group is not reaped until `finish`, so that its
    /// id goes on naming the rest of the group.
    fn look(&self) -> Option<Result<c_int>> {
        if self.ending.get().is_none() {
            let id = self.id;
            let status = if self.has_own_group { child::peek(id) } else { child::reap(id, false) };
            self.ending.set(status.transpose());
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
            if let Some(ending) = self.look() {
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

    /// Kills the child and its group, waits until the child is gone, and closes what watched it.
    pub(super) fn finish(self) {
        if self.holds_id() {
            if self.has_own_group {
                let _ = child::kill(-self.id, SIGKILL);
            }
            // The child may have left its group, so it gets a signal of its own too.
            let _ = child::kill(self.id, SIGKILL);
            if Fiber::current().is_some() {
                xco_fiber_shield();
                let _ = self.wait(XCO_FOREVER);
                xco_fiber_unshield();
            }
            if self.holds_id() {
                let _ = child::reap(self.id, true);
            }
        }
        if let Some(fd) = self.watch.take() {
            let _ = close(fd);
        }
    }
}
