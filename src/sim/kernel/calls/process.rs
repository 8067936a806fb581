//! The process itself: its limits, its signals and its end. It can send signals only to itself.

use core::ffi::c_int;
use std::rc::{Rc, Weak};

use libc::{O_CLOEXEC, O_NONBLOCK, rlimit};

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{DEFAULT_LIMIT, Ending, FIRST, Process, Wait, outside};
use crate::sim::model::fail_if;
use crate::sim::model::net::Signals;

impl Process {
    pub fn exit(&self, status: c_int) -> ! {
        self.finish(Ending::Exited(self.host.index, status))
    }

    pub fn getrandom(&self, into: &mut [u8]) -> usize {
        self.host.world.random.fill(into);
        into.len()
    }

    /// `getrlimit` of `RLIMIT_NOFILE`.
    pub fn descriptor_limit(&self) -> rlimit {
        rlimit { rlim_cur: self.descriptors.limit.get() as _, rlim_max: DEFAULT_LIMIT as _ }
    }

    pub fn setrlimit(&self, resource: c_int, limit: &rlimit) -> Result<()> {
        if resource != libc::RLIMIT_NOFILE as c_int {
            return Err(self.refuse("setrlimit, but for RLIMIT_NOFILE,"));
        }
        fail_if(limit.rlim_cur > limit.rlim_max, libc::EINVAL)?;
        fail_if(limit.rlim_cur > DEFAULT_LIMIT as _, libc::EPERM)?;
        // It allows as many descriptors as on Linux, although their numbers are higher.
        self.descriptors.limit.set((limit.rlim_cur as c_int + FIRST - 3).min(DEFAULT_LIMIT));
        Ok(())
    }

    /// A descriptor from which the signals in `set` can be read. Bit 0 stands for signal 1.
    pub fn catch_signals(&self, set: u64) -> Result<c_int> {
        fail_if(set & (1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1)) != 0, libc::EINVAL)?;
        let signals = Rc::new(Signals::new(set));
        self.caught_signals.borrow_mut().push(Rc::downgrade(&signals));
        self.install(signals, O_NONBLOCK | O_CLOEXEC)
    }

    /// False if the process does not catch the signal.
    pub fn raise(&self, number: c_int) -> bool {
        let mut caught = self.caught_signals.borrow_mut();
        caught.retain(|signals| signals.strong_count() > 0);
        caught.iter().filter_map(Weak::upgrade).filter(|signals| signals.offer(number)).count() > 0
    }

    /// `kill`, as the program calls it.
    pub fn send_signal(&self, pid: c_int, number: c_int) -> Result<()> {
        match number {
            _ if pid != self.pid => Err(Errno::SRCH),
            0 => Ok(()),
            _ if self.raise(number) => Ok(()),
            _ => Err(self.refuse("kill with a signal that xco_io_catch_signals has not caught")),
        }
    }

    /// No signal ends it, so it always fails.
    pub fn sigtimedwait(&self, timeout: u64) -> Result<()> {
        self.sleep_until(Wait::Call("a wait for a signal"), self.deadline(timeout))?;
        Err(Errno::AGAIN)
    }

    /// Raises `SIGPIPE`, as the kernel would, after a report if that is going to end the program.
    pub fn raise_sigpipe(&self) {
        // SAFETY: all zeros is valid for both structs, and neither call changes anything.
        unsafe {
            let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = core::mem::zeroed();
            libc::sigaction(libc::SIGPIPE, core::ptr::null(), &mut action);
            libc::pthread_sigmask(libc::SIG_BLOCK, core::ptr::null(), &mut blocked);
            if action.sa_sigaction == libc::SIG_DFL
                && libc::sigismember(&blocked, libc::SIGPIPE) == 0
            {
                (self.host.world.settings.before_dying)(libc::SIGPIPE);
            }
            outside(|| libc::raise(libc::SIGPIPE));
        }
    }
}
