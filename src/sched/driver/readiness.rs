//! The driver for epoll and kqueue. It waits for a descriptor to be ready, and then makes the
//! system call.
//!
//! Registration with the poller is edge-triggered and is never removed. Our own descriptors are
//! registered once for each direction. A foreign one is registered again for each wait, since the
//! program may have closed it and reused its number.

use core::cell::Ref;
use core::ffi::{CStr, c_int, c_short};

use super::attempt::{attempt_once, poll_now};
use super::blocking::Blocking;
use super::interface::{Attempt, BATCH, Driver};
use super::poller::{self, Poller};
use super::request::Request;
use super::table::Table;
use super::watch::Registration;
use crate::ptr::Ptr;
#[cfg(kqueue)]
use crate::sched::sys::Errno;
use crate::sched::sys::io::{POLLIN, POLLOUT, pollfd};
use crate::sched::sys::{Result, monotonic};
use crate::sched::util::List;

pub(crate) struct Readiness {
    pub(super) poller: Poller,
    watches: Table<Registration>,
    blocking: Blocking,
}

/// What a poller says about one descriptor.
pub(super) enum Report {
    /// `token` is the one that was given to `arm`, and `events` are as `poll` would report them.
    Ready { token: u64, events: c_short },
    /// The poller cannot tell. It says so once for each `arm`.
    #[cfg(kqueue)]
    LookAgain { fd: c_int },
}

impl Report {
    #[inline]
    fn fd(&self) -> c_int {
        match *self {
            Self::Ready { token, .. } => token as c_int,
            #[cfg(kqueue)]
            Self::LookAgain { fd } => fd,
        }
    }
}

impl Readiness {
    pub(super) fn new() -> Result<Self> {
        let poller = Poller::new()?;
        let blocking = Blocking::new(poller.doorbell());
        Ok(Self { poller, watches: Table::default(), blocking })
    }

    /// Has the poller report `events`, beside those that other requests wait for.
    #[cold]
    fn register(&self, watch: &Registration, request: &Request, events: c_short) -> Result<()> {
        let is_ours = request.descriptor.is_ours();
        let mut interest = events | if is_ours { watch.interest.get() } else { 0 };
        for (list, events) in watch.waiting.iter().zip([POLLIN, POLLOUT, watch.other_events.get()])
        {
            interest |= if list.is_empty() { 0 } else { events };
        }
        if !matches!(events, POLLIN | POLLOUT) {
            let others = if watch.waiting[2].is_empty() { 0 } else { watch.other_events.get() };
            watch.other_events.set(others | events);
        }
        let serial = watch.serial.get().wrapping_add(1);
        let token = u64::from(serial) << 32 | request.fd() as u64;
        self.poller.arm(request.fd(), interest, token, is_ours && watch.interest.get() == 0)?;
        watch.serial.set(serial);
        watch.interest.set(interest);
        Ok(())
    }

    /// Makes the request wait for its descriptor, which was not ready for it.
    #[cfg(target_os = "linux")]
    pub(super) fn park(&self, request: Ptr<Request>) -> Attempt {
        match self.watch_for(&request) {
            Ok(watch) => watch.end_if_shut_down(&request).or_else(|| self.enlist(&watch, request)),
            Err(error) => Some(Err(error)),
        }
    }

    /// Whether it is a read of a socket that is known to be empty.
    #[cfg(target_os = "linux")]
    #[inline]
    pub(super) fn is_drained(&self, request: &Request) -> bool {
        self.watches.get(request.fd()).is_some_and(|watch| watch.is_drained(request))
    }

    /// Learns from a read that io_uring has made.
    #[cfg(target_os = "linux")]
    #[inline]
    pub(super) fn record(&self, request: &Request, is_drained: bool) {
        self.watches.get(request.fd()).inspect(|watch| watch.record(request, is_drained));
    }

    #[inline]
    fn watch_for(&self, request: &Request) -> Result<Ref<'_, Registration>> {
        self.watches.get_or_add(request.fd()).inspect(|watch| watch.follow(request.descriptor))
    }

    #[inline]
    fn enlist(&self, watch: &Registration, request: Ptr<Request>) -> Attempt {
        let events = request.events()?;
        let is_registered = request.descriptor.is_ours() && watch.interest.get() & events != 0;
        // After a poll, the program makes calls of its own, which may leave the descriptor ready.
        if (request.is_poll() || !is_registered)
            && let Err(error) = self.register(watch, &request, events)
        {
            return Some(Err(error));
        }
        watch.list_for(events).push(request);
        None
    }

    /// Tries every request on a descriptor that the poller cannot vouch for.
    #[cfg(kqueue)]
    #[cold]
    fn look_again(
        &self,
        watch: &Registration,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) {
        watch.interest.set(0);
        watch.has_hung_up.set(true);
        for request in watch.waiting.iter().flat_map(List::iter) {
            let events = request.events().unwrap_or(0);
            let register_again = || self.register(watch, &request, events).err().map(Err);
            let stale = request.descriptor.is_stale().then_some(Err(Errno::BADF));
            if let Some(result) = stale.or_else(|| watch.attempt(&request)).or_else(register_again)
            {
                watch.list_for(events).remove(request);
                complete(request, result);
            }
        }
    }

    /// The first request that the event at `index` may concern.
    #[inline]
    fn request_at(&self, events: &[poller::Event], index: usize) -> Option<Ptr<Request>> {
        let report = poller::decode(events.get(index)?);
        self.watches.get(report.fd())?.waiting.iter().find_map(List::first)
    }

    /// `Driver::wait`, which first offers each request that is worth trying to `take_over`. If that
    /// returns true, the request has left this driver.
    #[inline]
    pub(super) fn wait_with(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
        take_over: impl Fn(Ptr<Request>) -> bool,
    ) -> Result<bool> {
        let mut is_full = false;
        let timeout =
            if timeout != Some(0) && self.blocking.await_quick_job() { Some(0) } else { timeout };
        self.poller.wait(timeout, |events| {
            is_full = events.len() == BATCH;
            for (index, event) in events.iter().enumerate() {
                // With thousands of connections, each request and its fiber are far from the cache.
                // Fetching them a few events ahead hides that behind the system calls.
                self.request_at(events, index + 2).inspect(|request| request.prefetch());
                self.request_at(events, index + 1).inspect(|request| request.prefetch_owner());

                let report = poller::decode(event);
                let Some(watch) = self.watches.get(report.fd()) else { continue };
                match report {
                    Report::Ready { token, events } => {
                        if watch.serial.get() == (token >> 32) as u32 {
                            watch.react(events, complete, &take_over);
                        }
                    }
                    #[cfg(kqueue)]
                    Report::LookAgain { .. } => self.look_again(&watch, complete),
                }
            }
        })?;
        self.blocking.collect(complete);
        Ok(is_full)
    }
}

impl Driver for Readiness {
    fn name(&self) -> &'static CStr {
        poller::NAME
    }

    #[inline]
    fn now(&self) -> u64 {
        monotonic()
    }

    fn attempt(&self, request: Ptr<Request>) -> Attempt {
        match request.events() {
            Some(_) => attempt_once(&request),
            None => self.blocking.attempt(&request),
        }
    }

    fn poll(&self, entries: &mut [pollfd]) -> Result<()> {
        poll_now(entries)
    }

    #[inline(always)]
    fn submit(&self, request: Ptr<Request>) -> Attempt {
        if request.events().is_none() {
            return self.blocking.submit(request);
        }
        let watch = match self.watch_for(&request) {
            Ok(watch) => watch,
            Err(error) => return Some(Err(error)),
        };
        let is_futile = request.is_poll() || watch.is_drained(&request);
        if !is_futile && let Some(result) = watch.attempt(&request) {
            return Some(result);
        }
        self.enlist(&watch, request)
    }

    fn cancel(&self, request: Ptr<Request>) -> bool {
        match request.events().zip(self.watches.get(request.fd())) {
            Some((events, watch)) => watch.list_for(events).remove(request),
            None => return self.blocking.cancel(request),
        }
        true
    }

    #[inline]
    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool> {
        self.wait_with(timeout, complete, |_| false)
    }

    fn wake(&self) {
        self.poller.doorbell().ring();
    }

    fn fd(&self) -> Result<c_int> {
        Ok(self.poller.fd())
    }

    fn queued_jobs(&self) -> usize {
        self.blocking.queued_jobs()
    }

    fn has_jobs(&self) -> bool {
        self.blocking.has_jobs()
    }

    fn set_pool_size(&self, threads: usize) -> Result<()> {
        self.blocking.set_pool_size(threads)
    }

    fn stop(&self) {
        self.blocking.stop();
    }
}
