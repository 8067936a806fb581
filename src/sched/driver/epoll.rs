//! The poller for Linux.

use core::ffi::{CStr, c_int, c_short};
use core::mem::MaybeUninit;
use core::ptr::null;

use super::interface::BATCH;
use super::readiness::Report;
use crate::sched::sys::io::{self, POLLIN};
use crate::sched::sys::{Doorbell, Errno, MILLISECOND, Owned, Result, c, check, plain, timespec};

pub(super) const NAME: &CStr = c"epoll";

pub(super) type Event = c::epoll_event;

/// On Linux, epoll and `poll` use the same bits.
#[inline]
pub(super) fn decode(event: &Event) -> Report {
    Report::Ready { token: event.u64, events: event.events as c_short }
}

pub(super) struct Poller {
    epoll: Owned,
    /// An eventfd that is written and never read: each write is a new edge.
    doorbell: Owned,
}

impl Poller {
    pub(super) fn new() -> Result<Self> {
        let poller = Self {
            epoll: Owned::above_standard(plain::epoll_create1(c::EPOLL_CLOEXEC)?)?,
            doorbell: Owned::above_standard(plain::eventfd(0, c::EFD_CLOEXEC | c::EFD_NONBLOCK)?)?,
        };
        // No descriptor has the number in this token.
        poller.arm(poller.doorbell.0, POLLIN, u64::MAX, true)?;
        Ok(poller)
    }

    /// Asks for a report now if `fd` is ready, and at each change. `is_new` is a guess.
    pub(super) fn arm(&self, fd: c_int, events: c_short, token: u64, is_new: bool) -> Result<()> {
        let end = if events & POLLIN != 0 { c::EPOLLRDHUP as u32 } else { 0 };
        let events = events as u16 as u32 | end | c::EPOLLET as u32;
        let control = |add| {
            let operation = if add { c::EPOLL_CTL_ADD } else { c::EPOLL_CTL_MOD };
            let mut event = c::epoll_event { events, u64: token };
            // SAFETY: the event is readable.
            check(unsafe { c::epoll_ctl(self.epoll.0, operation, fd, &mut event) }).map(drop)
        };
        match control(is_new) {
            Err(Errno(c::EEXIST | c::ENOENT)) => control(!is_new),
            result => result,
        }
    }

    /// It may return early.
    #[inline]
    pub(super) fn wait(&self, timeout: Option<u64>, visit: impl FnOnce(&[Event])) -> Result<()> {
        // epoll counts milliseconds. Whole ones are waited for here, and what is left next time.
        let milliseconds = timeout.map_or(-1, |time| (time / MILLISECOND).min(1 << 30) as c_int);
        if let Some(time @ 1..MILLISECOND) = timeout {
            let mut entry = c::pollfd { fd: self.epoll.0, events: c::POLLIN, revents: 0 };
            // SAFETY: there is one entry.
            if unsafe { c::ppoll(&mut entry, 1, &timespec(time), null()) } == 0 {
                return Ok(());
            }
        }
        let mut events = [MaybeUninit::<Event>::uninit(); BATCH];
        let buffer = events.as_mut_ptr().cast();
        // SAFETY: there is room for that many.
        let count = unsafe { c::epoll_wait(self.epoll.0, buffer, BATCH as c_int, milliseconds) };
        let count = check(count).or_else(|e| if e == Errno::INTR { Ok(0) } else { Err(e) })?;
        // SAFETY: the kernel wrote that many.
        visit(unsafe { core::slice::from_raw_parts(buffer, count as usize) });
        Ok(())
    }

    /// It is readable while there is something to report.
    pub(super) fn fd(&self) -> c_int {
        self.epoll.0
    }

    pub(super) fn doorbell(&self) -> Doorbell {
        Doorbell { fd: self.doorbell.0, ring: |fd| _ = io::write(fd, &1u64.to_ne_bytes()) }
    }
}
