//! What every driver promises.

use core::ffi::{CStr, c_int, c_short};

use super::descriptor::Descriptor;
use super::request::{Operation, Request};
use crate::ptr::Ptr;
use crate::sched::sys::io::{POLLNVAL, pollfd};
use crate::sched::sys::{Errno, Result};

/// The result of a request, or `None` if it has none yet.
pub(crate) type Attempt = Option<Result<usize>>;

/// The most that one wait collects. Few enough that a socket is still in the cache when its fiber
/// answers, and enough that the wait itself costs little.
pub(crate) const BATCH: usize = 64;

/// A driver never calls the program, so a reference to one is safe to hold during any of these.
/// All but `wake` belong to the scheduler's thread.
///
/// The reactor submits one read and one write of a socket or pipe at a time, so a driver need not
/// keep requests in order.
pub(crate) trait Driver {
    /// For `xco_sched_backend`.
    fn name(&self) -> &'static CStr;

    /// Nanoseconds on a clock that never goes back.
    fn now(&self) -> u64;

    /// Does the request, if that takes no waiting. The driver keeps nothing.
    fn attempt(&self, request: Ptr<Request>) -> Attempt;

    /// Fills in each `revents`, as `poll` does with no time to wait.
    fn poll(&self, entries: &mut [pollfd]) -> Result<()> {
        for entry in entries {
            let poll = Operation::Poll { events: entry.events };
            // SAFETY: a poll points to nothing, and an attempt does not keep the request.
            let attempt = || unsafe {
                let mut request = Request::new(poll, Descriptor::known(entry.fd));
                self.attempt(Ptr::from_raw(&raw mut request))
            };
            entry.revents = match (entry.fd >= 0).then(attempt).flatten() {
                None => 0,
                Some(Err(Errno::BADF)) => POLLNVAL,
                Some(ready) => ready? as c_short,
            };
        }
        Ok(())
    }

    /// Starts the request. If this gives no result, then either `wait` will or `cancel` will take
    /// the request back. A `Poll` has just been attempted.
    fn submit(&self, request: Ptr<Request>) -> Attempt;

    /// Asks for an early end of a submitted request, whose `cancel_reason` is set. True if the
    /// request has had no effect and is the caller's again. Otherwise the kernel or a pool thread
    /// may be using its buffer, and `wait` will report how it ended. It is called once at most.
    /// For a `Poll` it must be true.
    fn cancel(&self, request: Ptr<Request>) -> bool;

    /// Passes a batch of finished requests to `complete`, waiting at most `timeout` for the first.
    /// It may return early with none. True if there may be more to collect at once.
    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool>;

    /// Makes the current or the next `wait` return. Any thread or signal handler may call it.
    fn wake(&self);

    /// For a program that sleeps in a loop of its own: a descriptor that, after a `flush`, is
    /// readable whenever `wait` would return at once.
    fn fd(&self) -> Result<c_int> {
        Err(Errno::NOSYS)
    }

    /// Whether there are requests that the kernel hears of only at the next `wait` or `flush`.
    fn has_unsubmitted(&self) -> bool {
        false
    }

    fn flush(&self) {}

    /// How many requests wait for a thread.
    fn queued_jobs(&self) -> usize {
        0
    }

    /// Whether a thread is working on a request, which will therefore complete by itself.
    fn has_jobs(&self) -> bool {
        false
    }

    /// Sets the most threads that may work on each kind of job.
    fn set_pool_size(&self, _threads: usize) -> Result<()> {
        Ok(())
    }

    /// Ends the driver's threads. No request is outstanding.
    fn stop(&self) {}
}
