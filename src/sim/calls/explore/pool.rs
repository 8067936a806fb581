//! Running children on all cores.

use core::ffi::c_int;
use core::fmt;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use super::child::{Child, Outcome, Purpose};
use crate::sched::sys::Result;
use crate::sim::calls::{crash, escapes};
use crate::sim::kernel::{Program, Settings, print};

const TICK: Duration = Duration::from_millis(100);

/// A line on the terminal that says how far the work has got.
pub(super) struct Progress {
    shown_at: Option<Instant>,
    is_visible: bool,
}

impl Progress {
    pub fn new(is_wanted: bool) -> Self {
        let shown_at = (is_wanted && std::io::stderr().is_terminal()).then(Instant::now);
        Self { shown_at, is_visible: false }
    }

    pub fn show(&mut self, text: fmt::Arguments) {
        if self.shown_at.is_some_and(|time| !self.is_visible || time.elapsed() >= TICK) {
            (self.shown_at, self.is_visible) = (Some(Instant::now()), true);
            print(libc::STDERR_FILENO, |out| write!(out, "xco-sim: {text}\x1b[K\r"));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_visible {
            print(libc::STDERR_FILENO, |out| out.write_str("\x1b[K"));
        }
    }
}

/// The children that are running, each under an index of the caller's.
pub(super) struct Pool {
    test: Program,
    /// The real time for which a run may take no turn before it counts as stuck.
    patience: Duration,
    /// Whether each child has to install the filter for itself.
    has_debugger: bool,
    cores: usize,
    children: Vec<(u64, Child)>,
}

impl Pool {
    pub fn new(test: Program, patience: Duration, has_debugger: bool) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { test, patience, has_debugger, cores, children: Vec::new() }
    }

    pub fn has_room(&self) -> bool {
        self.children.len() < self.cores
    }

    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    pub fn start(&mut self, index: u64, settings: Settings, purpose: Purpose) -> Result<()> {
        let prepare = || {
            crash::watch_for_hangs();
            self.has_debugger.then(escapes::watch);
        };
        let child = Child::start(self.test, settings, purpose, prepare)?;
        self.children.push((index, child));
        Ok(())
    }

    /// Kills the children that have this index or a higher one.
    pub fn stop_from(&mut self, first: u64) {
        self.children.retain(|(index, _)| *index < first);
    }

    /// Waits a short while for one of the children to end.
    pub fn collect(&mut self) -> Option<(u64, Outcome)> {
        let children = &mut self.children;
        let mut entries: Vec<_> = children.iter().map(|(_, child)| child.poll_entry()).collect();
        // SAFETY: the pointer and the length are a vector's.
        unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, TICK.as_millis() as c_int) };
        children.iter_mut().for_each(|(_, child)| child.check_pulse(self.patience));
        let gone =
            (0..entries.len()).find(|&at| entries[at].revents != 0 && children[at].1.read())?;
        let (index, child) = children.swap_remove(gone);
        Some((index, child.finish()))
    }

    /// Runs one child to its end, in a pool that is empty.
    pub fn run(&mut self, settings: Settings, purpose: Purpose) -> Result<Outcome> {
        self.start(0, settings, purpose)?;
        loop {
            if let Some((_, outcome)) = self.collect() {
                return Ok(outcome);
            }
        }
    }
}
