//! The poller for macOS. See epoll.rs for what each call promises.
//!
//! A kqueue cannot report everything. It refuses devices such as `/dev/tty`, and it says nothing
//! when the other end of a FIFO is closed. While a request waits on one of those, a timer in the
//! queue has the driver look for itself every 10 ms.

use core::cell::RefCell;
use core::ffi::{CStr, c_int, c_short};
use core::mem::{MaybeUninit, take};
use core::ptr::{from_ref, null, null_mut, without_provenance_mut};

use super::interface::BATCH;
use super::readiness::Report;
use crate::sched::sys::fork::{self, ProcessWide};
use crate::sched::sys::io::{self, POLLERR, POLLHUP, POLLIN, POLLOUT};
use crate::sched::sys::{Doorbell, Errno, Owned, Result, c, check, native, plain, timespec};

pub(super) const NAME: &CStr = c"kqueue";

const WATCH: u16 = c::EV_ADD | c::EV_CLEAR;
const LOOK_AGAIN_MILLISECONDS: isize = 10;
/// No descriptor has the number in this token.
const DOORBELL: u64 = u64::MAX;

pub(super) type Event = c::kevent;

pub(super) fn decode(event: &Event) -> Report {
    let bit = |flag, bit| if event.flags & flag != 0 { bit } else { 0 };
    let events = match event.filter {
        c::EVFILT_TIMER => return Report::LookAgain { fd: event.ident as c_int },
        // The end of the input says nothing of the output, so it must not be a hang-up.
        c::EVFILT_READ => POLLIN | bit(c::EV_EOF, c::POLLRDNORM),
        _ => POLLOUT | bit(c::EV_EOF, POLLHUP),
    };
    Report::Ready { token: event.udata.addr() as u64, events: events | bit(c::EV_ERROR, POLLERR) }
}

fn event(ident: c_int, filter: i16, flags: u16, token: u64) -> Event {
    let udata = without_provenance_mut(token as usize);
    Event { ident: ident as usize, filter, flags, fflags: 0, data: 0, udata }
}

fn change(queue: c_int, event: Event) -> Result<()> {
    // SAFETY: there is one change, and no room for events.
    check(unsafe { c::kevent(queue, &event, 1, null_mut(), 0, null()) }).map(drop)
}

fn look_again(queue: c_int, fd: c_int, milliseconds: isize) -> Result<()> {
    let timer = event(fd, c::EVFILT_TIMER, c::EV_ADD | c::EV_ONESHOT, 0);
    change(queue, Event { data: milliseconds, ..timer })
}

/// A forked child does not inherit a kqueue, and may have some other file under its number.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Queue {
    fd: c_int,
    process: usize,
}

impl Queue {
    fn exists(self) -> bool {
        self.process == fork::generation()
    }
}

static QUEUES: ProcessWide<RefCell<Vec<Queue>>> = ProcessWide::new(RefCell::new(Vec::new()));

/// Has every scheduler look at `fd` again, after a change that the kernel knows nothing of.
pub(super) fn announce(fd: c_int) -> Result<()> {
    QUEUES.with(|queues| {
        let queues = queues.borrow();
        queues.iter().filter(|it| it.exists()).try_for_each(|queue| look_again(queue.fd, fd, 0))
    })
}

pub(super) struct Poller(Queue);

impl Poller {
    pub(super) fn new() -> Result<Self> {
        let queue = Owned::above_standard(plain::kqueue()?)?;
        io::set_close_on_exec(queue.0)?;
        change(queue.0, event(0, c::EVFILT_USER, WATCH, DOORBELL))?;
        QUEUES.with(|queues| {
            let mut queues = queues.borrow_mut();
            queues.try_reserve(1)?;
            let queue = Queue { fd: queue.release(), process: fork::generation() };
            queues.push(queue);
            Ok(Self(queue))
        })
    }

    pub(super) fn arm(&self, fd: c_int, events: c_short, token: u64, _is_new: bool) -> Result<()> {
        let mut needs_timer = events & !(POLLIN | POLLOUT) != 0 || native::is_named_fifo(fd)?;
        for (wanted, filter) in [(POLLIN, c::EVFILT_READ), (POLLOUT, c::EVFILT_WRITE)] {
            if events & wanted != 0 {
                match change(self.0.fd, event(fd, filter, WATCH, token)) {
                    Err(error @ (Errno::BADF | Errno::NOMEM)) => return Err(error),
                    result => needs_timer |= result.is_err(),
                }
            }
        }
        if needs_timer { look_again(self.0.fd, fd, LOOK_AGAIN_MILLISECONDS) } else { Ok(()) }
    }

    pub(super) fn wait(&self, timeout: Option<u64>, visit: impl FnOnce(&[Event])) -> Result<()> {
        // kevent refuses very long timeouts.
        let timeout = timeout.map(|time| timespec(time.min(1 << 50)));
        let timeout = timeout.as_ref().map_or(null(), from_ref);
        let mut events = [MaybeUninit::<Event>::uninit(); BATCH];
        let buffer = events.as_mut_ptr().cast();
        // SAFETY: there is room for that many.
        let count = unsafe { c::kevent(self.0.fd, null(), 0, buffer, BATCH as c_int, timeout) };
        let count = check(count).or_else(|e| if e == Errno::INTR { Ok(0) } else { Err(e) })?;
        // SAFETY: the kernel wrote that many.
        visit(unsafe { core::slice::from_raw_parts(buffer, count as usize) });
        Ok(())
    }

    pub(super) fn fd(&self) -> c_int {
        self.0.fd
    }

    pub(super) fn doorbell(&self) -> Doorbell {
        let ring = |queue| {
            let bell = event(0, c::EVFILT_USER, 0, DOORBELL);
            let _ = change(queue, Event { fflags: c::NOTE_TRIGGER, ..bell });
        };
        Doorbell { fd: self.0.fd, ring }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        QUEUES.with(|queues| {
            let mut queues = queues.borrow_mut();
            queues.retain(|&queue| queue != self.0);
            if queues.is_empty() {
                drop(take(&mut *queues));
            }
        });
        if self.0.exists() {
            let _ = io::close(self.0.fd);
        }
    }
}
