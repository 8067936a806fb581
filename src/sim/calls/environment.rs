//! The `XCO_SIM_` variables. All are checked, also by a call that has no use for some of them.

use core::ffi::CStr;
use core::fmt::{self, Display};
use std::rc::Rc;
use std::time::Duration;

use crate::sched::sys::process::with_setting;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::complain;
use crate::sim::model::words::Text;

const PATIENCE: Duration = Duration::from_secs(10);
const SHRINKING: Duration = Duration::from_secs(5);
/// In seconds. It is as good as for ever, and can still be added to a time.
const LONGEST: f64 = 1e9;

pub struct Environment {
    pub seed: Option<u64>,
    /// In rising order.
    pub faults: Option<Rc<[u32]>>,
    pub is_traced: bool,
    /// The real time for which a run may take no turn before it counts as stuck.
    pub patience: Duration,
    /// The real time that shrinking may take.
    pub shrinking: Duration,
}

/// A variable's value, unless it is unset or empty. `wanted` says what `parse` accepts.
fn read<T>(name: &CStr, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
    with_setting(name, |value| {
        let bytes = value.map_or(&[][..], |it| it.to_bytes().trim_ascii());
        let refuse = || {
            complain(format_args!(
                "{} must be {wanted}, and is '{}'",
                Text(name.to_bytes()),
                Text(bytes)
            ));
            Errno::INVAL
        };
        (!bytes.is_empty())
            .then(|| str::from_utf8(bytes).ok().and_then(parse).ok_or_else(refuse))
            .transpose()
    })
}

fn number(text: &str) -> Option<u64> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    hex.map_or(text.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds: f64 = text.strip_suffix('s').unwrap_or(text).trim_end().parse().ok()?;
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.abs().min(LONGEST)))
}

fn fault_list(text: &str) -> Option<Rc<[u32]>> {
    let words = text.split([',', ' ']).filter(|word| !word.is_empty());
    let words = words.filter(|_| !text.eq_ignore_ascii_case("none"));
    let mut numbers: Vec<u32> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    numbers.sort_unstable();
    Some(numbers.into())
}

impl Environment {
    pub fn read() -> Result<Self> {
        let seed = read(c"XCO_SIM_SEED", "a number", number)?;
        let faults = read(c"XCO_SIM_FAULTS", "numbers such as 3,7, or none", fault_list)?;
        if faults.is_some() && seed.is_none() {
            complain(format_args!(
                "XCO_SIM_FAULTS needs XCO_SIM_SEED, since each seed has its own faults"
            ));
            return Err(Errno::INVAL);
        }
        let is_traced = read(c"XCO_SIM_TRACE", "0 or 1", number)?.is_some_and(|it| it != 0);
        let positive = |text: &str| seconds(text).filter(|it| !it.is_zero());
        let patience = read(c"XCO_SIM_PATIENCE", "a number of seconds above 0", positive)?;
        let shrinking = read(c"XCO_SIM_SHRINK", "a number of seconds", seconds)?;
        let (patience, shrinking) = (patience.unwrap_or(PATIENCE), shrinking.unwrap_or(SHRINKING));
        Ok(Self { seed, faults, is_traced, patience, shrinking })
    }
}

/// The value of `XCO_SIM_FAULTS` for these numbers.
pub struct FaultList<'a>(pub &'a [u32]);

impl Display for FaultList<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Some((first, rest)) = self.0.split_first() else { return out.write_str("none") };
        write!(out, "{first}")?;
        rest.iter().try_for_each(|number| write!(out, ",{number}"))
    }
}
