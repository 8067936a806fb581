//! Watching a scheduler as it runs: a timeline, a report of stalls, counters and stack use.
//!
//! While any of them is on, fibers do not switch straight to each other. Each *step*, which is one
//! turn of a fiber or a state machine, then begins and ends in `steps`, and all else follows from
//! there. So the switch itself knows nothing of this layer.
//!
//! | File | Job |
//! |---|---|
//! | `settings`, `control` | What to watch, turning it on and off, and the final reports |
//! | `steps`, `stopwatch`, `counters` | Timing each step, finding whom it woke, and the totals |
//! | `timeline`, `perfetto`, `protobuf` | The last events, and their file |
//! | `crash` | Writing that file when the process crashes |
//! | `stacks` | The deepest use of a stack for each name |
//! | `watchdog`, `sample`, `unwind` | Noticing a stall, and the backtrace of the stuck thread |

mod control;
mod counters;
mod crash;
mod perfetto;
mod protobuf;
#[cfg(target_os = "linux")]
mod sample;
mod settings;
mod stacks;
mod steps;
mod stopwatch;
mod text;
pub(crate) mod timeline;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod unwind;
#[cfg_attr(not(target_os = "linux"), path = "no_watchdog.rs")]
mod watchdog;

use core::cell::{Cell, RefCell};

use self::counters::Totals;
pub(crate) use self::perfetto::write as write_timeline;
pub(crate) use self::settings::{Reports, Settings};
use self::stacks::StackUse;
use self::steps::OpenStep;
use self::stopwatch::Stopwatch;
use self::timeline::{Source, Timeline};
use self::watchdog::Watchdog;
use super::fiber::Executor;
use super::seam;
use crate::ptr::{Link, Ptr};
use crate::wait::Waiter;

/// Watches one executor.
pub(crate) struct Observer {
    executor: Ptr<Executor>,
    /// The latest reading of the clock.
    now: Cell<u64>,
    stopwatch: Stopwatch,
    step: Cell<Option<OpenStep>>,
    /// The last entry of the ready queue whose arrival has been noted. If `None`, any may be new.
    last_noted: Link<Waiter>,
    totals: Totals,
    /// Where events go: `own_timeline`, or that of a simulation.
    timeline: Link<Timeline>,
    own_timeline: Timeline,
    source: Cell<Source>,
    /// The system's number for the thread that last ran the executor.
    thread: Cell<u64>,
    stack_use: StackUse,
    watchdog: RefCell<Option<Watchdog>>,
    /// What the program has asked for, and what the environment has.
    requested: Cell<Settings>,
    reports: RefCell<Reports>,
    /// When the reports are written, if the scheduler lasts that long.
    reports_due: Cell<u64>,
    /// How a crash finds it, while its reports have a trace file.
    crash_entry: Cell<Option<&'static crash::Entry>>,
}

impl Observer {
    /// It is off. Only the address of `executor` is used here.
    pub(crate) fn new(executor: Ptr<Executor>) -> Self {
        Self {
            executor,
            now: Cell::new(0),
            stopwatch: Stopwatch::default(),
            step: Cell::new(None),
            last_noted: Cell::new(None),
            totals: Totals::default(),
            timeline: Cell::new(None),
            own_timeline: Timeline::new(),
            source: Cell::new(Source::new(0)),
            thread: Cell::new(0),
            stack_use: StackUse::default(),
            watchdog: RefCell::new(None),
            requested: Cell::default(),
            reports: RefCell::default(),
            reports_due: Cell::new(u64::MAX),
            crash_entry: Cell::new(None),
        }
    }

    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        self.executor.is_observed()
    }

    /// The time is real even if the scheduler's clock is virtual, but a simulation has its own.
    #[inline(always)]
    fn read_clock(&self) -> u64 {
        if let Some(now) = seam::timeline_clock() {
            self.now.set(now);
            return now;
        }
        self.now.set(self.stopwatch.read().max(self.now.get()));
        self.now.get()
    }
}
