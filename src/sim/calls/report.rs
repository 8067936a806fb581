//! The account of a run that has failed. Writing it allocates nothing, so that a program that dies
//! by a signal can still give one.

use core::fmt::{self, Display, Write};
use std::rc::Rc;

use super::environment::FaultList;
use super::scoreboard::Scoreboard;
use crate::sim::kernel::{Ending, Host, Settings, Simulation, World, outside, print};
use crate::sim::model::words::{Duration, ErrorName, Text, Time};
use crate::sim::model::{Fault, Note};

/// More would bury the rest.
const MOST_HOSTS: usize = 16;

/// Why a run ended, in words.
struct Reason<'a>(Ending, Option<&'a Host>);

impl Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.1.map_or(Ok(()), |host| write!(out, "{} ", host.machine))?;
        match self.0 {
            Ending::Returned(_, result @ -4095..0) => {
                write!(out, "returned -{}", ErrorName(-result))
            }
            Ending::Returned(_, result) => write!(out, "returned {result}"),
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
        let mut bytes = [0; 32 << 10];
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
            for part in word.split_inclusive(|byte| b"'\n".contains(byte)) {
                match part {
                    [text @ .., b'\''] => write!(out, r"{}'\''", Text(text))?,
                    [text @ .., b'\n'] => writeln!(out, "{}", Text(text))?,
                    text => write!(out, "{}", Text(text))?,
                }
            }
            out.write_str(quote)?;
        }
        out.write_str(if length + 1 == bytes.len() {
            "... (and the rest of the arguments)"
        } else {
            ""
        })
    }
}

/// The line that says how to get a seed's run again.
pub struct Replay<'a>(pub &'a Settings);

impl Display for Replay<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Settings { seed, faults, is_exploring, .. } = self.0;
        if !is_exploring {
            return write!(out, "To replay it, with options.seed = {seed}:{Command}");
        }
        write!(out, "To replay it: XCO_SIM_SEED={seed}")?;
        faults
            .iter()
            .try_for_each(|faults| write!(out, " XCO_SIM_FAULTS={}", FaultList(faults)))?;
        write!(out, "{Command}")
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
    lines.iter().try_for_each(|(time, line)| writeln!(out, "{}  {}", Time(*time), Text(line)))
}

fn write_fault(out: &mut dyn Write, mark: char, fault: &Fault) -> fmt::Result {
    write!(out, "{mark}{:5}  {}", Time(fault.time), fault.text)?;
    fault
        .number
        .filter(|_| mark == ' ' && !fault.is_detail)
        .map_or(Ok(()), |it| write!(out, " (fault {it})"))?;
    writeln!(out)
}

fn write_faults(world: &World, out: &mut dyn Write) -> fmt::Result {
    let (faults, settings) = (&world.faults, &world.settings);
    let (Ok(listed), Ok(scenes)) = (faults.listed.try_borrow(), faults.scenes.try_borrow()) else {
        return Ok(());
    };
    let before = settings.faults_before_shrinking;
    let timing = faults.timing();
    let left = settings.faults.as_ref().map(|it| it.len() - usize::from(timing > 0));
    match left.filter(|_| before > 0) {
        Some(0) => {
            writeln!(out, "It also fails with none of the {before} faults that the seed injects.")?
        }
        Some(left) => {
            writeln!(out, "That is {left} of the {before} faults that the seed injects.")?
        }
        None => {}
    }
    if timing > 0 {
        writeln!(out, "{timing} is no fault: it picks other latencies than the seed's own.")?;
    }
    match (listed.len(), faults.earlier.get()) {
        (0, _) => writeln!(out, "\nNo faults were injected.")?,
        (_, 0) => writeln!(out, "\nFaults:")?,
        (_, skipped) => writeln!(out, "\nFaults, after {skipped} earlier ones:")?,
    }
    let is_in_a_scene = |it: &&Fault| it.is_detail && it.number.is_some() && !scenes.is_empty();
    listed.iter().filter(|it| !is_in_a_scene(it)).try_for_each(|it| write_fault(out, ' ', it))?;
    if let count @ 1.. = faults.unlisted.get() {
        writeln!(out, "{count} more lost packets, disk errors and rare branches are not listed.")?;
    }
    let write_event = |out: &mut dyn Write, (index, note): &(u32, Note)| {
        let Some(host) = world.machine(*index) else { return Ok(()) };
        writeln!(out, "{}  {host}: {}", Time(note.time), world.words(note))
    };
    scenes.iter().try_for_each(|scene| {
        writeln!(out, "\nAround fault {}:", scene.number)?;
        scene.before.iter().try_for_each(|it| write_event(out, it))?;
        scene.lines.iter().try_for_each(|it| write_fault(out, '>', it))?;
        scene.after.iter().try_for_each(|it| write_event(out, it))
    })
}

fn write_account(
    simulation: &Simulation,
    out: &mut dyn Write,
    culprit: Option<&Host>,
    reason: &dyn Display,
) -> fmt::Result {
    let (world, settings) = (&simulation.world, &simulation.world.settings);
    writeln!(
        out,
        "xco-sim: seed {} failed after {}: {reason}",
        settings.seed,
        Duration(world.now())
    )?;
    writeln!(out, "{}", Replay(settings))?;
    write_faults(world, out)?;
    let hidden = for_each_host(simulation, culprit, |host| {
        let state = match host.process() {
            _ if !host.has_power() => ", which has no power",
            None => ", which is stopped",
            Some(_) => "",
        };
        host.recent.for_last(1, |_| _ = writeln!(out, "\nLast events on {}{state}:", host.machine));
        host.recent
            .for_last(usize::MAX, |it| _ = writeln!(out, "{}  {}", Time(it.time), world.words(it)));
        let _ = write_output(host, out);
    });
    if hidden > 0 {
        writeln!(out, "\n{hidden} more hosts are not shown. XCO_SIM_TRACE=1 shows every event.")?;
    }
    let backtrace = culprit.and_then(|host| Some((host, host.backtrace.try_borrow().ok()?)));
    let backtrace = backtrace.filter(|(_, calls)| !calls.is_empty());
    backtrace
        .map_or(Ok(()), |(host, calls)| write!(out, "\nBacktrace on {}:\n{calls}", host.machine))
}

/// Tells the explorer how the run has failed. Hosts are not told apart, except for the test.
fn post_symptom(board: &Scoreboard, ending: Ending, culprit: Option<&Host>) {
    let calls = culprit.map(|host| host.backtrace.borrow().clone()).unwrap_or_default();
    // The places in an executable's backtrace are offsets within files.
    let places =
        String::from_iter(calls.lines().filter_map(|line| Some(line.rsplit_once(" (")?.1)));
    let is_the_test = culprit.is_some_and(Host::is_the_test);
    let innermost =
        calls.lines().find(|line| !line.contains("/libc.so") && !line.contains("/libstdc++"));
    let innermost = innermost.map_or("", |line| line.strip_prefix("   ").unwrap_or(line));
    board.fail(
        format_args!("{is_the_test} {} {places}", Reason(ending, None)),
        format_args!("{}{innermost}", Reason(ending, culprit)),
    );
}

/// A replay that passes for want of its faults must not look like a fix.
fn mention_absent_faults(world: &World) {
    if let (Some(fd), absent @ [_, ..]) = (world.settings.report, &world.faults.absent()[..]) {
        print(fd, |out| {
            writeln!(
                out,
                "xco-sim: seed {} passed, but never came to these faults: {}",
                world.settings.seed,
                FaultList(absent)
            )
        });
    }
}

/// Reports the end of a run, if that is a failure.
pub fn write(simulation: &Simulation, ending: Ending) {
    if ending.result() >= 0 {
        return mention_absent_faults(&simulation.world);
    } else if simulation.world.has_escaped() {
        return;
    }
    let culprit = match ending {
        Ending::Returned(index, _) | Ending::Exited(index, _) | Ending::Signalled(index, _) => {
            Some(simulation.hosts.borrow()[index as usize].clone())
        }
        Ending::Escaped | Ending::OutOfTime | Ending::Deadlock => None,
    };
    let reason = Reason(ending, culprit.as_deref());
    Scoreboard::own().inspect(|board| post_symptom(board, ending, culprit.as_deref()));
    let Some(fd) = simulation.world.settings.report else { return };
    print(fd, |out| write_account(simulation, out, culprit.as_deref(), &reason));
    if culprit.is_none() {
        for_each_host(simulation, None, |host| write_threads(host, fd));
    }
}

/// A variable that was left set must not pass for a search of all `count` seeds.
pub fn write_lone_pass(fd: core::ffi::c_int, seed: u64, count: u64) {
    print(fd, |out| {
        writeln!(out, "xco-sim: XCO_SIM_SEED is set, so seed {seed} ran in place of {count} seeds")
    });
}

fn write_threads(host: &Host, fd: core::ffi::c_int) {
    let Some(process) = host.process() else { return };
    if host.runs_executable() {
        return print(fd, |out| {
            writeln!(out, "\nThreads on {}:", host.machine)
                .and_then(|()| process.write_threads(out))
        });
    }
    print(fd, |out| writeln!(out, "\nFibers on {}:", host.machine));
    process.schedulers.dump(fd);
}

/// Reports what the running host has done to end the real process.
pub fn write_death(simulation: &Simulation, what: fmt::Arguments) {
    let thread = simulation.world.thread();
    let host = thread.as_ref().map(|thread| &*thread.host);
    let name: &dyn Display = host.map_or(&"the simulator", |host| &host.machine);
    let reason = format_args!("{name} {what}");
    Scoreboard::own().inspect(|board| board.fail(what, reason));
    simulation
        .world
        .settings
        .report
        .inspect(|&fd| print(fd, |out| write_account(simulation, out, host, &reason)));
}
