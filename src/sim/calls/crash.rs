//! Reporting a run that a signal is about to end together with its process.

use core::ffi::{c_int, c_void};
use core::fmt;
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Release;
use std::sync::Mutex;

use libc::sighandler_t;

use super::report::{self, Death};
use crate::hook::{modules, real, signals};
use crate::sched::report::spare_stack::SpareStack;
use crate::sched::report::trace::Trace;
use crate::sched::sys::interrupted::Interrupted;
use crate::sim::kernel::{STUCK, Simulation, outside, with_simulation};
use crate::sim::model::hash_of;
use crate::tools;

const CRASHES: [c_int; 6] =
    [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP];
/// Stands where the number of a signal would.
const SANITIZER: c_int = 0;
/// Two crashes are of one kind if they agree in this many of the program's innermost calls.
const TELLING_CALLS: usize = 3;

fn describe(number: c_int) -> &'static str {
    match number {
        STUCK => "is stuck in a loop or a call that the simulator does not see",
        SANITIZER => "was stopped by a sanitizer",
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

/// For the kernel, when the process is about to end because of this signal.
pub fn before_dying(number: c_int) {
    // SAFETY: there is no context.
    unsafe { report_from(number, null_mut()) }
}

/// # Safety
/// The context is null, or that of the running handler.
unsafe fn report_from(number: c_int, context: *mut c_void) {
    static STACK: SpareStack = SpareStack::new();
    static IS_TAKEN: Mutex<()> = Mutex::new(());
    let Ok(_only_one) = IS_TAKEN.try_lock() else { return };
    // SAFETY: the caller's contract, and the lock keeps the stack to one thread.
    unsafe {
        let start = (!context.is_null()).then(|| Interrupted::read(context).stack_pointer);
        STACK.run(|| {
            let mut trace = Trace::new();
            trace.capture(start.map_or(0..usize::MAX, |start| start..start + 1));
            start.inspect(|_| trace.starts_at_fault());
            report_once(number, &trace);
        });
    }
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

/// The hooks call this before any handler. The program may go on after a fault, so that is reported
/// only if this is the last chance. Otherwise `die` or `exit` comes later.
///
/// # Safety
/// The context is null, or that of the running handler.
unsafe fn witness(number: c_int, handler: sighandler_t, context: *mut c_void) {
    let is_ours = handler == die as *const () as sighandler_t;
    let note = |it: &Simulation| it.world.last_crash.set(Some(number));
    if (is_ours || CRASHES.contains(&number)) && with_simulation(note).is_some() {
        // SAFETY: all zeros is a valid action, and this only reads. The rest is the caller's contract.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            real::sigaction(number, null(), &mut action);
            let is_last = number == libc::SIGABRT || action.sa_sigaction == libc::SIG_DFL;
            (is_ours || is_last).then(|| report_from(number, context));
        }
    }
}

/// Stands in for the default action.
extern "C" fn die(number: c_int) {
    // SAFETY: no preconditions. The signal is blocked until the handler returns.
    outside(|| unsafe {
        real::signal(number, libc::SIG_DFL);
        libc::raise(number);
    });
}

/// Sees to it that the signal comes through the hooks. Installing the program's own handler again
/// does that too.
fn intercept(number: c_int, keeps_handler: bool) {
    signals::STAND_INS[number as usize].store(die as *const () as sighandler_t, Release);
    // SAFETY: all zeros is the default action.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        if keeps_handler {
            libc::sigaction(number, null(), &mut action);
        }
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        }
        libc::sigaction(number, &action, null_mut());
    }
}

/// A sanitizer ends the process by its own means, after its own report.
fn hear_from_the_sanitizer() {
    extern "C" fn on_death() {
        before_dying(SANITIZER);
    }
    // SAFETY: that is the function's type.
    unsafe {
        let set = libc::dlsym(libc::RTLD_DEFAULT, c"__sanitizer_set_death_callback".as_ptr());
        transmute::<*mut c_void, Option<extern "C" fn(extern "C" fn())>>(set)
            .inspect(|set| set(on_death));
    }
}

/// Has every crash of a simulation reported from now on.
pub fn watch() {
    signals::WITNESS.get_or_init(|| {
        CRASHES.into_iter().for_each(|number| intercept(number, true));
        tools::present().then(hear_from_the_sanitizer);
        witness
    });
}

/// For the process of a seed, which gets a signal from the explorer if it hangs.
pub fn watch_for_hangs() {
    intercept(STUCK, false);
}
