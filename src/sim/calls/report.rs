//! The account of a run that has failed. Nothing here allocates, so that a program that dies by a
//! signal can still give one.

use core::ffi::c_int;
use core::fmt::{self, Display, Write};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::rc::Rc;

use crate::sched::report::output::Output;
use crate::sched::report::symbols::Symbols;
use crate::sched::report::trace::Trace;
use crate::sim::kernel::{
    Ending, Host, STUCK, Simulation, outside, print, with_simulation, write_all,
};
use crate::sim::model::Words;
use crate::sim::model::words::{Duration, Time};

/// More would bury the rest.
const MOST_HOSTS: usize = 16;

/// Why a run ended, in words.
struct Reason<'a>(Ending, Option<&'a Host>);

impl Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.1.map_or(Ok(()), |host| write!(out, "{} ", host.machine))?;
        match self.0 {
            Ending::Returned(_, result) => {
                write!(out, "returned {}", Words("{r}", b"", [result.into(), 0, 0]))
            }
            Ending::Exited(_, status) => write!(out, "called exit({status})"),
            Ending::Signalled(_, number) => write!(out, "was ended by signal {number}"),
            Ending::Escaped => out.write_str("a real system call was made"),
            Ending::OutOfTime => out.write_str("the time limit was reached"),
            Ending::Deadlock => out.write_str("deadlock: nothing is ready, and nothing is pending"),
        }
    }
}

/// The command line of this process, quoted for a shell.
struct Command;

impl Display for Command {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut bytes = [0; 2048];
        // SAFETY: the buffer is writable.
        let count = outside(|| unsafe {
            let path = c"/proc/self/cmdline".as_ptr();
            let fd = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path, libc::O_RDONLY);
            let count = libc::syscall(libc::SYS_read, fd, bytes.as_mut_ptr(), bytes.len());
            libc::syscall(libc::SYS_close, fd);
            count
        });
        let Ok(length) = usize::try_from(count - 1) else { return out.write_str(" PROGRAM") };
        for word in bytes[..length].split(|&byte| byte == 0) {
            let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=/.,:@%".contains(byte);
            let quote = if !word.is_empty() && word.iter().all(is_plain) { "" } else { "'" };
            write!(out, " {quote}")?;
            for (index, part) in word.split(|&byte| byte == b'\'').enumerate() {
                write!(
                    out,
                    "{}{}",
                    if index > 0 { r"'\''" } else { "" },
                    Words("{s}", part, [0; 3])
                )?;
            }
            out.write_str(quote)?;
        }
        Ok(())
    }
}

/// The line that says how to get a seed's run again.
pub struct Replay {
    pub seed: u64,
    pub is_exploring: bool,
}

impl Display for Replay {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_exploring {
            write!(out, "To replay it: XCO_SIM_SEED={}{Command}", self.seed)
        } else {
            write!(out, "To replay it, with options.seed = {}:{Command}", self.seed)
        }
    }
}

/// The hosts to show: the one that failed, and then the first few.
fn for_each_host(
    simulation: &Simulation,
    culprit: Option<&Host>,
    mut show: impl FnMut(&Host),
) -> usize {
    let Ok(hosts) = simulation.hosts.try_borrow() else { return 0 };
    let is_shown = |host: &&Rc<Host>| {
        (host.index as usize) < MOST_HOSTS || culprit.is_some_and(|it| it.index == host.index)
    };
    hosts.len() - hosts.iter().filter(is_shown).map(|host| show(host)).count()
}

fn write_output(host: &Host, out: &mut dyn Write) -> fmt::Result {
    let Some(lines) = host.output.try_borrow().ok().filter(|lines| !lines.is_empty()) else {
        return Ok(());
    };
    writeln!(out, "\nLast output of {}:", host.machine)?;
    lines.iter().try_for_each(|(time, line)| {
        writeln!(out, "{}  {}", Time(*time), Words("{s}", line, [0; 3]))
    })
}

fn write_account(
    simulation: &Simulation,
    out: &mut dyn Write,
    culprit: Option<&Host>,
    reason: &dyn Display,
) -> fmt::Result {
    let world = &simulation.world;
    let settings = &world.settings;
    writeln!(
        out,
        "xco-sim: seed {} failed after {}: {reason}",
        settings.seed,
        Duration(world.now())
    )?;
    writeln!(out, "{}", Replay { seed: settings.seed, is_exploring: settings.is_exploring })?;
    let backtrace = culprit.and_then(|host| host.backtrace.try_borrow().ok());
    if let Some(calls) = backtrace.filter(|calls| !calls.is_empty()) {
        write!(out, "\nIts thread was:\n{calls}")?;
    }

    let faults = world.journal.faults.try_borrow().map_err(|_| fmt::Error)?;
    let skipped = world.journal.earlier_faults.get();
    match (faults.len(), skipped) {
        (0, _) => writeln!(out, "\nNo faults were injected.")?,
        (_, 0) => writeln!(out, "\nFaults:")?,
        _ => writeln!(out, "\nFaults, after {skipped} earlier ones:")?,
    }
    faults.iter().try_for_each(|fault| writeln!(out, "{}  {}", Time(fault.time), fault.text))?;

    let hidden = for_each_host(simulation, culprit, |host| {
        let state = match host.process() {
            _ if !host.has_power() => ", which has no power",
            None => ", which is stopped",
            Some(_) => "",
        };
        let _ = writeln!(out, "\nLast events on {}{state}:", host.machine)
            .and_then(|()| host.recent.write(out))
            .and_then(|()| write_output(host, out));
    });
    if hidden > 0 {
        writeln!(out, "\n{hidden} more hosts are not shown. XCO_SIM_TRACE=1 shows every event.")?;
    }
    Ok(())
}

pub fn write(simulation: &Simulation, ending: Ending) {
    let Some(fd) = simulation.world.settings.report.filter(|_| !simulation.world.has_escaped())
    else {
        return;
    };
    if let Ending::Returned(index, _) | Ending::Exited(index, _) | Ending::Signalled(index, _) =
        ending
    {
        let host = simulation.hosts.borrow()[index as usize].clone();
        print(fd, |out| write_account(simulation, out, Some(&host), &Reason(ending, Some(&host))));
        return;
    }
    print(fd, |out| write_account(simulation, out, None, &Reason(ending, None)));
    for_each_host(simulation, None, |host| {
        if let Some(process) = host.process() {
            if host.runs_executable() {
                return print(fd, |out| {
                    writeln!(out, "\nThreads on {}:", host.machine)
                        .and_then(|()| process.write_threads(out))
                });
            }
            print(fd, |out| writeln!(out, "\nFibers on {}:", host.machine));
            process.schedulers.dump(fd);
        }
    });
}

/// Reports that this signal is about to end the program, if a simulation is running.
pub fn write_for_signal(number: c_int) {
    let what = match number {
        STUCK => "is stuck in a loop or a call that the simulator does not see",
        libc::SIGABRT => "aborted (SIGABRT)",
        libc::SIGSEGV => "crashed (SIGSEGV)",
        libc::SIGPIPE => "wrote to a broken stream (SIGPIPE)",
        _ => "crashed",
    };
    with_simulation(|simulation| {
        write_for_running_host(simulation, format_args!("{what}"));
        simulation.save_timeline();
    });
}

/// Returns the descriptor, if it has written a report.
fn write_for_running_host(simulation: &Simulation, what: fmt::Arguments) -> Option<c_int> {
    let fd = simulation.world.settings.report.filter(|_| !simulation.world.has_escaped())?;
    let thread = simulation.world.thread();
    let host = thread.as_ref().map(|thread| &*thread.host);
    let name: &dyn Display = host.map_or(&"the simulator", |host| &host.machine);
    print(fd, |out| write_account(simulation, out, host, &format_args!("{name} {what}")));
    Some(fd)
}

/// Reports a real system call, from the handler of its trap.
pub fn write_escape(simulation: &Simulation, call: &str, trace: &Trace) {
    let what = format_args!("made the real system call {call}, which the simulator does not see");
    let Some(fd) = write_for_running_host(simulation, what) else { return };
    let mut out = Output::through(write_all, fd);
    writeln!(out, "\nThe call of {call}:");
    trace.write_calls(&mut out, &Symbols::new());
    let _ = out.flush();
}

/// What each signal's handler was before ours.
static PREVIOUS: [AtomicUsize; 32] = [const { AtomicUsize::new(libc::SIG_DFL) }; _];

extern "C" fn on_signal(number: c_int, info: *mut libc::siginfo_t, context: *mut libc::c_void) {
    write_for_signal(number);
    // SAFETY: `report_signal` kept only a handler that takes these arguments.
    unsafe {
        match PREVIOUS[number as usize].load(Relaxed) {
            libc::SIG_DFL => {
                libc::signal(number, libc::SIG_DFL);
                libc::raise(number);
            }
            handler => core::mem::transmute::<usize, Handler>(handler)(number, info, context),
        }
    }
}

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut libc::c_void);

/// Has a report written before this signal ends the program. If the program has a handler of its
/// own, that stays in charge, unless `even_if_handled`.
pub fn report_signal(number: c_int, even_if_handled: bool) {
    // SAFETY: all zeros is a valid action, and the handler is safe in any state.
    unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        libc::sigaction(number, core::ptr::null(), &mut action);
        let (previous, ours) = (action.sa_sigaction, on_signal as Handler as usize);
        let can_forward = even_if_handled && action.sa_flags & libc::SA_SIGINFO != 0;
        if previous != ours && (previous == libc::SIG_DFL || can_forward) {
            PREVIOUS[number as usize].store(previous, Relaxed);
            (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_SIGINFO | libc::SA_ONSTACK);
            libc::sigaction(number, &action, core::ptr::null_mut());
        }
    }
}
