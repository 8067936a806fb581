//! What to watch, and how the environment asks for it.

use core::cell::Cell;
use core::ffi::CStr;

use crate::sched::sys::fork::ProcessWide;
use crate::sched::sys::process::{complain, with_setting};
use crate::sched::sys::{Errno, MILLISECOND, Owned, Result, inspect};

const DEFAULT_EVENTS: u64 = 1 << 16;
const TRACE: &CStr = c"XCO_TRACE";

/// Zero is off.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub(crate) times_steps: bool,
    pub(crate) measures_stacks: bool,
    pub(crate) events: usize,
    pub(crate) stall_limit: u64,
}

impl Settings {
    /// All that either asks for.
    pub(super) fn and(self, other: Self) -> Self {
        let limits = [self.stall_limit, other.stall_limit].into_iter().filter(|&limit| limit > 0);
        Self {
            times_steps: self.times_steps || other.times_steps,
            measures_stacks: self.measures_stacks || other.measures_stacks,
            events: self.events.max(other.events),
            stall_limit: limits.min().unwrap_or(0),
        }
    }
}

/// What the environment asks for. It is written out when the scheduler or the process ends.
#[derive(Default)]
pub(crate) struct Reports {
    pub(crate) settings: Settings,
    pub(crate) trace_file: Option<Owned>,
    /// If it is not 0, they are written after this long.
    pub(super) delay: u64,
}

/// 0 if it is not set.
fn number(name: &CStr) -> Result<u64> {
    let parse = |text: &CStr| text.to_str().ok()?.parse().ok();
    with_setting(name, |text| text.map_or(Some(0), parse)).ok_or_else(|| {
        complain(name, format_args!("must be a whole number"));
        Errno::INVAL
    })
}

/// As for the other variables, 0 is off. A set-user-ID program writes no file at its caller's word.
fn with_trace_path<R>(read: impl FnOnce(Option<&CStr>) -> R) -> R {
    with_setting(TRACE, |path| read(path.filter(|&path| path != c"0" && !inspect::is_privileged())))
}

impl Reports {
    /// For a scheduler. All those of a process add to one trace file, which the first one empties.
    pub(crate) fn from_environment() -> Result<Self> {
        static IS_FIRST: ProcessWide<Cell<bool>> = ProcessWide::new(Cell::new(true));
        let (times_steps, measures_stacks) =
            (number(c"XCO_COUNTERS")? > 0, number(c"XCO_STACK_USE")? > 0);
        let stall_limit = number(c"XCO_STALL_MS")?.saturating_mul(MILLISECOND);
        let delay = number(c"XCO_REPORT_AFTER_MS")?.saturating_mul(MILLISECOND);
        let trace = IS_FIRST.with(|is_first| {
            let trace = Self::of_timeline(is_first.get())?;
            is_first.set(is_first.get() && trace.trace_file.is_none());
            Ok::<_, Errno>(trace)
        })?;
        let settings = Settings { times_steps, measures_stacks, stall_limit, ..trace.settings };
        Ok(Self { settings, delay, ..trace })
    }

    pub(crate) fn is_trace_wanted() -> bool {
        with_trace_path(|path| path.is_some())
    }

    /// Only `XCO_TRACE`, and its size.
    pub(crate) fn of_timeline(empties_file: bool) -> Result<Self> {
        with_trace_path(|path| {
            let Some(path) = path else { return Ok(Self::default()) };
            if path == c"1" {
                complain(TRACE, format_args!("must name a file, such as app.pftrace"));
                return Err(Errno::INVAL);
            }
            let events = Some(number(c"XCO_TRACE_EVENTS")?).filter(|&count| count > 0);
            let events = events.unwrap_or(DEFAULT_EVENTS) as usize;
            let file = inspect::open_log(path, empties_file).inspect_err(|error| {
                let Errno(number) = error;
                complain(TRACE, format_args!("names a file that cannot be made (errno {number})"))
            })?;
            let settings = Settings { events, ..Settings::default() };
            Ok(Self { settings, trace_file: Some(file), delay: 0 })
        })
    }

    /// Names the variable that is to blame if these settings could not be applied.
    pub(super) fn note_refusal(&self, error: Errno) {
        if error == Errno::NOSYS && self.settings.stall_limit > 0 {
            complain(c"XCO_STALL_MS", format_args!("is not supported on this system"));
        } else if error == Errno::NOMEM && self.settings.events as u64 > DEFAULT_EVENTS {
            complain(c"XCO_TRACE_EVENTS", format_args!("asks for more memory than there is"));
        }
    }

    pub(crate) fn note_write(result: Result<()>) {
        if let Err(Errno(number)) = result {
            complain(TRACE, format_args!("could not be written (errno {number})"));
        }
    }
}
