//! The back end that waits for a descriptor to be ready, and then makes the system call.
//!
//! Registration is edge-triggered and is never removed. The library's own descriptors are
//! registered once for each direction; any other is armed again for each wait, since its number
//! may have changed hands.

use core::ffi::{CStr, c_int};

use super::attempt::Attempt;
use super::calls::XCO_READABLE;
use super::descriptor::{Class, Descriptor};
use super::engine::{BATCH, Engine};
use super::op::{XCO_IO_READ, XCO_IO_WAIT};
use super::poller::{self, Poller};
use super::request::{Request, State};
use super::table::Entry;
use crate::ptr::Ptr;
use crate::sched::os::Result;

/// What the poller says about one descriptor.
pub(super) struct Report {
    /// As it was given to `arm`.
    pub(super) token: u64,
    pub(super) events: c_int,
    /// Hang-up, error or urgent data.
    pub(super) is_irregular: bool,
}

pub(super) struct Readiness(pub(super) Poller);

/// Whether a short result would show that the socket is empty. That spares a request-and-reply
/// protocol the read that would only fail.
fn can_drain(request: Ptr<Request>) -> bool {
    let op = request.op();
    request.descriptor.class == Class::Tcp && op.kind() == XCO_IO_READ && op.length > 0
}

#[inline]
fn attempt(entry: &Entry, request: Ptr<Request>) -> Attempt {
    let result = request.attempt();
    if can_drain(request) && !entry.is_irregular.get() {
        let is_short =
            matches!(result, Some(Ok(count)) if 0 < count && count < request.op().length);
        entry.is_drained.set(is_short);
    }
    result
}

#[inline]
fn react(engine: &Engine, report: Report) {
    let (fd, serial) = (report.token as c_int, (report.token >> 32) as u32);
    let Some(entry) = engine.table.get(fd).filter(|entry| entry.serial.get() == serial) else {
        return;
    };
    engine.refresh(&entry, Descriptor::known(fd).tag);
    entry.is_irregular.set(entry.is_irregular.get() || report.is_irregular);
    entry.is_drained.set(entry.is_drained.get() && report.events & XCO_READABLE == 0);

    for request in entry.requests.iter() {
        let ready = request.events() & report.events;
        if ready == 0 || request.state.get() != State::Armed {
            continue;
        }
        let result = match request.op().kind() {
            XCO_IO_WAIT => Some(Ok(ready as usize)),
            _ => attempt(&entry, request),
        };
        if let Some(result) = result {
            engine.finish(request, result);
        }
    }
}

impl Readiness {
    pub(super) fn new() -> Result<Self> {
        Poller::new().map(Self)
    }

    pub(super) fn name(&self) -> &'static CStr {
        poller::NAME
    }

    #[inline]
    pub(super) fn begin(&self, entry: &Entry, request: Ptr<Request>) -> Attempt {
        let is_wait = request.op().kind() == XCO_IO_WAIT;
        let is_futile = is_wait || (entry.is_drained.get() && can_drain(request));
        if !is_futile && let Some(result) = attempt(entry, request) {
            return Some(result);
        }
        request.state.set(State::Armed);
        let is_armed = entry.interest.get() & request.events() != 0;
        if is_armed && request.descriptor.is_ours() && !is_wait {
            return None;
        }
        self.arm(entry, request).err().map(Err)
    }

    #[cold]
    fn arm(&self, entry: &Entry, request: Ptr<Request>) -> Result<()> {
        let is_ours = request.descriptor.is_ours();
        let kept = if is_ours { entry.interest.get() } else { 0 };
        let interest = entry.requests.iter().fold(kept, |all, other| all | other.events());
        let interest = interest | request.events();
        let serial = entry.serial.get().wrapping_add(1);
        let token = u64::from(serial) << 32 | request.fd() as u64;
        self.0.arm(request.fd(), interest, token, is_ours && kept == 0)?;
        entry.serial.set(serial);
        entry.interest.set(interest);
        Ok(())
    }

    pub(super) fn recall(&self, _: Ptr<Request>) -> bool {
        true
    }

    pub(super) fn wait(&self, engine: &Engine, timeout: Option<u64>) -> Result<bool> {
        let mut is_full = false;
        self.0.wait(timeout, |events| {
            is_full = events.len() == BATCH;
            // With thousands of connections, each request and its fiber are far from the cache.
            // Fetching them a few events ahead hides that behind the system calls.
            let ahead = |index: usize| {
                let report = poller::decode(events.get(index)?);
                engine.table.get(report.token as c_int)?.requests.first()
            };
            for (index, event) in events.iter().enumerate() {
                ahead(index + 2).inspect(|request| request.prefetch());
                ahead(index + 1).inspect(|request| request.prefetch_waiter());
                react(engine, poller::decode(event));
            }
        })?;
        Ok(is_full)
    }

    pub(super) fn has_unsubmitted(&self) -> bool {
        false
    }

    pub(super) fn flush(&self) {}

    pub(super) fn ring_doorbell(&self) {
        self.0.ring_doorbell();
    }
}
