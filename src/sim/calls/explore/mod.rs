//! Running many seeds, each in a process of its own, and explaining the lowest that fails.

mod child;
mod difference;
mod pool;
mod search;
mod shrink;

use core::ffi::c_int;
use core::fmt::Write;
use std::time::{Duration, Instant};

use self::child::{Outcome, Purpose};
use self::pool::Pool;
use self::search::{Failures, Findings, search};
use self::shrink::shrink;
use super::environment::Environment;
use super::escapes;
use super::report::Replay;
use crate::sched::observe::Reports;
use crate::sched::report::output::Output;
use crate::sched::report::symbols::Symbols;
use crate::sched::sys::Result;
use crate::sim::kernel::{Program, Settings, print, refusals};
use crate::sim::model::words::Text;

/// A longer list makes no line that anybody would type, so the replay then has the whole seed.
const MOST_IN_A_REPLAY: usize = 100;
/// How much of the program's output a report has.
const LAST_LINES: usize = 100;
const DIFFERS: &str = "two runs of it had different digests, so the program depends on something outside the simulation";

pub(super) struct Explorer<'a> {
    pub test: Program,
    /// With the first seed.
    pub settings: Settings,
    pub count: u64,
    /// Whether it goes on after a failure.
    pub goes_on: bool,
    pub environment: &'a Environment,
}

impl Explorer<'_> {
    /// Returns the result, and the lowest seed that fails.
    ///
    /// A filter takes longer to install than a short seed to run, so the children inherit one. It
    /// traps this process's own calls too, at which a debugger would stop, so under one each child
    /// installs its own.
    pub fn run(&self) -> Result<(c_int, Option<u64>)> {
        refusals::share_with_children();
        let has_debugger = escapes::has_debugger();
        let mut pool = Pool::new(self.test, self.environment.patience, has_debugger);
        escapes::on_disposable_thread(move || {
            (!has_debugger).then(escapes::watch);
            self.run_in(&mut pool)
        })?
    }

    fn run_in(&self, pool: &mut Pool) -> Result<(c_int, Option<u64>)> {
        let findings = search(pool, &self.settings, self.count, self.goes_on)?;
        let failures = findings.failures();
        let Some(lowest) = failures.first() else { return Ok((self.list_goals(&findings), None)) };
        let mut settings = Settings { seed: self.seed_of(lowest), ..self.settings.clone() };
        if let Some(fd) = settings.report {
            let report = match &lowest.outcome {
                Some(outcome) => explain(pool, &mut settings, outcome, self.environment.shrinking)?,
                None => {
                    headline(&settings, DIFFERS) + "\n" + &difference::explain(pool, &settings)?
                }
            };
            print(fd, |out| out.write_str(&report));
            if self.goes_on {
                self.list_goals(&findings);
                self.list_kinds(fd, &failures);
            }
        } else if lowest.outcome.as_ref().is_some_and(|it| it.wants_copy && !it.is_stuck) {
            pool.run(settings.clone(), Purpose::Report)?;
        }
        if Reports::is_trace_wanted() {
            let settings = Settings { has_timeline: true, ..settings.clone() };
            Reports::note_write(pool.run(settings, Purpose::Attempt).map(drop));
        }
        Ok((lowest.outcome.as_ref().map_or(-libc::EPROTO, |it| it.result), Some(settings.seed)))
    }

    fn seed_of(&self, failures: &Failures) -> u64 {
        self.settings.seed.wrapping_add(failures.index)
    }

    /// Lists the goals that no seed has reached, and returns the result for that.
    fn list_goals(&self, findings: &Findings) -> c_int {
        let missed = Vec::from_iter(findings.goals.iter().filter(|(_, is_reached)| !**is_reached));
        if let Some(fd) = self.settings.report {
            let count = self.count;
            for (name, _) in &missed {
                print(fd, |out| {
                    writeln!(out, "xco-sim: no seed of {count} reached the goal \"{}\"", Text(name))
                });
            }
        }
        if missed.is_empty() { 0 } else { -libc::ENODATA }
    }

    fn list_kinds(&self, fd: c_int, kinds: &[&Failures]) {
        let (mut out, symbols) = (Output::new(fd), Symbols::new());
        let failed: u64 = kinds.iter().map(|kind| kind.count).sum();
        writeln!(out, "\nxco-sim: {failed} of {} seeds failed:", self.count);
        for kind in kinds {
            let symptom = kind.outcome.as_ref().and_then(|it| it.symptom.as_ref());
            let (count, reason) = (kind.count, symptom.map_or(DIFFERS, |it| &it.reason));
            write!(out, "{count:7}, the lowest is seed {}: {reason}", self.seed_of(kind));
            // A child has the addresses of its parent.
            match symptom.filter(|it| !it.calls.is_empty()) {
                Some(crash) => symbols.describe_innermost(&mut out, " in", &crash.calls),
                None => writeln!(out),
            }
        }
        let _ = out.flush();
    }
}

fn headline(settings: &Settings, reason: &str) -> String {
    format!("xco-sim: seed {} failed: {reason}\n{}\n", settings.seed, Replay(settings))
}

/// The child's report, after the last of its output if that has come along.
fn report_of(settings: &Settings, outcome: &Outcome) -> String {
    let text = String::from_utf8_lossy(&outcome.text);
    let start = text.rfind(&format!("xco-sim: seed {} failed", settings.seed));
    let (output, report) = text.split_at(start.unwrap_or(text.len()));
    let first = output.rmatch_indices('\n').nth(LAST_LINES).map_or(0, |(at, _)| at + 1);
    let mut text = String::from(report);
    if let (Some(symptom), "") = (&outcome.symptom, report) {
        text = headline(settings, &symptom.reason);
    }
    if !output.trim().is_empty() {
        let _ =
            writeln!(text, "\nThe output of this run ended with:\n{}", output[first..].trim_end());
    }
    text
}

/// Shrinks the failure, runs it once more, and returns its report. `settings` gets the faults that
/// the report is about.
fn explain(
    pool: &mut Pool,
    settings: &mut Settings,
    failure: &Outcome,
    time: Duration,
) -> Result<String> {
    if failure.is_stuck {
        // Each further run would take as long to show it.
        return Ok(report_of(settings, failure));
    }
    let shrunk = shrink(pool, settings, failure, Instant::now() + time)?;
    let left = shrunk.best.as_ref().map_or(0, |(faults, _)| faults.len());
    let best = shrunk.best.filter(|_| left <= MOST_IN_A_REPLAY);
    let (faults, digest) =
        best.map_or((None, failure.digest), |(faults, digest)| (Some(faults), digest));
    let last =
        Settings { faults, faults_before_shrinking: failure.faults.len(), ..settings.clone() };
    let again = pool.run(last.clone(), Purpose::Report)?;
    let is_same_failure = again.kind() == failure.kind();
    if is_same_failure {
        *settings = last.clone();
    }
    let mut report = report_of(settings, if is_same_failure { &again } else { failure });
    if !is_same_failure || again.digest != digest {
        let ending = again.symptom.as_ref().map_or("it passed", |it| &it.reason);
        report += &format!(
            "\nThis failure may not replay. Another run of the same faults was different ({ending}), \
             so the program depends on something outside the simulation.\n{}",
            difference::explain(pool, &last)?
        );
        return Ok(report);
    }
    if left > MOST_IN_A_REPLAY {
        report += &format!(
            "\nShrinking left {left} faults, which are too many to list, so this run has all.\n"
        );
    }
    if shrunk.is_out_of_time && !time.is_zero() {
        report +=
            &format!("\nShrinking stopped after {time:?}. XCO_SIM_SHRINK gives it more seconds.\n");
    }
    Ok(report)
}
