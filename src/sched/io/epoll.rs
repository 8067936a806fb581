//! The poller for Linux.

use core::ffi::{CStr, c_int};
use core::mem::MaybeUninit;
use core::ptr::null;

use super::attempt::{from_poll, to_poll};
use super::calls::XCO_READABLE;
use super::engine::BATCH;
use super::readiness::Report;
use super::sys::Owned;
use crate::sched::clock::{MILLISECOND, timespec};
use crate::sched::os::{Errno, Result, check};

pub(super) const NAME: &CStr = c"epoll";

const READ_ODDITIES: u32 = (libc::EPOLLRDHUP | libc::EPOLLPRI) as u32;

pub(super) type Event = libc::epoll_event;

#[inline]
pub(super) fn decode(event: &Event) -> Report {
    let Event { events: bits, u64: token } = *event;
    let ended = if bits & libc::EPOLLRDHUP as u32 != 0 { XCO_READABLE } else { 0 };
    let is_irregular = bits & (READ_ODDITIES | (libc::EPOLLHUP | libc::EPOLLERR) as u32) != 0;
    Report { token, events: from_poll(bits as i16) | ended, is_irregular }
}

pub(super) struct Poller {
    epoll: Owned,
    /// An eventfd that is written and never read: each write is a new edge.
    doorbell: Owned,
}

impl Poller {
    pub(super) fn new() -> Result<Self> {
        // SAFETY: no preconditions.
        let epoll = Owned(check(unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) })?);
        // SAFETY: no preconditions.
        let doorbell = check(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) })?;
        let poller = Self { epoll, doorbell: Owned(doorbell) };
        // No descriptor has the number in this token.
        poller.arm(poller.doorbell.0, XCO_READABLE, u64::MAX, true)?;
        Ok(poller)
    }

    /// Asks for a report now if `fd` is ready, and at each change. `is_new` is a guess.
    pub(super) fn arm(&self, fd: c_int, events: c_int, token: u64, is_new: bool) -> Result<()> {
        let oddities = if events & XCO_READABLE != 0 { READ_ODDITIES } else { 0 };
        let events = to_poll(events) as u32 | oddities | libc::EPOLLET as u32;
        let control = |add| {
            let operation = if add { libc::EPOLL_CTL_ADD } else { libc::EPOLL_CTL_MOD };
            let mut event = libc::epoll_event { events, u64: token };
            // SAFETY: the event is readable.
            check(unsafe { libc::epoll_ctl(self.epoll.0, operation, fd, &mut event) }).map(drop)
        };
        match control(is_new) {
            Err(Errno(libc::EEXIST | libc::ENOENT)) => control(!is_new),
            result => result,
        }
    }

    /// It may return early.
    #[inline]
    pub(super) fn wait(&self, timeout: Option<u64>, visit: impl FnOnce(&[Event])) -> Result<()> {
        // epoll counts milliseconds. Whole ones are waited for here, and what is left next time.
        let milliseconds = timeout.map_or(-1, |time| (time / MILLISECOND).min(1 << 30) as c_int);
        if let Some(time @ 1..MILLISECOND) = timeout {
            let mut entry = libc::pollfd { fd: self.epoll.0, events: libc::POLLIN, revents: 0 };
            // SAFETY: there is one entry.
            if unsafe { libc::ppoll(&mut entry, 1, &timespec(time), null()) } == 0 {
                return Ok(());
            }
        }
        let mut events = [MaybeUninit::<Event>::uninit(); BATCH];
        let buffer = events.as_mut_ptr().cast();
        // SAFETY: there is room for that many.
        let count = unsafe { libc::epoll_wait(self.epoll.0, buffer, BATCH as c_int, milliseconds) };
        let count = check(count).or_else(|e| if e == Errno::INTR { Ok(0) } else { Err(e) })?;
        // SAFETY: the kernel wrote that many.
        visit(unsafe { core::slice::from_raw_parts(buffer, count as usize) });
        Ok(())
    }

    pub(super) fn ring_doorbell(&self) {
        // SAFETY: the bytes are readable.
        unsafe { libc::write(self.doorbell.0, 1u64.to_ne_bytes().as_ptr().cast(), 8) };
    }

    /// It is readable while there is something to report.
    pub(super) fn fd(&self) -> c_int {
        self.epoll.0
    }
}
