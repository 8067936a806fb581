//! What a readiness driver knows about one descriptor number, and who waits on it.

use core::cell::Cell;
use core::ffi::c_short;

use super::attempt::{attempt_asking, end_if_shut_down};
use super::descriptor::{Descriptor, Kind};
use super::interface::Attempt;
use super::request::{Operation, Request};
use crate::ptr::Ptr;
use crate::sched::sys::io::{POLLERR, POLLHUP, POLLIN, POLLOUT};
use crate::sched::sys::{Errno, Result, native};
use crate::sched::util::List;

#[derive(Default)]
pub(super) struct Registration {
    /// The requests that wait for `POLLIN` alone, for `POLLOUT` alone, and for anything else. An
    /// event completes all the polls on its list, and the reactor submits only one other request
    /// for each, so walking a list takes constant time for each request that ends.
    pub(super) waiting: [List<Request>; 3],
    /// The descriptor's tag when the rest was recorded.
    tag: Cell<u32>,
    /// Counts registrations. An event from an earlier one is about some other file.
    pub(super) serial: Cell<u32>,
    /// The events that the poller was last asked for.
    pub(super) interest: Cell<c_short>,
    /// All that the requests on the third list have asked for, since it was last empty.
    pub(super) other_events: Cell<c_short>,
    /// A read has emptied the TCP socket, and the poller has not reported it since. That spares a
    /// request-and-reply protocol the read that would only fail.
    is_drained: Cell<bool>,
    /// What `is_bare_tcp` said, when a read first needed to know.
    is_bare_tcp: Cell<Option<bool>>,
    /// There may have been a hang-up, a shutdown or an error, of which no later event will tell.
    pub(super) has_hung_up: Cell<bool>,
}

fn is_tcp_read(request: &Request) -> bool {
    request.descriptor.kind == Kind::Tcp
        && matches!(request.operation(), Operation::Read { length: 1.., .. })
}

impl Registration {
    pub(super) fn list_for(&self, events: c_short) -> &List<Request> {
        &self.waiting[match events {
            POLLIN => 0,
            POLLOUT => 1,
            _ => 2,
        }]
    }

    /// Forgets what was known about the number, if it has changed its meaning.
    #[inline]
    pub(super) fn follow(&self, descriptor: Descriptor) {
        if self.tag.replace(descriptor.tag) != descriptor.tag {
            self.interest.set(0);
            self.is_drained.set(false);
            self.is_bare_tcp.set(None);
            self.has_hung_up.set(descriptor.kind == Kind::ShutDown);
        }
    }

    #[inline]
    pub(super) fn is_drained(&self, request: &Request) -> bool {
        self.is_drained.get() && self.tag.get() == request.descriptor.tag && is_tcp_read(request)
    }

    /// Whether it is a read that can tell if it empties the socket.
    #[inline(always)]
    fn can_tell_drained(&self, request: &Request) -> bool {
        if !is_tcp_read(request) {
            return false;
        }
        let is_bare = self.is_bare_tcp.get().unwrap_or_else(|| native::is_bare_tcp(request.fd()));
        self.is_bare_tcp.set(Some(is_bare));
        is_bare
    }

    /// Notes whether the request, which has just been tried, has emptied the socket.
    #[inline]
    pub(super) fn record(&self, request: &Request, is_drained: bool) {
        if is_tcp_read(request) {
            self.is_drained
                .set(is_drained && !self.has_hung_up.get() && self.can_tell_drained(request));
        }
    }

    #[inline(always)]
    pub(super) fn attempt(&self, request: &Request) -> Attempt {
        let outcome = attempt_asking(request, self.can_tell_drained(request));
        if is_tcp_read(request) && outcome.result.is_some() && outcome.is_drained.is_none() {
            // The kernel no longer answers, as when a layer has been added since it was asked.
            self.is_bare_tcp.set(Some(false));
        }
        self.record(request, outcome.is_drained == Some(true));
        outcome.result.or_else(|| self.end_if_shut_down(request))
    }

    #[inline]
    pub(super) fn end_if_shut_down(&self, request: &Request) -> Attempt {
        if self.has_hung_up.get() { end_if_shut_down(request) } else { None }
    }

    /// Tries each request that an event concerns, unless `take_over` does. `events` are those of
    /// `poll`.
    #[inline]
    pub(super) fn react(
        &self,
        events: c_short,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
        take_over: &impl Fn(Ptr<Request>) -> bool,
    ) {
        const ALWAYS: c_short = POLLHUP | POLLERR;
        self.has_hung_up.set(self.has_hung_up.get() || events & !(POLLIN | POLLOUT) != 0);
        self.is_drained.set(self.is_drained.get() && events & !POLLOUT == 0);

        for (list, concern) in self.waiting.iter().zip([POLLIN | ALWAYS, POLLOUT | ALWAYS, !0]) {
            for request in list.iter().take_while(|_| events & concern != 0) {
                let result = match request.operation() {
                    _ if request.descriptor.is_stale() => Some(Err(Errno::BADF)),
                    Operation::Poll { events: wanted } => Some(events & (wanted | ALWAYS))
                        .filter(|&ready| ready != 0)
                        .map(|ready| Ok(ready as u16 as usize)),
                    _ if take_over(request) => {
                        list.remove(request);
                        continue;
                    }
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
