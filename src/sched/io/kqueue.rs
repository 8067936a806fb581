//! The poller for macOS. See epoll.rs for what each call promises.

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;
use core::ptr::{from_ref, null, null_mut, without_provenance_mut};

use super::calls::{XCO_READABLE, XCO_WRITABLE};
use super::engine::BATCH;
use super::readiness::Report;
use super::sys::{Owned, fcntl};
use crate::sched::clock::timespec;
use crate::sched::os::{Errno, Result, check};

pub(super) const NAME: &CStr = c"kqueue";

const WATCH: u16 = libc::EV_ADD | libc::EV_CLEAR;

pub(super) type Event = libc::kevent;

pub(super) fn decode(event: &Event) -> Report {
    Report {
        token: event.udata.addr() as u64,
        events: if event.filter == libc::EVFILT_READ { XCO_READABLE } else { XCO_WRITABLE },
        is_irregular: event.flags & (libc::EV_EOF | libc::EV_ERROR | libc::EV_OOBAND) != 0,
    }
}

pub(super) struct Poller(Owned);

impl Poller {
    pub(super) fn new() -> Result<Self> {
        // SAFETY: no preconditions.
        let poller = Self(Owned(check(unsafe { libc::kqueue() })?));
        fcntl(poller.0.0, libc::F_SETFD, libc::FD_CLOEXEC)?;
        poller.change(0, libc::EVFILT_USER, WATCH, 0, u64::MAX)?;
        Ok(poller)
    }

    fn change(&self, fd: c_int, filter: i16, flags: u16, fflags: u32, token: u64) -> Result<()> {
        let udata = without_provenance_mut(token as usize);
        let change = libc::kevent { ident: fd as usize, filter, flags, fflags, data: 0, udata };
        // SAFETY: there is one change, and no room for events.
        check(unsafe { libc::kevent(self.0.0, &change, 1, null_mut(), 0, null()) }).map(drop)
    }

    pub(super) fn arm(&self, fd: c_int, events: c_int, token: u64, _is_new: bool) -> Result<()> {
        [(XCO_READABLE, libc::EVFILT_READ), (XCO_WRITABLE, libc::EVFILT_WRITE)]
            .into_iter()
            .filter(|(event, _)| events & event != 0)
            .try_for_each(|(_, filter)| self.change(fd, filter, WATCH, 0, token))
    }

    pub(super) fn wait(&self, timeout: Option<u64>, visit: impl FnOnce(&[Event])) -> Result<()> {
        // kevent refuses very long timeouts.
        let timeout = timeout.map(|time| timespec(time.min(1 << 50)));
        let timeout = timeout.as_ref().map_or(null(), from_ref);
        let mut events = [MaybeUninit::<libc::kevent>::uninit(); BATCH];
        let buffer = events.as_mut_ptr().cast();
        // SAFETY: there is room for that many.
        let count = unsafe { libc::kevent(self.0.0, null(), 0, buffer, BATCH as c_int, timeout) };
        let count = check(count).or_else(|e| if e == Errno::INTR { Ok(0) } else { Err(e) })?;
        // SAFETY: the kernel wrote that many.
        visit(unsafe { core::slice::from_raw_parts(buffer, count as usize) });
        Ok(())
    }

    pub(super) fn ring_doorbell(&self) {
        let _ = self.change(0, libc::EVFILT_USER, 0, libc::NOTE_TRIGGER, u64::MAX);
    }
}
