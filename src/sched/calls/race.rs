//! Connecting to whichever of several addresses answers first, as RFC 8305 describes.

use core::cell::Cell;
use core::ffi::c_int;
use core::fmt;
use core::mem::MaybeUninit;

use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::driver::{Operation, SocketOptions, System, system};
use crate::sched::fiber::{External, Fiber};
use crate::sched::reactor::IoWaiter;
use crate::sched::scheduler::close;
use crate::sched::sys::{Errno, IoAddress, MILLISECOND, Result};
use crate::sched::timer::XCO_FOREVER;

pub(super) const MOST_ADDRESSES: usize = 8;

/// How long an attempt runs before the next one starts beside it.
const HEAD_START: u64 = 250 * MILLISECOND;

/// It lies on the stack of the connecting fiber.
struct Race {
    /// One for each address that has been tried. Only a connecting or connected one has a socket.
    sockets: [Cell<Option<c_int>>; MOST_ADDRESSES],
    results: [Cell<Option<Result<usize>>>; MOST_ADDRESSES],
    /// How many requests the reactor has.
    in_progress: Cell<usize>,
    /// Set when an attempt has ended, or the fiber is wanted for some other reason.
    news: Latch,
    /// From now on, only the end of a request is news.
    is_over: Cell<bool>,
}

struct Attempt {
    waiter: IoWaiter,
    race: Ptr<Race>,
    index: usize,
}

fn on_done(attempt: Ptr<Attempt>, _: usize) {
    let race = attempt.race;
    race.results[attempt.index].set(Some(attempt.waiter.result()));
    race.in_progress.set(race.in_progress.get() - 1);
    race.done().set(0);
}

impl External for Ptr<Race> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, news)
    }

    /// The attempts go on, since this may only be the end of a head start. `run` ends them before
    /// it returns, and a scheduler that is being freed waits for all its requests.
    fn cancel(&self) {
        if !self.is_over.get() {
            self.done().set(0);
        }
    }

    fn release_result(&self) {
        self.close_all_but(None);
    }
}

impl fmt::Display for Ptr<Race> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("connecting")?;
        self.sockets.iter().filter_map(Cell::get).try_for_each(|fd| write!(out, " fd {fd}"))
    }
}

impl Ptr<Race> {
    /// # Safety
    /// `room` and `to` stay in place until no request is in progress.
    unsafe fn start(
        self,
        fiber: Ptr<Fiber>,
        index: usize,
        room: Ptr<Attempt>,
        to: &IoAddress,
        may_wait: bool,
    ) -> Result<()> {
        let fd = system().socket(to, SocketOptions::default())?;
        self.sockets[index].set(Some(fd));
        let operation = Operation::Connect { to };
        let descriptor = system().describe(fd, &operation)?;
        // SAFETY: the caller's contract.
        let result = unsafe {
            let waiter = IoWaiter::new(operation, descriptor, callback!(Attempt, waiter, on_done));
            room.write(Attempt { waiter, race: self, index });
            fiber.executor.reactor.start(field!(room, waiter), may_wait)
        };
        self.results[index].set(result);
        self.in_progress.set(self.in_progress.get() + usize::from(result.is_none()));
        Ok(())
    }

    fn await_news(self, fiber: Ptr<Fiber>, deadline: u64) {
        // SAFETY: nobody waits on the latch between two calls.
        unsafe { field!(self, news).write(Latch::new()) };
        let _ = fiber.wait_for(&self, deadline);
    }

    /// Closing a socket ends its request.
    fn close_all_but(self, winner: Option<usize>) {
        for index in (0..MOST_ADDRESSES).filter(|&index| Some(index) != winner) {
            self.sockets[index].take().map(close);
        }
    }

    /// Returns the index of the first address to be connected.
    ///
    /// # Safety
    /// There is room for an attempt for each address. Both stay as `start` requires.
    unsafe fn run(
        self,
        addresses: &[IoAddress],
        room: *mut Attempt,
        deadline: u64,
    ) -> Result<usize> {
        let (mut started, mut next_start) = (0, 0);
        loop {
            let result = |index: usize| self.results[index].get();
            if let Some(winner) = (0..started).find(|&index| matches!(result(index), Some(Ok(_)))) {
                return Ok(winner);
            }
            let fiber = Fiber::calling()?;
            for index in (0..started).filter(|&index| result(index).is_some()) {
                self.sockets[index].take().map(close);
            }
            let is_late = fiber.executor.is_past(deadline);
            let latest_has_failed = started == 0 || result(started - 1).is_some();
            if started == addresses.len() && self.in_progress.get() == 0 {
                return result(0).unwrap_or(Err(Errno::INVAL));
            } else if is_late && started > 0 {
                return Err(Errno::TIMEDOUT);
            } else if started == addresses.len() {
                self.await_news(fiber, deadline);
            } else if latest_has_failed || fiber.executor.is_past(next_start) {
                // SAFETY: the caller's contract.
                let outcome = unsafe {
                    let room = Ptr::from_raw(room.add(started));
                    self.start(fiber, started, room, &addresses[started], !is_late)
                };
                if let Err(error) = outcome {
                    self.results[started].set(Some(Err(error)));
                }
                started += 1;
                next_start = fiber.executor.now().saturating_add(HEAD_START);
            } else {
                self.await_news(fiber, deadline.min(next_start));
            }
        }
    }
}

/// Returns a TCP socket that is connected to one of the addresses. If all fail, the error is that
/// of the first. Not inlined, so that only a race needs this much stack.
#[inline(never)]
pub(super) fn connect_to_any(addresses: &[IoAddress], deadline: u64) -> Result<c_int> {
    let fiber = Fiber::calling_fairly(deadline)?;
    let mut attempts = [const { MaybeUninit::<Attempt>::uninit() }; MOST_ADDRESSES];
    let mut storage = Race {
        sockets: Default::default(),
        results: Default::default(),
        in_progress: Cell::new(0),
        news: Latch::new(),
        is_over: Cell::new(false),
    };
    let addresses = &addresses[..addresses.len().min(MOST_ADDRESSES)];
    // SAFETY: this frame stays until no request is in progress.
    let (race, winner) = unsafe {
        let race = Ptr::from_raw(&raw mut storage);
        (race, race.run(addresses, attempts.as_mut_ptr().cast(), deadline))
    };
    race.is_over.set(true);
    race.close_all_but(winner.ok());
    while race.in_progress.get() > 0 {
        race.await_news(fiber, XCO_FOREVER);
    }
    race.sockets[winner?].take().ok_or(Errno::BADF)
}
