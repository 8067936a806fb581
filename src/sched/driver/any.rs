//! Choosing a driver. It is an enum, so that no call of it is an indirect one.

use core::ffi::{CStr, c_int};

use super::interface::{Attempt, Driver};
use super::poller;
use super::readiness::Readiness;
use super::request::Request;
#[cfg(test)]
use super::scripted::Scripted;
#[cfg(target_os = "linux")]
use super::uring::Uring;
use crate::ptr::Ptr;
use crate::sched::seam;
use crate::sched::sys::io::pollfd;
use crate::sched::sys::process::{complain, with_setting};
use crate::sched::sys::{Errno, Result};

#[allow(clippy::large_enum_variant)] // there is one per scheduler
pub(crate) enum AnyDriver {
    Readiness(Readiness),
    #[cfg(target_os = "linux")]
    Uring(Uring),
    #[cfg(test)]
    Scripted(Scripted),
    Simulated(seam::Simulated),
}

#[derive(Clone, Copy)]
pub(crate) enum Choice {
    /// What `XCO_IO_BACKEND` names, or else `Readiness`.
    Default,
    Readiness,
    Uring,
}

impl AnyDriver {
    pub(crate) fn new(choice: Choice) -> Result<Self> {
        match choice {
            Choice::Default => Self::from_environment(),
            Choice::Readiness => Readiness::new().map(Self::Readiness),
            #[cfg(target_os = "linux")]
            Choice::Uring => Uring::new().map(Self::Uring),
            #[cfg(not(target_os = "linux"))]
            Choice::Uring => Err(Errno::NOSYS),
        }
    }

    /// If the variable is to blame for a failure, this says so on stderr.
    fn from_environment() -> Result<Self> {
        const VARIABLE: &CStr = c"XCO_IO_BACKEND";
        with_setting(VARIABLE, |name| match name {
            Some(name) if name == c"io_uring" => Self::new(Choice::Uring).inspect_err(|&error| {
                if matches!(error, Errno::NOSYS | Errno::PERM | Errno::INVAL) {
                    complain(VARIABLE, format_args!("asks for io_uring, which is refused here"));
                }
            }),
            Some(name) if name != poller::NAME => {
                let readiness = poller::NAME.to_str().unwrap_or("?");
                let other = if cfg!(target_os = "linux") { " or io_uring" } else { "" };
                complain(VARIABLE, format_args!("must be {readiness}{other}"));
                Err(Errno::INVAL)
            }
            _ => Self::new(Choice::Readiness),
        })
    }

    /// Whether `now` is `CLOCK_MONOTONIC`, so that a shorter wait changes nothing for the program.
    pub(crate) fn keeps_real_time(&self) -> bool {
        #[cfg(target_os = "linux")]
        if matches!(self, Self::Uring(_)) {
            return true;
        }
        matches!(self, Self::Readiness(_))
    }
}

/// Calls the same method of whichever driver there is.
macro_rules! forward {
    ($any:ident.$($call:tt)+) => {
        match $any {
            Self::Readiness(driver) => driver.$($call)+,
            #[cfg(target_os = "linux")]
            Self::Uring(driver) => driver.$($call)+,
            #[cfg(test)]
            Self::Scripted(driver) => driver.$($call)+,
            Self::Simulated(driver) => driver.$($call)+,
        }
    };
}

impl Driver for AnyDriver {
    fn name(&self) -> &'static CStr {
        forward!(self.name())
    }

    #[inline]
    fn now(&self) -> u64 {
        forward!(self.now())
    }

    fn attempt(&self, request: Ptr<Request>) -> Attempt {
        forward!(self.attempt(request))
    }

    fn poll(&self, entries: &mut [pollfd]) -> Result<()> {
        forward!(self.poll(entries))
    }

    #[inline]
    fn submit(&self, request: Ptr<Request>) -> Attempt {
        forward!(self.submit(request))
    }

    fn cancel(&self, request: Ptr<Request>) -> bool {
        forward!(self.cancel(request))
    }

    #[inline]
    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool> {
        forward!(self.wait(timeout, complete))
    }

    fn wake(&self) {
        forward!(self.wake());
    }

    fn has_unsubmitted(&self) -> bool {
        forward!(self.has_unsubmitted())
    }

    fn flush(&self) {
        forward!(self.flush());
    }

    fn fd(&self) -> Result<c_int> {
        forward!(self.fd())
    }

    fn queued_jobs(&self) -> usize {
        forward!(self.queued_jobs())
    }

    fn has_jobs(&self) -> bool {
        forward!(self.has_jobs())
    }

    fn set_pool_size(&self, threads: usize) -> Result<()> {
        forward!(self.set_pool_size(threads))
    }

    fn stop(&self) {
        forward!(self.stop());
    }
}
