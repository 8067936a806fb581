//! The poller for macOS. See epoll.rs for what each call promises.

use core::ffi::{CStr, c_int, c_short};
use core::mem::MaybeUninit;
use core::ptr::{from_ref, null, null_mut, without_provenance_mut};

use super::interface::BATCH;
use crate::sched::sys::io::{self, POLLERR, POLLHUP, POLLIN, POLLOUT};
use crate::sched::sys::{Doorbell, Errno, Owned, Result, c, check, plain, timespec};

pub(super) const NAME: &CStr = c"kqueue";

const WATCH: u16 = c::EV_ADD | c::EV_CLEAR;

pub(super) type Event = c::kevent;

pub(super) fn decode(event: &Event) -> (u64, c_short) {
    let bit = |flag, bit| if event.flags & flag != 0 { bit } else { 0 };
    let events = match event.filter {
        // The end of the input says nothing of the output, so it must not be a hang-up.
        c::EVFILT_READ => POLLIN | bit(c::EV_EOF | c::EV_OOBAND, c::POLLRDNORM),
        _ => POLLOUT | bit(c::EV_EOF, POLLHUP),
    };
    (event.udata.addr() as u64, events | bit(c::EV_ERROR, POLLERR))
}

fn change(queue: c_int, fd: c_int, filter: i16, flags: u16, fflags: u32, token: u64) -> Result<()> {
    let udata = without_provenance_mut(token as usize);
    let change = c::kevent { ident: fd as usize, filter, flags, fflags, data: 0, udata };
    // SAFETY: there is one change, and no room for events.
    check(unsafe { c::kevent(queue, &change, 1, null_mut(), 0, null()) }).map(drop)
}

pub(super) struct Poller(Owned);

impl Poller {
    pub(super) fn new() -> Result<Self> {
        let poller = Self(Owned(plain::kqueue()?));
        io::set_close_on_exec(poller.0.0)?;
        change(poller.0.0, 0, c::EVFILT_USER, WATCH, 0, u64::MAX)?;
        Ok(poller)
    }

    pub(super) fn arm(&self, fd: c_int, events: c_short, token: u64, _is_new: bool) -> Result<()> {
        [(POLLIN, c::EVFILT_READ), (POLLOUT, c::EVFILT_WRITE)]
            .into_iter()
            .filter(|(event, _)| events & event != 0)
            .try_for_each(|(_, filter)| change(self.0.0, fd, filter, WATCH, 0, token))
    }

    pub(super) fn wait(&self, timeout: Option<u64>, visit: impl FnOnce(&[Event])) -> Result<()> {
        // kevent refuses very long timeouts.
        let timeout = timeout.map(|time| timespec(time.min(1 << 50)));
        let timeout = timeout.as_ref().map_or(null(), from_ref);
        let mut events = [MaybeUninit::<c::kevent>::uninit(); BATCH];
        let buffer = events.as_mut_ptr().cast();
        // SAFETY: there is room for that many.
        let count = unsafe { c::kevent(self.0.0, null(), 0, buffer, BATCH as c_int, timeout) };
        let count = check(count).or_else(|e| if e == Errno::INTR { Ok(0) } else { Err(e) })?;
        // SAFETY: the kernel wrote that many.
        visit(unsafe { core::slice::from_raw_parts(buffer, count as usize) });
        Ok(())
    }

    pub(super) fn doorbell(&self) -> Doorbell {
        let ring = |queue| _ = change(queue, 0, c::EVFILT_USER, 0, c::NOTE_TRIGGER, u64::MAX);
        Doorbell { fd: self.0.0, ring }
    }
}
