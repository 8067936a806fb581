//! The process and its threads: their ids, limits, names and scheduling, and the process's end.
//!
//! A host has one CPU, and the seed decides who runs on it. So priorities are kept and shown, and
//! those that would promise an order are refused, as they are to a user without privileges.

use core::cell::RefCell;
use core::ffi::c_int;
use std::collections::BTreeMap;

use libc::rlimit;

use crate::sched::sys::{Errno, Result, check};
use crate::sim::kernel::descriptors::EXECUTABLES_LIMIT;
use crate::sim::kernel::{Attributes, DEFAULT_LIMIT, Ending, Process, outside};
use crate::sim::model::clock::SECOND;
use crate::sim::model::fail_if;

const NOFILE: c_int = libc::RLIMIT_NOFILE as c_int;
/// What a host says that it has, in bytes. Nothing is held to it.
const MEMORY: u64 = 16 << 30;

/// That of an executable.
pub const STACK_LIMIT: usize = 8 << 20;

/// Those that the process has set.
#[derive(Default)]
pub struct Limits(RefCell<BTreeMap<c_int, rlimit>>);

/// They are the usual ones, whatever the test's are, so that a seed replays anywhere.
fn limit_of_executable(resource: c_int) -> Result<rlimit> {
    let rlim_cur = match resource as _ {
        libc::RLIMIT_NOFILE => {
            return Ok(rlimit { rlim_cur: EXECUTABLES_LIMIT as _, rlim_max: DEFAULT_LIMIT as _ });
        }
        libc::RLIMIT_STACK => STACK_LIMIT as _,
        libc::RLIMIT_CORE => 0,
        0..=libc::RLIMIT_RTTIME => libc::RLIM_INFINITY,
        _ => return Err(Errno::INVAL),
    };
    Ok(rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY })
}

impl Process {
    pub fn exit(&self, status: c_int) -> ! {
        self.finish(Ending::Exited(self.host.index, status))
    }

    pub fn getrandom(&self, into: &mut [u8]) -> usize {
        self.host.chance.entropy.fill(into);
        into.len()
    }

    /// Fails unless the id is 0 or the process's own.
    pub fn check_own(&self, pid: c_int) -> Result<()> {
        fail_if(pid != 0 && pid != self.pid, libc::ESRCH)
    }

    pub fn getrlimit(&self, resource: c_int) -> Result<rlimit> {
        let mut limit = rlimit { rlim_cur: DEFAULT_LIMIT as _, rlim_max: DEFAULT_LIMIT as _ };
        match self.limits.0.borrow().get(&resource) {
            Some(&own) => Ok(own),
            None if self.host.runs_executable() => limit_of_executable(resource),
            None if resource == NOFILE => Ok(limit),
            // SAFETY: the limit is writable.
            None => outside(|| check(unsafe { libc::getrlimit(resource as _, &mut limit) }))
                .map(|_| limit),
        }
    }

    pub fn setrlimit(&self, resource: c_int, limit: rlimit) -> Result<()> {
        let old = self.getrlimit(resource)?;
        fail_if(limit.rlim_cur > limit.rlim_max, libc::EINVAL)?;
        fail_if(limit.rlim_max > old.rlim_max, libc::EPERM)?;
        if resource == NOFILE {
            self.descriptors.set_limit(limit.rlim_cur as c_int);
        } else if limit.rlim_cur < old.rlim_cur && resource != libc::RLIMIT_CORE as c_int {
            return Err(self.refuse("lowering a limit other than RLIMIT_NOFILE"));
        }
        self.limits.0.borrow_mut().insert(resource, limit);
        Ok(())
    }

    pub fn sysinfo(&self) -> libc::sysinfo {
        // SAFETY: all zeros is valid.
        let mut info: libc::sysinfo = unsafe { core::mem::zeroed() };
        info.uptime = (self.host.monotonic() / SECOND) as _;
        (info.totalram, info.freeram, info.mem_unit, info.procs) = (MEMORY, MEMORY, 1, 1);
        info
    }

    pub fn attributes_of(&self, thread: c_int) -> Result<Attributes> {
        fail_if(thread < 0, libc::EINVAL)?;
        self.with_pthread(thread, |it| it.attributes.get())
    }

    fn change_attributes(&self, thread: c_int, new: Attributes) -> Result<()> {
        self.with_pthread(thread, |it| it.attributes.set(new))
    }

    /// Without a policy, the thread keeps its own.
    pub fn sched_setscheduler(
        &self,
        thread: c_int,
        policy: Option<c_int>,
        priority: c_int,
    ) -> Result<()> {
        let old = self.attributes_of(thread)?;
        let policy = policy.unwrap_or(old.policy);
        match (policy & !libc::SCHED_RESET_ON_FORK, priority) {
            (libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_IDLE, 0) => {
                self.change_attributes(thread, Attributes { policy, ..old })
            }
            (libc::SCHED_FIFO | libc::SCHED_RR, 1..=99) => Err(Errno::PERM),
            _ => Err(Errno::INVAL),
        }
    }

    pub fn setpriority(&self, thread: c_int, niceness: c_int) -> Result<()> {
        let (old, niceness) = (self.attributes_of(thread)?, niceness.clamp(-20, 19));
        fail_if(niceness < old.niceness && !self.is_privileged(), libc::EACCES)?;
        self.change_attributes(thread, Attributes { niceness, ..old })
    }

    /// Returns how many bytes of the set the kernel fills in.
    pub fn sched_getaffinity(&self, thread: c_int, set: &mut [u8]) -> Result<usize> {
        self.attributes_of(thread)?;
        fail_if(set.is_empty() || !set.len().is_multiple_of(size_of::<u64>()), libc::EINVAL)?;
        set.fill(0);
        set[0] = 1;
        Ok(size_of::<u64>())
    }

    pub fn sched_setaffinity(&self, thread: c_int, set: &[u8]) -> Result<()> {
        self.attributes_of(thread)?;
        fail_if(set.first().is_none_or(|first| first & 1 == 0), libc::EINVAL)
    }
}
