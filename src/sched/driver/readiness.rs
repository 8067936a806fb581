//! The driver for epoll and kqueue. It waits for a descriptor to be ready, and then makes the
//! system call.
//!
//! Registration with the poller is edge-triggered and is never removed. Our own descriptors are
//! registered once for each direction. A foreign one is registered again for each wait, since the
//! program may have closed it and reused its number.

use core::cell::Cell;
use core::ffi::{CStr, c_int, c_short};

use super::attempt::attempt;
use super::blocking::Blocking;
use super::descriptor::Kind;
use super::interface::{Attempt, BATCH, Driver};
use super::poller::{self, Poller};
use super::request::{Operation, Request};
use super::table::Table;
use crate::ptr::Ptr;
use crate::sched::sys::io::{self, POLLERR, POLLHUP, POLLIN, POLLOUT, pollfd};
use crate::sched::sys::{Errno, Result, monotonic};
use crate::sched::util::List;

pub(crate) struct Readiness {
    pub(super) poller: Poller,
    watches: Table<Watch>,
    blocking: Blocking,
}

/// What the driver knows about one descriptor number.
#[derive(Default)]
struct Watch {
    /// The requests that wait for `POLLIN` alone, for `POLLOUT` alone, and for anything else. An
    /// event completes all the polls on its list, and the reactor submits only one other request
    /// for each, so walking a list takes constant time for each request that ends.
    waiting: [List<Request>; 3],
    /// The descriptor's tag when the rest was recorded.
    tag: Cell<u32>,
    /// Counts registrations. An event from an earlier one is about some other file.
    serial: Cell<u32>,
    /// The events that the poller was last asked for.
    interest: Cell<c_short>,
    /// All that the requests on the third list have asked for, since it was last empty.
    other_events: Cell<c_short>,
    /// A read has emptied the socket, and the poller has not reported it since.
    is_drained: Cell<bool>,
    /// The peer has hung up or sent urgent data, so a short read no longer means an empty socket.
    is_irregular: Cell<bool>,
}

/// The length of a read, if a shorter result would show that the socket is empty. That spares a
/// request-and-reply protocol the read that would only fail.
fn draining_length(request: &Request) -> Option<usize> {
    match request.operation() {
        Operation::Read { length: length @ 1.., .. } if request.descriptor.kind == Kind::Tcp => {
            Some(length)
        }
        _ => None,
    }
}

impl Watch {
    fn list_for(&self, events: c_short) -> &List<Request> {
        &self.waiting[match events {
            POLLIN => 0,
            POLLOUT => 1,
            _ => 2,
        }]
    }

    /// Forgets what was known about the number, if it has changed its meaning.
    #[inline]
    fn set_tag(&self, tag: u32) {
        if self.tag.replace(tag) != tag {
            self.interest.set(0);
            self.is_drained.set(false);
            self.is_irregular.set(false);
        }
    }

    #[inline]
    fn attempt(&self, request: &Request) -> Attempt {
        let result = attempt(request);
        if let Some(length) = draining_length(request).filter(|_| !self.is_irregular.get()) {
            self.is_drained.set(matches!(result, Some(Ok(count)) if 0 < count && count < length));
        }
        result
    }

    /// Tries each request that an event concerns. `events` are those of `poll`.
    #[inline]
    fn react(&self, events: c_short, complete: &mut impl FnMut(Ptr<Request>, Result<usize>)) {
        const ALWAYS: c_short = POLLHUP | POLLERR;
        self.is_irregular.set(self.is_irregular.get() || events & !(POLLIN | POLLOUT) != 0);
        self.is_drained.set(self.is_drained.get() && events & !POLLOUT == 0);

        for (list, concern) in self.waiting.iter().zip([POLLIN | ALWAYS, POLLOUT | ALWAYS, !0]) {
            for request in list.iter().take_while(|_| events & concern != 0) {
                let result = match request.operation() {
                    _ if request.descriptor.is_stale() => Some(Err(Errno::BADF)),
                    Operation::Poll { events: wanted } => Some(events & (wanted | ALWAYS))
                        .filter(|&ready| ready != 0)
                        .map(|ready| Ok(ready as u16 as usize)),
                    _ => self.attempt(&request),
                };
                if let Some(result) = result {
                    list.remove(request);
                    complete(request, result);
                }
            }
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
    fn register(&self, watch: &Watch, request: &Request, events: c_short) -> Result<()> {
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

    /// The first request that the event at `index` may concern.
    #[inline]
    fn request_at(&self, events: &[poller::Event], index: usize) -> Option<Ptr<Request>> {
        let (token, _) = poller::decode(events.get(index)?);
        self.watches.get(token as c_int)?.waiting.iter().find_map(List::first)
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
        attempt(&request)
    }

    fn poll(&self, entries: &mut [pollfd]) -> Result<()> {
        io::poll_now(entries)
    }

    #[inline]
    fn submit(&self, request: Ptr<Request>) -> Attempt {
        let Some(events) = request.events() else {
            return attempt(&request).or_else(|| self.blocking.submit(request));
        };
        let watch = match self.watches.get_or_add(request.fd()) {
            Ok(watch) => watch,
            Err(error) => return Some(Err(error)),
        };
        watch.set_tag(request.descriptor.tag);
        let is_poll = request.is_poll();
        let is_futile = is_poll || (watch.is_drained.get() && draining_length(&request).is_some());
        if !is_futile && let Some(result) = watch.attempt(&request) {
            return Some(result);
        }
        let is_registered = request.descriptor.is_ours() && watch.interest.get() & events != 0;
        // After a poll, the program makes calls of its own, which may leave the descriptor ready.
        if (is_poll || !is_registered)
            && let Err(error) = self.register(&watch, &request, events)
        {
            return Some(Err(error));
        }
        watch.list_for(events).push(request);
        None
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
        let mut is_full = false;
        self.poller.wait(timeout, |events| {
            is_full = events.len() == BATCH;
            for (index, event) in events.iter().enumerate() {
                // With thousands of connections, each request and its fiber are far from the cache.
                // Fetching them a few events ahead hides that behind the system calls.
                self.request_at(events, index + 2).inspect(|request| request.prefetch());
                self.request_at(events, index + 1).inspect(|request| request.prefetch_owner());

                let (token, events) = poller::decode(event);
                let watch = self.watches.get(token as c_int);
                if let Some(watch) = watch.filter(|it| it.serial.get() == (token >> 32) as u32) {
                    watch.react(events, complete);
                }
            }
        })?;
        self.blocking.collect(complete);
        Ok(is_full)
    }

    fn wake(&self) {
        self.poller.doorbell().ring();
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
