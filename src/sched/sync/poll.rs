//! `poll` for a fiber. The driver says what is ready now. If nothing is, the fiber waits until any
//! of the descriptors is reported and then asks again, so the result is always the system's own.

use core::cell::{Cell, RefCell};
use core::fmt;
use core::mem::MaybeUninit;

use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::driver::{Descriptor, Driver, Operation};
use crate::sched::fiber::{External, Fiber};
use crate::sched::reactor::{IoWaiter, Reactor};
use crate::sched::sys::io::{POLLNVAL, pollfd};
use crate::sched::sys::{Errno, Result};

/// A wait for up to this many descriptors allocates nothing.
const WATCHES_ON_STACK: usize = 4;
/// The dump names this many descriptors.
const MOST_SHOWN: usize = 8;

/// The request for one entry of the caller's array.
struct EntryRequest {
    waiter: IoWaiter,
    done: Ptr<Latch>,
    index: usize,
}

/// One wait for any of the descriptors.
struct Polling {
    done: Latch,
    reactor: Ptr<Reactor>,
    /// The first `count` have been started. They lie on the fiber's stack or in `heap`.
    watches: *mut EntryRequest,
    count: Cell<usize>,
    heap: RefCell<Vec<EntryRequest>>,
}

impl Polling {
    fn watches(&self) -> impl Iterator<Item = Ptr<EntryRequest>> + use<> {
        let watches = self.watches;
        // SAFETY: that many have been written.
        (0..self.count.get()).map(move |index| unsafe { Ptr::from_raw(watches.add(index)) })
    }
}

impl Ptr<Polling> {
    /// # Safety
    /// There is room for another watch, and `withdraw` is called before the room goes.
    unsafe fn watch(self, entry: &pollfd, index: usize) -> Result<()> {
        let (poll, descriptor) =
            (Operation::Poll { events: entry.events }, Descriptor::known(entry.fd));
        // SAFETY: the caller's contract. A poll points to nothing.
        let result = unsafe {
            let watch = Ptr::from_raw(self.watches.add(self.count.get()));
            let on_done =
                callback!(EntryRequest, waiter, |watch: Ptr<EntryRequest>, _| watch.done.set(0));
            let waiter = IoWaiter::new(poll, descriptor, on_done);
            watch.write(EntryRequest { waiter, done: field!(self, done), index });
            self.reactor.start_polled(field!(watch, waiter))
        };
        self.count.set(self.count.get() + 1);
        match result {
            // epoll refuses a regular file. What that is ready for never changes.
            None | Some(Err(Errno::PERM)) => {}
            Some(Ok(_) | Err(Errno::BADF)) => field!(self, done).set(0),
            Some(Err(error)) => return Err(error),
        }
        Ok(())
    }

    fn withdraw(self) {
        for watch in self.watches() {
            self.reactor.cancel(field!(watch, waiter), Errno::CANCELED);
        }
        self.reactor.deliver();
    }
}

impl External for Ptr<Polling> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {
        self.withdraw();
        self.done().set(0);
    }

    fn release_result(&self) {
        self.withdraw();
        self.count.set(0);
        self.heap.take();
    }
}

impl fmt::Display for Ptr<Polling> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (count, mut separator) = (self.count.get(), "polling");
        if count == 0 {
            return out.write_str("polling no descriptors");
        }
        for watch in self.watches().take(MOST_SHOWN) {
            let fd = watch.waiter.request.fd();
            write!(out, "{} fd {fd}", core::mem::replace(&mut separator, ","))?;
        }
        if count > MOST_SHOWN { write!(out, " and {} more", count - MOST_SHOWN) } else { Ok(()) }
    }
}

fn count_ready(entries: &[pollfd]) -> usize {
    entries.iter().filter(|entry| entry.revents != 0).count()
}

/// Waits until a descriptor is reported, and returns how many are ready then, which may be none.
fn wait(fiber: Ptr<Fiber>, entries: &mut [pollfd], deadline: u64) -> Result<usize> {
    let reactor = fiber.executor.reactor;
    let (mut stack, mut heap) =
        (MaybeUninit::<[EntryRequest; WATCHES_ON_STACK]>::uninit(), Vec::new());
    let watches = match entries.iter().filter(|entry| entry.fd >= 0).count() {
        0..=WATCHES_ON_STACK => stack.as_mut_ptr().cast(),
        count => heap.try_reserve_exact(count).map(|()| heap.as_mut_ptr())?,
    };
    let mut polling =
        Polling { done: Latch::new(), reactor, watches, count: Cell::new(0), heap: heap.into() };
    // SAFETY: nothing refers to it after `withdraw`.
    let polling = unsafe { Ptr::from_raw(&raw mut polling) };

    let mut wanted = entries.iter().enumerate().filter(|(_, entry)| entry.fd >= 0);
    // SAFETY: there is room for each of them.
    let started = wanted.try_for_each(|(index, entry)| unsafe { polling.watch(entry, index) });
    let outcome = started.and_then(|()| fiber.wait_for(&polling, deadline));
    polling.withdraw();
    started?;

    reactor.driver.poll(entries)?;
    // The number of a descriptor that was closed during the wait may be in use again.
    for watch in polling.watches().filter(|watch| watch.waiter.result() == Err(Errno::BADF)) {
        entries[watch.index].revents = POLLNVAL;
    }
    fiber.conclude(match count_ready(entries) {
        0 => outcome.map(|()| 0),
        ready => Ok(ready),
    })
}

/// Fills in `revents`, and returns how many of the entries have any.
pub(crate) fn poll(fiber: Ptr<Fiber>, entries: &mut [pollfd], deadline: u64) -> Result<usize> {
    fiber.executor.reactor.driver.poll(entries)?;
    let mut ready = count_ready(entries);
    while ready == 0 {
        // A cancel or a pushed deadline may have come just after a report that was of no use.
        Fiber::calling()?;
        if fiber.executor.is_past(deadline) {
            return Err(Errno::TIMEDOUT);
        }
        ready = wait(fiber, entries, deadline)?;
    }
    Ok(ready)
}
