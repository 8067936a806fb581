//! Running many seeds, each in a process of its own.

mod child;

use core::ffi::c_int;
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use self::child::{Child, Outcome};
use super::escapes;
use super::report::Replay;
use crate::sched::sys::Result;
use crate::sim::kernel::{Program, Settings, print, refusals};

/// One seed in this many is run twice, starting with the first.
const SAMPLE: u64 = 16;
/// How often to try for two traces that differ, once two digests have.
const TRIES: usize = 4;
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Failure {
    pub seed: u64,
    pub result: c_int,
    pub report: String,
}

pub(super) struct Explorer {
    pub test: Program,
    /// With the first seed.
    pub settings: Settings,
    pub count: u64,
    /// The real time for which a run may take no turn before it counts as stuck.
    pub patience: Duration,
    pub has_debugger: bool,
}

/// A line on the terminal that says how far the exploration has got.
struct Progress {
    shown_at: Option<Instant>,
    is_visible: bool,
}

impl Progress {
    fn new(is_wanted: bool) -> Self {
        let shown_at = (is_wanted && std::io::stderr().is_terminal()).then(Instant::now);
        Self { shown_at, is_visible: false }
    }

    fn show(&mut self, done: u64, count: u64) {
        if self.shown_at.is_some_and(|time| !self.is_visible || time.elapsed() >= TICK) {
            (self.shown_at, self.is_visible) = (Some(Instant::now()), true);
            print(libc::STDERR_FILENO, |out| write!(out, "xco-sim: {done} of {count} seeds\r"));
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

impl Explorer {
    /// Runs `body` so that the children that it starts notice real system calls. A filter takes
    /// longer to install than a short seed to run, so they inherit one. It traps this process's own
    /// calls too, at which a debugger would stop, so under one each child installs its own.
    pub fn watching<R>(&self, body: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        refusals::share_with_children();
        if self.has_debugger {
            return body(self);
        }
        escapes::on_disposable_thread(|| {
            escapes::watch();
            body(self)
        })?
    }

    fn seed(&self, index: u64) -> u64 {
        self.settings.seed.wrapping_add(index)
    }

    fn start(&self, index: u64, is_traced: bool) -> Result<(u64, Child)> {
        let settings = Settings { seed: self.seed(index), ..self.settings };
        Ok((index, self.fork(settings, is_traced)?))
    }

    fn fork(&self, settings: Settings, has_trace: bool) -> Result<Child> {
        Child::start(
            self.test,
            settings,
            has_trace,
            if self.has_debugger { escapes::watch } else { || {} },
        )
    }

    /// Waits a short while for one of the children to end.
    fn collect(&self, children: &mut Vec<(u64, Child)>) -> Option<(u64, Outcome)> {
        let mut entries: Vec<_> = children.iter().map(|(_, child)| child.poll_entry()).collect();
        // SAFETY: the pointer and the length are a vector's.
        unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, TICK.as_millis() as c_int) };
        children.iter_mut().for_each(|(_, child)| child.check_pulse(self.patience));
        let gone =
            (0..entries.len()).find(|&at| entries[at].revents != 0 && children[at].1.read())?;
        let (index, child) = children.swap_remove(gone);
        Some((index, child.finish()))
    }

    /// Returns the failure of the lowest seed that fails.
    pub fn run(&self) -> Result<Option<Failure>> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let times = |index| if index % SAMPLE == 0 { 2 } else { 1 };
        let mut runs = (0..self.count).flat_map(|index| core::iter::repeat_n(index, times(index)));
        let mut progress = Progress::new(self.settings.report.is_some());
        let (mut children, mut digests, mut done) = (Vec::new(), BTreeMap::new(), 0);
        // A seed that did not replay has no outcome here.
        let mut lowest: Option<(u64, Option<Outcome>)> = None;
        loop {
            let limit = lowest.as_ref().map_or(self.count, |(index, _)| *index);
            children.retain(|(index, _)| *index < limit);
            for index in
                runs.by_ref().take(cores - children.len()).take_while(|&index| index < limit)
            {
                children.push(self.start(index, false)?);
            }
            if children.is_empty() {
                break;
            }
            progress.show(done, self.count);
            let Some((index, outcome)) = self.collect(&mut children) else { continue };
            match digests.remove(&index) {
                _ if outcome.result < 0 => lowest = Some((index, Some(outcome))),
                Some(digest) if digest != outcome.digest => lowest = Some((index, None)),
                None if times(index) == 2 => _ = digests.insert(index, outcome.digest),
                _ => done += 1,
            }
        }
        drop(progress);
        match lowest {
            Some((index, Some(outcome))) => Ok(Some(self.explain_failure(index, outcome))),
            Some((index, None)) => self.explain_difference(index).map(Some),
            None => Ok(None),
        }
    }

    /// Runs a seed once more, in a child that writes its timeline.
    pub fn record(&self, seed: u64) -> Result<()> {
        let settings = Settings { seed, has_timeline: true, ..self.settings };
        let mut children = vec![(0, self.fork(settings, false)?)];
        while self.collect(&mut children).is_none() {}
        Ok(())
    }

    fn explain_failure(&self, index: u64, outcome: Outcome) -> Failure {
        let (seed, status) = (self.seed(index), outcome.status);
        let mut report = String::from_utf8_lossy(&outcome.text).into_owned();
        if report.is_empty() {
            // It could not speak for itself, as when a sanitizer ends it.
            let (what, number) = match libc::WIFSIGNALED(status) {
                true => ("was killed by signal", libc::WTERMSIG(status)),
                false => ("ended with status", libc::WEXITSTATUS(status)),
            };
            let replay = Replay { seed, is_exploring: true };
            report =
                format!("xco-sim: seed {seed} failed: its process {what} {number}\n{replay}\n");
        }
        Failure { seed, result: outcome.result, report }
    }

    fn trace(&self, index: u64) -> Result<String> {
        let mut children = vec![self.start(index, true)?];
        loop {
            if let Some((_, outcome)) = self.collect(&mut children) {
                return Ok(String::from_utf8_lossy(&outcome.text).into_owned());
            }
        }
    }

    fn explain_difference(&self, index: u64) -> Result<Failure> {
        let (seed, first) = (self.seed(index), self.trace(index)?);
        let mut difference = None;
        for _ in 0..TRIES {
            if difference.is_none() {
                difference = first_difference(&first, &self.trace(index)?);
            }
        }
        let report = format!(
            "xco-sim: seed {seed} failed: two runs of it had different digests, so the program \
             depends on something outside the simulation\n{}\n\n{}",
            Replay { seed, is_exploring: true },
            difference.as_deref().unwrap_or("Further runs did not differ again.\n"),
        );
        Ok(Failure { seed, result: -libc::EPROTO, report })
    }
}

/// Shows where two traces part, after the few lines that lead there.
fn first_difference(one: &str, other: &str) -> Option<String> {
    const CONTEXT: usize = 5;
    let same = one.lines().zip(other.lines()).take_while(|(a, b)| a == b).count();
    let [a, b] = [one, other].map(|trace| trace.lines().nth(same));
    let mut text = format!("The first difference is at event {}:\n", same + 1);
    for line in one.lines().take(same).skip(same.saturating_sub(CONTEXT)) {
        text += &format!("  {line}\n");
    }
    let end = "(the end of the run)";
    (a != b).then(|| format!("{text}- {}\n+ {}\n", a.unwrap_or(end), b.unwrap_or(end)))
}
