//! Running a simulation
//!
//! A test runs a whole cluster in one thread: several hosts, the network between them, their disks
//! and their clocks. All chance comes from one seed, so the same program, release and options give
//! the same run, as long as the program depends neither on addresses nor on globals that an earlier
//! run left behind.
//!
//! With `XCO_SIM_TRACE=1` in the environment, every event is written to stderr. That does not
//! change the run.

use core::ffi::{c_char, c_int, c_void};
use std::sync::Once;

use super::environment::Environment;
use super::explore::Explorer;
use super::scoreboard::Scoreboard;
use super::{crash, death, escapes, report};
use crate::ptr::{Out, Size, store};
use crate::sched::scheduler::options::{FiberFn, Options, read};
use crate::sched::sys::{Errno, Result, ToC};
use crate::sim::kernel::{Program, Settings, Simulation, with_own_heap, with_simulation};
use crate::sim::model::clock::{MICROSECOND, MILLISECOND, SECOND};
use crate::sim::model::net::Latency;

/// A flag: a failure is not reported on stderr.
pub const XCO_SIM_QUIET: u64 = 1;
/// A flag: fibers run in the order in which they became ready, as they do outside a simulation.
pub const XCO_SIM_IN_ORDER: u64 = 2;
/// A flag: `xco_sim_explore` runs every seed, also after one has failed. It ends with a line for
/// each kind of failure, which has the number of its seeds and the lowest of them.
pub const XCO_SIM_KEEP_GOING: u64 = 4;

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

fn settings_for(options: &SimOptions, environment: &Environment) -> Result<Settings> {
    let latency = match (options.latency_min, options.latency_max) {
        (0, 0) => Latency { min: 100 * MICROSECOND, max: 10 * MILLISECOND },
        (min, max) => Latency { min, max },
    };
    let has_unknown_flags =
        options.flags & !(XCO_SIM_QUIET | XCO_SIM_IN_ORDER | XCO_SIM_KEEP_GOING) != 0;
    if latency.min > latency.max || options.loss_ppm > 1_000_000 || has_unknown_flags {
        return Err(Errno::INVAL);
    }
    Ok(Settings {
        seed: options.seed,
        faults: None,
        latency,
        loss_ppm: options.loss_ppm,
        time_limit: if options.time_limit == 0 { 3600 * SECOND } else { options.time_limit },
        is_in_order: options.flags & XCO_SIM_IN_ORDER != 0,
        report: (options.flags & XCO_SIM_QUIET == 0).then_some(libc::STDERR_FILENO),
        trace: environment.is_traced.then_some(libc::STDERR_FILENO),
        has_complete_trace: false,
        faults_before_shrinking: 0,
        has_timeline: true,
        is_exploring: false,
        pulse: None,
        on_fault: Scoreboard::add_fault,
        on_goal: Scoreboard::add_goal,
        before_dying: death::before_dying,
    })
}

/// libc would get the buffer of `stdout` from `malloc`, with a size that depends on where the output
/// goes, and that would move the program's blocks.
fn give_stdout_a_buffer() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn __fbufsize(stream: *mut libc::FILE) -> usize;
        fn __flbf(stream: *mut libc::FILE) -> c_int;
    }
    const SIZE: usize = 4096;
    static mut BUFFER: [c_char; SIZE] = [0; _];
    static ONCE: Once = Once::new();
    // SAFETY: only the stream ever gets the buffer.
    ONCE.call_once(|| unsafe {
        if __fbufsize(stdout) == 0 {
            let has_lines = __flbf(stdout) != 0 || libc::isatty(libc::STDOUT_FILENO) == 1;
            let mode = if has_lines { libc::_IOLBF } else { libc::_IOFBF };
            libc::setvbuf(stdout, (&raw mut BUFFER).cast(), mode, SIZE);
        }
    });
}

/// Runs `test` as a fiber on the host "test", and returns its result when it returns. Everything
/// else is then dropped, as by `xco_sim_kill`. `options` may be NULL. `digest`, if not NULL, gets a
/// hash of every scheduling decision, time and byte of the run.
///
/// The run ends early with the result of a host's `boot` that fails, with `-EIO` if a host calls
/// `exit` with a status other than 0 or is ended by a signal such as `SIGALRM`, with `-ETIMEDOUT` at the time limit, and with `-EDEADLK` when
/// nothing is ready and no timer or delivery is pending. A negative result is reported on stderr,
/// with the faults and the last events on each host. So is a crash, which still ends the program.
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
        let settings = settings_for(&unsafe { read(options) }?, &Environment::read()?)?;
        crash::watch();
        let (result, hash) = Simulation::run(test, settings, report::write)?;
        store(digest, hash);
        Ok(result)
    };
    ToC::<c_int>::to_c(run() as Result<c_int>)
}

/// Runs `count` seeds, from `options->seed` on. Each runs in a child process, and as many run at
/// once as there are cores. Returns 0 if none has a negative result.
///
/// Otherwise it stores the lowest seed that fails in `failed`, unless that is NULL. It runs that seed
/// again with fewer and fewer of its faults, for at most 5 real seconds or `XCO_SIM_SHRINK` of them.
/// It reports the smallest run that fails in the same way on stderr, with the command that replays
/// it, and returns:
///
/// ```text
/// the run's result   if that is negative
/// -ECHILD            if its process died, as by a failed assert
/// -EPERM             if it made a real system call that could matter, as for the network
/// -ETIMEDOUT         if no fiber took a turn for 10 real seconds, or XCO_SIM_PATIENCE of them
/// -EPROTO            if two runs of the seed differed; one seed in 16 is run twice
/// ```
///
/// If every seed passes but none has reached some `xco_sim_goal`, it returns `-ENODATA`.
///
/// With `XCO_SIM_SEED` in the environment, only that seed runs, and in the calling process.
/// `XCO_SIM_FAULTS` then lists the numbers of the only faults that the seed may inject, or is `none`.
/// A bad value in any of these variables is `-EINVAL`, with a message.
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
        let (options, environment) = (unsafe { read(options) }?, Environment::read()?);
        let settings = Settings { is_exploring: true, ..settings_for(&options, &environment)? };
        crash::watch();
        crash::let_sanitizer_read_symbols();
        give_stdout_a_buffer();
        let (result, seed) = match environment.seed {
            Some(seed) => {
                replay(test, Settings { seed, faults: environment.faults, ..settings }, count)?
            }
            None => {
                let settings = Settings { has_timeline: false, ..settings };
                let goes_on = options.flags & XCO_SIM_KEEP_GOING != 0;
                Explorer { test, settings, count, goes_on, environment: &environment }.run()?
            }
        };
        seed.inspect(|&seed| store(failed, seed));
        Ok(result)
    };
    let result: Result<c_int> = match with_simulation(|_| ()) {
        Some(()) => Err(Errno::BUSY),
        None => with_own_heap(explore),
    };
    ToC::<c_int>::to_c(result)
}

/// Runs one seed in place of `count`. Returns the result, and the seed if it fails.
fn replay(test: Program, settings: Settings, count: u64) -> Result<(c_int, Option<u64>)> {
    let (seed, report_to) = (settings.seed, settings.report);
    let (result, _) = escapes::on_disposable_thread(|| {
        escapes::watch();
        Simulation::run(test, settings, report::write)
    })??;
    if let Some(fd) = report_to.filter(|_| result >= 0 && count > 1) {
        report::write_lone_pass(fd, seed, count);
    }
    Ok((result.min(0), (result < 0).then_some(seed)))
}
