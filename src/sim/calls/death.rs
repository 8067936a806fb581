//! The report of a run that ends together with its process, and the backtrace in it.

use core::ffi::{CStr, c_int, c_void};
use core::fmt;
use core::mem::zeroed;
use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::Mutex;

use super::report;
use super::scoreboard::Scoreboard;
use crate::hook::{modules, real};
use crate::sched::report::output::Output;
use crate::sched::report::spare_stack::SpareStack;
use crate::sched::report::symbols::Symbols;
use crate::sched::report::trace::Trace;
use crate::sched::sys::interrupted::Interrupted;
use crate::sim::kernel::{Death, Simulation, outside, with_own_heap, with_simulation, write_all};

/// Only the libraries that report a program's failures for it define one of these.
const RUNTIMES: [&CStr; 4] =
    [c"gnu_get_libc_version", c"__cxa_throw", c"_Unwind_Resume", c"__sanitizer_set_death_callback"];

fn describe(death: Death) -> &'static str {
    match death {
        Death::Sanitizer => "was stopped by a sanitizer",
        Death::Overflow => "overflowed the stack of a fiber",
        Death::STUCK => "is stuck in a loop or a call that the simulator does not see",
        Death::Signal(libc::SIGABRT) => "aborted (SIGABRT)",
        Death::Signal(libc::SIGSEGV) => "crashed (SIGSEGV)",
        Death::Signal(libc::SIGBUS) => "crashed (SIGBUS)",
        Death::Signal(libc::SIGFPE) => "crashed (SIGFPE)",
        Death::Signal(libc::SIGILL) => "crashed (SIGILL)",
        Death::Signal(libc::SIGTRAP) => "crashed (SIGTRAP)",
        Death::Signal(libc::SIGPIPE) => "wrote to a broken stream (SIGPIPE)",
        Death::Signal(_) => "crashed",
    }
}

/// Adds the backtrace to the report. With `tells_apart`, the failure's kind depends on it.
fn write_backtrace(simulation: &Simulation, trace: &Trace, tells_apart: bool) {
    let is_runtime = |module: &modules::Module| {
        !module.is_program() && RUNTIMES.iter().any(|name| module.function(name).is_some())
    };
    let is_own = |&address: &usize| {
        modules::find_map(|it| it.contains(address).then(|| !is_runtime(&it))) == Some(true)
    };
    Scoreboard::own()
        .filter(|_| tells_apart)
        .inspect(|it| it.set_calls(trace.addresses().filter(is_own)));
    let Some(fd) = simulation.world.settings.report else { return };
    let mut out = Output::through(write_all, fd);
    match simulation.world.thread() {
        Some(thread) => writeln!(out, "\nBacktrace on {}:", thread.host.machine),
        None => writeln!(out, "\nBacktrace:"),
    }
    // The program may have crashed inside `malloc`.
    with_own_heap(|| trace.write_calls(&mut out, &Symbols::new()));
    let _ = out.flush();
}

/// Reports a real system call, which `trace` has led to.
pub fn report_escape(simulation: &Simulation, what: fmt::Arguments, trace: &Trace) {
    report::write_death(simulation, what);
    write_backtrace(simulation, trace, true);
}

/// The trace that is being taken, and the death that it is for.
static UNWINDING: AtomicPtr<(Trace, Death)> = AtomicPtr::new(null_mut());

fn finish(trace: &Trace, death: Death) {
    with_simulation(|simulation| {
        // A hang is interrupted at any point.
        write_backtrace(simulation, trace, death != Death::STUCK);
        simulation.save_timeline();
    });
}

/// The unwinder has followed a stack that is corrupt. It cannot go on, so this ends the process.
extern "C" fn on_fault_in_unwinder(own: c_int) {
    // SAFETY: `capture` has set the pointer, and is never returned to. All zeros is an empty set.
    outside(|| unsafe {
        let (trace, death) = &*UNWINDING.load(Relaxed);
        let number = if let Death::Signal(number) = *death { number } else { own };
        for number in [libc::SIGSEGV, libc::SIGBUS, number] {
            real::signal(number, libc::SIG_DFL);
        }
        finish(trace, *death);
        libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), null_mut());
        libc::raise(number);
    });
}

/// A call through a null pointer has no unwind rules, and has pushed only its return address.
///
/// # Safety
/// The context is that of the running handler, and is put back before that returns.
#[cfg(target_arch = "x86_64")]
unsafe fn leave_null_call(context: *mut libc::ucontext_t) {
    // SAFETY: the caller's contract.
    unsafe {
        let registers = &mut (*context).uc_mcontext.gregs;
        if (0..4096).contains(&registers[libc::REG_RIP as usize]) {
            registers[libc::REG_RIP as usize] =
                *(registers[libc::REG_RSP as usize] as *const i64) - 1;
            registers[libc::REG_RSP as usize] += 8;
        }
    }
}

/// # Safety
/// The context is null, or that of the running handler. No other thread is in here.
unsafe fn capture(death: Death, context: *mut c_void) -> Trace {
    const FAULTS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
    let (mut state, context) = ((Trace::new(), death), context.cast::<libc::ucontext_t>());
    let state = &raw mut state;
    UNWINDING.store(state, Relaxed);
    // SAFETY: the caller's contract. All zeros is a valid action, and each is put back.
    outside(|| unsafe {
        let (mut guard, mut before): (libc::sigaction, [libc::sigaction; 2]) = zeroed();
        guard.sa_sigaction = on_fault_in_unwinder as *const () as usize;
        for (number, before) in FAULTS.into_iter().zip(&mut before) {
            real::sigaction(number, &guard, before);
            libc::sigaddset(&mut guard.sa_mask, number);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &guard.sa_mask, null_mut());
        if let Some(saved) = context.as_ref().map(|it| it.uc_mcontext) {
            #[cfg(target_arch = "x86_64")]
            leave_null_call(context);
            let start = Interrupted::read(context.cast()).stack_pointer;
            (*state).0.capture(start..start + 1);
            (*state).0.starts_at_fault();
            (&raw mut (*context).uc_mcontext).write_volatile(saved);
        } else {
            (*state).0.capture(0..usize::MAX);
        }
        FAULTS
            .into_iter()
            .zip(&before)
            .for_each(|(number, it)| _ = real::sigaction(number, it, null_mut()));
        state.read().0
    })
}

/// Reports that the running host is about to end the process, unless that has been done.
///
/// # Safety
/// The context is null, or that of the running handler.
pub unsafe fn report(death: Death, context: *mut c_void) {
    static STACK: SpareStack = SpareStack::new();
    static IS_TAKEN: Mutex<()> = Mutex::new(());
    let report = |simulation: &Simulation| {
        report::write_death(simulation, format_args!("{}", describe(death)));
        // The calls of an executable are not on this stack, and the scheduler shows an overflow's.
        let runs_executable = simulation.world.thread().is_some_and(|it| it.host.runs_executable());
        match runs_executable || death == Death::Overflow {
            true => simulation.save_timeline(),
            // SAFETY: the caller's contract, and this thread has the lock.
            false => finish(&unsafe { capture(death, context) }, death),
        }
    };
    with_simulation(|simulation| {
        let world = &simulation.world;
        if let (false, Ok(_only_one)) =
            (world.has_escaped() || world.is_dying.replace(true), IS_TAKEN.try_lock())
        {
            // SAFETY: the lock keeps the stack to one thread.
            unsafe { STACK.run(|| report(simulation)) };
        }
    });
}

pub fn before_dying(death: Death) {
    // SAFETY: there is no context.
    unsafe { report(death, null_mut()) }
}
