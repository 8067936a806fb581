//! The `XCO_SIM_` variables. All are checked, also by a call that has no use for some of them.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Display};
use std::rc::Rc;
use std::time::Duration;

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{complain, refusals};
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

/// The settings that start with `XCO_SIM_`, each as its name and its value.
struct Variables(Vec<(&'static [u8], &'static [u8])>);

impl Variables {
    /// The program must not change its environment while this exists.
    fn find() -> Self {
        unsafe extern "C" {
            static environ: *const *const c_char;
        }
        // SAFETY: the list is NULL or ends in NULL, and has C strings.
        let settings = unsafe {
            let entries = (0..).map_while(|index| {
                environ.as_ref().and(Some(index)).and_then(|it| (*environ.add(it)).as_ref())
            });
            entries
                .filter(|&&first| first as u8 == b'X')
                .map(|start| CStr::from_ptr(start).to_bytes())
        };
        let split = |setting: &'static [u8]| {
            let (name, value) = setting.split_at(setting.iter().position(|&byte| byte == b'=')?);
            name.starts_with(b"XCO_SIM_").then(|| (name, value[1..].trim_ascii()))
        };
        Self(settings.filter_map(split).collect())
    }

    /// Takes a variable's value, unless it is unset or empty. `wanted` says what `parse` accepts.
    fn take<T>(
        &mut self,
        name: &str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let found = self.0.extract_if(.., |it| it.0 == name.as_bytes()).next();
        let Some((_, value @ [_, ..])) = found else { return Ok(None) };
        str::from_utf8(value).ok().and_then(parse).map(Some).ok_or_else(|| {
            complain(format_args!("{name} must be {wanted}, and is '{}'", Text(value)));
            Errno::INVAL
        })
    }

    /// Those that are left may be misspelt, or belong to a later release.
    fn mention_the_rest(self) {
        for name in
            self.0.iter().map(|it| Text(it.0).to_string()).filter(|it| refusals::is_first(it))
        {
            complain(format_args!("{name} is not known, and has no effect"));
        }
    }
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
        let mut variables = Variables::find();
        let seed = variables.take("XCO_SIM_SEED", "a number", number)?;
        let faults =
            variables.take("XCO_SIM_FAULTS", "numbers such as 3,7, or none", fault_list)?;
        if faults.is_some() && seed.is_none() {
            complain(format_args!(
                "XCO_SIM_FAULTS needs XCO_SIM_SEED, since each seed has its own faults"
            ));
            return Err(Errno::INVAL);
        }
        let is_traced = variables
            .take("XCO_SIM_TRACE", "0 or 1", |it| number(it).filter(|&it| it < 2))?
            .is_some_and(|it| it != 0);
        let positive = |text: &str| seconds(text).filter(|it| !it.is_zero());
        let patience =
            variables.take("XCO_SIM_PATIENCE", "a number of seconds above 0", positive)?;
        let shrinking = variables.take("XCO_SIM_SHRINK", "a number of seconds", seconds)?;
        let (patience, shrinking) = (patience.unwrap_or(PATIENCE), shrinking.unwrap_or(SHRINKING));
        variables.mention_the_rest();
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
