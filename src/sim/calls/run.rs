//! Running a simulation
//!
//! A test runs a whole cluster in one thread: several hosts, the network between them, their disks
//! and their clocks. All chance comes from one seed, so the same program, release and options give
//! the same run, as long as the program depends neither on addresses nor on globals that an earlier
//! run left behind.
//!
//! With `XCO_SIM_TRACE=1` in the environment, every event is written to stderr. That does not
//! change the run.

use core::ffi::{CStr, c_int, c_void};
use std::sync::Once;

use super::explore::Explorer;
use super::{escapes, report};
use crate::ptr::{Out, Size, store};
use crate::sched::observe::Reports;
use crate::sched::scheduler::options::{FiberFn, Options, read};
use crate::sched::sys::process::with_setting;
use crate::sched::sys::{Errno, Result, ToC};
use crate::sim::kernel::{Program, Settings, Simulation, complain, print, with_simulation};
use crate::sim::model::clock::{MICROSECOND, MILLISECOND, SECOND};
use crate::sim::model::net::Latency;

/// A flag: a failure is not reported on stderr.
pub const XCO_SIM_QUIET: u64 = 1;
/// A flag: fibers run in the order in which they became ready, as they do outside a simulation.
pub const XCO_SIM_IN_ORDER: u64 = 2;

/// Zero means the default, in every field but `size` and `seed`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct SimOptions {
    /// `sizeof(xco_sim_options_t)`.
    pub size: Size,
    /// 0 is a seed like any other.
    pub seed: u64,
    /// The time that a packet takes from one host to another lies between these, in nanoseconds. If
    /// both are 0, it is from 100 us to 10 ms.
    pub latency_min: u64,
    pub latency_max: u64,
    /// How many datagrams in a million are lost. As many are duplicated. For a stream, a loss is a
    /// delay of 200 ms or more.
    pub loss_ppm: u32,
    /// In simulated nanoseconds. The default is one hour.
    pub time_limit: u64,
    pub flags: u64,
}

impl Options for SimOptions {
    const FIRST_SIZE: usize = core::mem::offset_of!(Self, flags) + size_of::<u64>();
}

/// The number in an environment variable, if that is set.
fn number_from(name: &CStr) -> Result<Option<u64>> {
    with_setting(name, |value| {
        let Some(text) = value.map(CStr::to_string_lossy).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let number =
            text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16));
        number.map(Some).map_err(|_| {
            complain(format_args!("{} must be a number, and is '{text}'", name.to_string_lossy()));
            Errno::INVAL
        })
    })
}

/// # Safety
/// `options` is NULL, or has as many bytes as its `size` says.
unsafe fn read_settings(options: *const SimOptions) -> Result<Settings> {
    // SAFETY: the caller's contract.
    let options: SimOptions = unsafe { read(options) }?;
    let latency = match (options.latency_min, options.latency_max) {
        (0, 0) => Latency { min: 100 * MICROSECOND, max: 10 * MILLISECOND },
        (min, max) => Latency { min, max },
    };
    let has_unknown_flags = options.flags & !(XCO_SIM_QUIET | XCO_SIM_IN_ORDER) != 0;
    if latency.min > latency.max || options.loss_ppm > 1_000_000 || has_unknown_flags {
        return Err(Errno::INVAL);
    }
    Ok(Settings {
        seed: options.seed,
        latency,
        loss_ppm: options.loss_ppm,
        time_limit: if options.time_limit == 0 { 3600 * SECOND } else { options.time_limit },
        is_in_order: options.flags & XCO_SIM_IN_ORDER != 0,
        report: (options.flags & XCO_SIM_QUIET == 0).then_some(libc::STDERR_FILENO),
        trace: number_from(c"XCO_SIM_TRACE")?.filter(|&on| on != 0).map(|_| libc::STDERR_FILENO),
        has_timeline: true,
        is_exploring: false,
        pulse: None,
        before_dying: report::write_for_signal,
    })
}

fn run_here(test: Program, settings: Settings) -> Result<(c_int, u64)> {
    // So that a failed `assert` tells its seed.
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| report::report_signal(libc::SIGABRT, false));
    Simulation::run(test, settings, report::write)
}

/// Runs `test` as a fiber on the host "test", and returns its result when it returns. Everything
/// else is then dropped, as by `xco_sim_kill`. `options` may be NULL. `digest`, if not NULL, gets a
/// hash of every scheduling decision, time and byte of the run.
///
/// The run ends early with the result of a host's `boot` that fails, with `-EIO` if a host calls
/// `exit` with a status other than 0 or is ended by a signal such as `SIGALRM`, with `-ETIMEDOUT` at the time limit, and with `-EDEADLK` when
/// nothing is ready and no timer or delivery is pending. A negative result is reported on stderr,
/// with the faults and the last events on each host.
///
/// Inside a simulation it returns `-EBUSY`. Different threads may each run one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_run(
    test: FiberFn,
    arg: *mut c_void,
    options: *const SimOptions,
    digest: Option<Out<u64>>,
) -> c_int {
    let run = || {
        let test = Program { function: test.ok_or(Errno::INVAL)?, argument: arg };
        // SAFETY: the caller's contract.
        let (result, hash) = run_here(test, unsafe { read_settings(options) }?)?;
        store(digest, hash);
        Ok(result)
    };
    ToC::<c_int>::to_c(run() as Result<c_int>)
}

/// Runs `count` seeds, from `options->seed` on. Each runs in a child process, and as many run at
/// once as there are cores. Returns 0 if none has a negative result.
///
/// Otherwise it stores the lowest seed that fails in `failed`, unless that is NULL, reports it on
/// stderr with the command that replays it, and returns:
///
/// ```text
/// the run's result   if that is negative
/// -ECHILD            if its process died, as by a failed assert
/// -EPERM             if it made a real system call that could matter, as for the network
/// -ETIMEDOUT         if no fiber took a turn for 10 real seconds, or XCO_SIM_PATIENCE of them
/// -EPROTO            if two runs of the seed differed; one seed in 16 is run twice
/// ```
///
/// With `XCO_SIM_SEED` in the environment, only that seed runs, and in the calling process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_explore(
    test: FiberFn,
    arg: *mut c_void,
    options: *const SimOptions,
    count: u64,
    failed: Option<Out<u64>>,
) -> c_int {
    let explore = || {
        let test = Program { function: test.ok_or(Errno::INVAL)?, argument: arg };
        // SAFETY: the caller's contract.
        let settings = unsafe { read_settings(options) }?;
        let settings = Settings { is_exploring: true, ..settings };
        if with_simulation(|_| ()).is_some() {
            return Err(Errno::BUSY);
        }
        if let Some(seed) = number_from(c"XCO_SIM_SEED")? {
            let (result, _) = escapes::on_disposable_thread(|| {
                escapes::watch();
                run_here(test, Settings { seed, ..settings })
            })??;
            store(failed.filter(|_| result < 0), seed);
            return Ok(result.min(0));
        }
        let patience =
            std::time::Duration::from_secs(number_from(c"XCO_SIM_PATIENCE")?.unwrap_or(10));
        let settings = Settings { has_timeline: false, ..settings };
        let explorer =
            Explorer { test, settings, count, patience, has_debugger: escapes::has_debugger() };
        let Some(failure) = explorer.watching(Explorer::run)? else { return Ok(0) };
        settings.report.inspect(|&fd| print(fd, |out| out.write_str(&failure.report)));
        if Reports::is_trace_wanted() {
            Reports::note_write(explorer.watching(|it| it.record(failure.seed)));
        }
        store(failed, failure.seed);
        Ok(failure.result)
    };
    ToC::<c_int>::to_c(explore() as Result<c_int>)
}
