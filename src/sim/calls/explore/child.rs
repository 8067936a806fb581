//! A child process that runs one seed.

use core::ffi::c_int;
use core::mem::zeroed;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::Relaxed;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::{Duration, Instant};

use crate::sched::sys::{Errno, Result, check};
use crate::sim::calls::escapes::ESCAPED;
use crate::sim::calls::report;
use crate::sim::calls::scoreboard::{Scoreboard, Shared, Symptom};
use crate::sim::kernel::{Ending, Program, STUCK, Settings, Simulation};

/// The most of a child's text that is kept.
const MOST_TEXT: usize = 256 << 20;

/// Why a child runs, which decides the text that it gives the explorer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Its goals and its report. Only here does the program's output go where the explorer's does.
    Search,
    /// Nothing.
    Attempt,
    /// All that a replay would print.
    Report,
    /// Its complete trace.
    Comparison,
}

pub(super) struct Child {
    pid: libc::pid_t,
    board: Shared,
    /// Brings its text. The end of it shows that the child has gone.
    pipe: File,
    text: Vec<u8>,
    /// Its pulse when that last changed, and when that was.
    last_beat: (u64, Instant),
    is_stuck: bool,
    is_reaped: bool,
}

pub(super) struct Outcome {
    pub result: c_int,
    /// It is 0 if the process has died.
    pub digest: u64,
    /// There is one if the result is negative.
    pub symptom: Option<Symptom>,
    pub is_stuck: bool,
    /// Whether it has called `xco_sim_copy_out`.
    pub wants_copy: bool,
    /// The numbers of its faults, as they have happened.
    pub faults: Vec<u32>,
    pub text: Vec<u8>,
}

impl Outcome {
    pub fn kind(&self) -> Option<u64> {
        self.symptom.as_ref().map(|it| it.kind)
    }
}

/// Sends the program's output to the descriptor, or with `None` nowhere.
fn redirect(to: Option<c_int>) {
    // SAFETY: the path is a C string, and nothing owns the two descriptors. The filter would trap
    // these calls without the last argument.
    unsafe {
        let own = crate::sim::calls::escapes::OWN_CALL as usize;
        let (here, null) = (libc::AT_FDCWD, c"/dev/null".as_ptr());
        let open =
            || libc::syscall(libc::SYS_openat, here, null, libc::O_WRONLY, 0, 0, own) as c_int;
        let to = to.unwrap_or_else(open);
        for fd in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
            libc::syscall(libc::SYS_dup3, to, fd, 0, 0, 0, own);
        }
    }
}

fn run_in_child(test: Program, mut settings: Settings, purpose: Purpose, pipe: c_int) -> ! {
    let board = Scoreboard::own().expect("it is the child");
    let only_for = |wanted| (purpose == wanted).then_some(pipe);
    settings.pulse = Some(&board.pulse);
    board.may_copy.store(purpose == Purpose::Report, Relaxed);
    if purpose == Purpose::Search {
        board.goal_pipe.store(pipe, Relaxed);
        settings.report = settings.report.and(Some(pipe));
    } else {
        redirect(only_for(Purpose::Report));
        (settings.report, settings.trace) =
            (only_for(Purpose::Report), only_for(Purpose::Comparison));
        settings.has_complete_trace = true;
    }
    let at_the_end = |simulation: &Simulation, ending: Ending| {
        // SAFETY: no preconditions. The program's output belongs before the report.
        unsafe { libc::fflush(null_mut()) };
        report::write(simulation, ending);
    };
    let (result, digest) =
        Simulation::run(test, settings, at_the_end).unwrap_or_else(|it| (-it.0, 0));
    board.finish(result, digest);
    // SAFETY: no preconditions. The handlers of `atexit` are the parent's to run.
    unsafe {
        libc::fflush(null_mut());
        libc::_exit(0)
    }
}

impl Child {
    /// The child calls `prepare` first.
    pub fn start(
        test: Program,
        settings: Settings,
        purpose: Purpose,
        prepare: impl FnOnce(),
    ) -> Result<Self> {
        let (mut ends, board) = ([0; 2], Shared::new()?);
        // SAFETY: each result is checked, and each descriptor gets one owner.
        unsafe {
            check(libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC))?;
            let [pipe, far_end] = ends.map(|end| File::from_raw_fd(end));
            libc::fflush(null_mut());
            let pid = check(libc::fork())?;
            if pid == 0 {
                let own = crate::sim::calls::escapes::OWN_CALL as usize;
                libc::syscall(libc::SYS_prctl, libc::PR_SET_PDEATHSIG, libc::SIGKILL, 0, 0, 0, own);
                board.make_own();
                prepare();
                run_in_child(test, settings, purpose, far_end.as_raw_fd());
            }
            let (text, last_beat) = (Vec::new(), (0, Instant::now()));
            Ok(Self { pid, board, pipe, text, last_beat, is_stuck: false, is_reaped: false })
        }
    }

    pub fn poll_entry(&self) -> libc::pollfd {
        libc::pollfd { fd: self.pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 }
    }

    /// Reads what the child has written, of which there is some. True if it has gone.
    pub fn read(&mut self) -> bool {
        let mut buffer = [0; 16 << 10];
        let result = self.pipe.read(&mut buffer);
        if let (Ok(count), ..MOST_TEXT) = (&result, self.text.len()) {
            self.text.extend_from_slice(&buffer[..*count]);
        }
        matches!(result, Ok(0))
    }

    /// Ends the child if it has taken no turn for `patience`: first so that it can say where it is,
    /// and if that does not work either, by force. A report may take long to read symbols.
    pub fn check_pulse(&mut self, patience: Duration) {
        const TIME_TO_REPORT: Duration = Duration::from_secs(10);
        let pulse = self.board.pulse.load(Relaxed);
        if pulse == self.last_beat.0 {
            let waited = self.last_beat.1.elapsed();
            if waited < patience || waited < TIME_TO_REPORT && self.board.symptom().is_some() {
                return;
            }
            let number = if self.is_stuck { libc::SIGKILL } else { STUCK };
            self.is_stuck = true;
            // SAFETY: the child has not been reaped, so the number is still its own.
            unsafe { libc::kill(self.pid, number) };
        }
        self.last_beat = (pulse, Instant::now());
    }

    fn reap(&mut self) -> c_int {
        // SAFETY: the status is writable.
        unsafe {
            let mut status = zeroed();
            while libc::waitpid(self.pid, &mut status, 0) < 0 && Errno::last() == Errno::INTR {}
            self.is_reaped = true;
            status
        }
    }

    pub fn finish(mut self) -> Outcome {
        let (status, is_stuck) = (self.reap(), self.is_stuck);
        let result = self.board.result().unwrap_or(match status {
            _ if libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == ESCAPED => -libc::EPERM,
            _ if is_stuck => -libc::ETIMEDOUT,
            _ => -libc::ECHILD,
        });
        // It could not speak for itself, as when a sanitizer ends it.
        let silent = || {
            let reason = match (self.board.result(), libc::WIFSIGNALED(status)) {
                (Some(result), _) => {
                    format!("it could not start: {}", std::io::Error::from_raw_os_error(-result))
                }
                (_, true) => format!("its process was killed by signal {}", libc::WTERMSIG(status)),
                (_, false) => {
                    format!("its process ended with status {}", libc::WEXITSTATUS(status))
                }
            };
            Symptom { kind: status as u64, reason, calls: Vec::new() }
        };
        let symptom = (result < 0).then(|| self.board.symptom().unwrap_or_else(silent));
        let (digest, faults) = (self.board.digest.load(Relaxed), self.board.faults());
        let wants_copy = self.board.wants_copy.load(Relaxed);
        Outcome {
            result,
            digest,
            symptom,
            is_stuck,
            wants_copy,
            faults,
            text: core::mem::take(&mut self.text),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_reaped {
            // SAFETY: as in `check_pulse`.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
            self.reap();
        }
    }
}
