//! A child process that runs one seed.

use core::ffi::c_int;
use core::mem::zeroed;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::{Duration, Instant};

use crate::sched::sys::{Errno, Result, check};
use crate::sim::calls::escapes::ESCAPED;
use crate::sim::calls::report;
use crate::sim::kernel::{Program, STUCK, Settings, Simulation};

/// The most of a child's report and trace that is kept.
const MOST_TEXT: usize = 256 << 20;

/// The memory that a child shares with its parent. All zeros is how it starts.
struct Scoreboard {
    pulse: AtomicU64,
    is_done: AtomicBool,
    result: AtomicI32,
    digest: AtomicU64,
}

pub(super) struct Child {
    pid: libc::pid_t,
    progress: NonNull<Scoreboard>,
    /// Brings its report and its trace. The end of it shows that the child has gone.
    pipe: File,
    text: Vec<u8>,
    /// Its pulse when that last changed, and when that was.
    last_beat: (u64, Instant),
    is_stuck: bool,
    is_reaped: bool,
}

pub(super) struct Outcome {
    pub result: c_int,
    pub digest: u64,
    /// The status from `waitpid`.
    pub status: c_int,
    pub text: Vec<u8>,
}

fn run_in_child(test: Program, settings: Settings, progress: &'static Scoreboard) -> ! {
    // SAFETY: no preconditions.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    for number in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, STUCK] {
        report::report_signal(number, true);
    }
    let settings = Settings { pulse: Some(&progress.pulse), ..settings };
    let (result, digest) =
        Simulation::run(test, settings, report::write).unwrap_or_else(|error| (-error.0, 0));
    progress.result.store(result, Relaxed);
    progress.digest.store(digest, Relaxed);
    progress.is_done.store(true, Relaxed);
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
        mut settings: Settings,
        is_traced: bool,
        prepare: fn(),
    ) -> Result<Self> {
        let mut ends = [0; 2];
        // SAFETY: each result is checked, and each descriptor gets one owner. The child never
        // returns from here, so the shared memory lasts as long as it does.
        unsafe {
            check(libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC))?;
            let [pipe, far_end] = ends.map(|end| File::from_raw_fd(end));
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
            let memory = libc::mmap(null_mut(), size_of::<Scoreboard>(), access, kind, -1, 0);
            let progress = NonNull::new(memory.cast()).filter(|_| memory != libc::MAP_FAILED);
            let mut child = Self {
                pid: 0,
                progress: progress.ok_or(Errno::NOMEM)?,
                pipe,
                text: Vec::new(),
                last_beat: (0, Instant::now()),
                is_stuck: false,
                is_reaped: true,
            };
            libc::fflush(null_mut());
            child.pid = check(libc::fork())?;
            if child.pid == 0 {
                settings.report = Some(far_end.as_raw_fd());
                settings.trace = settings.report.filter(|_| is_traced).or(settings.trace);
                prepare();
                run_in_child(test, settings, child.progress.as_ref());
            }
            child.is_reaped = false;
            Ok(child)
        }
    }

    fn progress(&self) -> &Scoreboard {
        // SAFETY: it is mapped until the child is dropped.
        unsafe { self.progress.as_ref() }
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
    /// and if that does not work either, by force.
    pub fn check_pulse(&mut self, patience: Duration) {
        let pulse = self.progress().pulse.load(Relaxed);
        if pulse == self.last_beat.0 {
            if self.last_beat.1.elapsed() < patience {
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
        let status = self.reap();
        let has_escaped = libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == ESCAPED;
        let result = match self.progress().is_done.load(Relaxed) {
            true => self.progress().result.load(Relaxed),
            false if has_escaped => -libc::EPERM,
            false if self.is_stuck => -libc::ETIMEDOUT,
            false => -libc::ECHILD,
        };
        let digest = self.progress().digest.load(Relaxed);
        Outcome { result, digest, status, text: core::mem::take(&mut self.text) }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.is_reaped {
            // SAFETY: as in `check_pulse`.
            unsafe { libc::kill(self.pid, libc::SIGKILL) };
            self.reap();
        }
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.progress.as_ptr().cast(), size_of::<Scoreboard>()) };
    }
}
