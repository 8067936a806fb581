//! Reporting a run that a signal is about to end together with its process.

use core::ffi::{c_int, c_void};
use core::fmt;
use core::mem::zeroed;
use core::ptr::{null, null_mut};

use super::report::{self, Death};
use super::scoreboard::Scoreboard;
use crate::hook::{modules, signals};
use crate::sched::report::spare_stack::SpareStack;
use crate::sched::report::trace::Trace;
use crate::sched::sys::interrupted::Interrupted;
use crate::sim::kernel::{STUCK, Simulation, outside, with_simulation};
use crate::sim::model::hash_of;

const CRASHES: [c_int; 6] =
    [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP];
/// Two crashes are of one kind if they agree in this many of the program's innermost calls.
const TELLING_CALLS: usize = 3;

fn describe(number: c_int) -> &'static str {
    match number {
        STUCK => "is stuck in a loop or a call that the simulator does not see",
        libc::SIGABRT => "aborted (SIGABRT)",
        libc::SIGSEGV => "crashed (SIGSEGV)",
        libc::SIGBUS => "crashed (SIGBUS)",
        libc::SIGFPE => "crashed (SIGFPE)",
        libc::SIGILL => "crashed (SIGILL)",
        libc::SIGTRAP => "crashed (SIGTRAP)",
        libc::SIGPIPE => "wrote to a broken stream (SIGPIPE)",
        _ => "crashed",
    }
}

/// Reports that the running host has done `what`, where `trace` says.
pub fn write(simulation: &Simulation, what: fmt::Arguments, kind: u64, trace: Option<&Trace>) {
    let is_in_libc =
        |address| modules::find_map(|it| (it.is_libc() && it.contains(address)).then_some(()));
    let calls = trace.into_iter().flat_map(Trace::addresses).filter(|&it| is_in_libc(it).is_none());
    let place = calls.clone().next().unwrap_or(0);
    // A hang is interrupted at any point.
    let telling = if kind == STUCK as u64 { 0 } else { TELLING_CALLS };
    let kind =
        calls.take(telling).fold(kind, |kind, it| hash_of(&(kind ^ it as u64).to_ne_bytes()));
    report::write_death(simulation, &Death { what, kind, place, trace });
}

/// For the kernel, which is about to raise the signal with its default action.
pub fn before_dying(number: c_int) {
    let mut trace = Trace::new();
    trace.capture(0..usize::MAX);
    report_once(number, &trace);
}

fn report_once(number: c_int, trace: &Trace) {
    with_simulation(|simulation| {
        if !simulation.world.has_crashed.replace(true) {
            // The calls of an executable are not on this stack.
            let runs_executable =
                simulation.world.thread().is_some_and(|it| it.host.runs_executable());
            let what = format_args!("{}", describe(number));
            write(simulation, what, number as u64, (!runs_executable).then_some(trace));
            simulation.save_timeline();
        }
    });
}

/// The hooks call this before any handler, which may be one that the program has installed later.
///
/// # Safety
/// The context is that of the running handler.
unsafe fn witness(number: c_int, context: *mut c_void) {
    static STACK: SpareStack = SpareStack::new();
    static IS_TAKEN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let is_new = with_simulation(|it| !it.world.has_crashed.get()) == Some(true);
    if is_new
        && (CRASHES.contains(&number) || number == STUCK && Scoreboard::own().is_some())
        && let Ok(_only_one) = IS_TAKEN.try_lock()
    {
        // SAFETY: the caller's contract, and the lock keeps the stack to one thread.
        unsafe {
            let start = Interrupted::read(context).stack_pointer;
            STACK.run(|| {
                let mut trace = Trace::new();
                trace.capture(start..start + 1);
                trace.starts_at_fault();
                report_once(number, &trace);
            });
        }
    }
}

extern "C" fn die(number: c_int) {
    // SAFETY: no preconditions. The signal is blocked until the handler returns.
    outside(|| unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    });
}

/// Sees to it that the signal comes through the hooks. Installing the program's own handler again
/// does that too.
fn intercept(number: c_int, keeps_handler: bool) {
    // SAFETY: all zeros is a valid action, and `die` is safe in any state.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(number, null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL || !keeps_handler {
            (action.sa_sigaction, action.sa_flags) = (die as *const () as usize, libc::SA_ONSTACK);
        }
        libc::sigaction(number, &action, null_mut());
    }
}

/// Has every crash of a simulation reported from now on.
pub fn watch() {
    signals::WITNESS.get_or_init(|| {
        CRASHES.into_iter().for_each(|number| intercept(number, true));
        witness
    });
}

/// For the process of a seed, which gets a signal from the explorer if it hangs.
pub fn watch_for_hangs() {
    intercept(STUCK, false);
}
