//! The life of a request, whichever driver serves it.
//!
//! The methods of `Reactor` never call the program: a request that has its result joins the
//! `finished` list. `deliver` tells the owners afterwards, when nothing is borrowed.

mod lines;
mod waiter;

use core::cell::Cell;
use core::ffi::c_int;

use self::lines::Lines;
pub(crate) use self::waiter::IoWaiter;
use self::waiter::Stage;
use super::driver::descriptor::has_been_closed;
use super::driver::{
    AnyDriver, Attempt, BATCH, Descriptor, Driver, Request, System, Table, system,
};
use super::sys::{Errno, Result, fork};
use super::util::List;
use crate::ptr::Ptr;

pub(crate) struct Reactor {
    pub(crate) driver: AnyDriver,
    table: Table<Lines>,
    /// The unfinished requests that have no descriptor.
    others: List<IoWaiter>,
    finished: List<IoWaiter>,
    /// The requests that have been started and not delivered.
    active: Cell<usize>,
    /// Set when the scheduler is being freed, after which nothing may start.
    is_closed: Cell<bool>,
    /// The process that made it.
    generation: usize,
}

impl Reactor {
    pub(crate) fn new(driver: AnyDriver) -> Self {
        Self {
            driver,
            table: Table::default(),
            others: List::new(),
            finished: List::new(),
            active: Cell::new(0),
            is_closed: Cell::new(false),
            generation: fork::generation(),
        }
    }

    /// Whether this is a forked child's copy. That shares its poller with the parent and has no
    /// pool threads, so it may only ever ask its driver for an `attempt`.
    #[inline]
    pub(crate) fn is_inherited(&self) -> bool {
        self.generation != fork::generation()
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.active.get() > 0
    }

    pub(crate) fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    /// Starts a request, or returns its result if it need not wait or may not. Without a result,
    /// its `on_done` will be called.
    #[inline]
    pub(crate) fn start(&self, waiter: Ptr<IoWaiter>, may_wait: bool) -> Attempt {
        let request = field!(waiter, request);
        // This also shows that the descriptor is open, which nothing else has looked at.
        let polled = request.is_poll().then(|| self.driver.attempt(request)).flatten();
        let result = polled.or_else(|| self.enqueue(waiter, may_wait));
        result.inspect(|&result| waiter.set_result(result))
    }

    /// `start`, for a `Poll` that may wait and has just been attempted.
    pub(crate) fn start_polled(&self, waiter: Ptr<IoWaiter>) -> Attempt {
        self.enqueue(waiter, true).inspect(|&result| waiter.set_result(result))
    }

    #[inline]
    fn enqueue(&self, waiter: Ptr<IoWaiter>, may_wait: bool) -> Attempt {
        let request = field!(waiter, request);
        let lines = match (request.fd() >= 0).then(|| self.table.get_or_add(request.fd())) {
            None => None,
            Some(Err(error)) => return Some(Err(error)),
            Some(Ok(lines)) if lines.is_closing.get() => return Some(Err(Errno::BADF)),
            Some(Ok(lines)) => Some(lines),
        };
        let line = lines.as_ref().map_or(&self.others, |lines| {
            self.notice_reuse(lines, request.descriptor.tag);
            lines.line_for(&request)
        });
        let is_first = request.direction().is_none() || line.is_empty();

        let refusal = match () {
            () if self.is_inherited() => Some(Errno::CHILD),
            () if self.is_closed.get() => Some(Errno::CANCELED),
            () => (!may_wait).then_some(Errno::TIMEDOUT),
        };
        if let Some(error) = refusal {
            // It may not wait, so it gets one try. A poll has had that already.
            let tried = (is_first && !request.is_poll()).then(|| self.driver.attempt(request));
            return tried.flatten().or(Some(Err(error)));
        }
        waiter.stage.set(Stage::Queued);
        if is_first && let Some(result) = self.submit(waiter) {
            return Some(result);
        }
        line.push(waiter);
        waiter.is_in_line.set(true);
        self.active.set(self.active.get() + 1);
        None
    }

    #[inline]
    fn submit(&self, waiter: Ptr<IoWaiter>) -> Attempt {
        waiter.stage.set(Stage::Submitted);
        self.driver.submit(field!(waiter, request))
    }

    /// If the number was ours and has been closed by another thread, what still waits on it must
    /// not touch the file that has the number now.
    #[inline]
    fn notice_reuse(&self, lines: &Lines, tag: u32) {
        if lines.tag.get() != tag && has_been_closed(lines.tag.replace(tag), tag) {
            self.cancel_lines(lines, Errno::BADF);
        }
    }

    /// Has the next `deliver` report `result` for a request that is not in progress.
    pub(crate) fn report_later(&self, waiter: Ptr<IoWaiter>, result: Result<usize>) {
        self.active.set(self.active.get() + 1);
        self.finish(waiter, result);
    }

    #[inline]
    fn finish(&self, waiter: Ptr<IoWaiter>, result: Result<usize>) {
        self.leave_line(waiter);
        waiter.set_result(result);
        self.finished.push(waiter);
    }

    #[inline]
    fn leave_line(&self, waiter: Ptr<IoWaiter>) {
        if !waiter.is_in_line.replace(false) {
            return;
        }
        let fd = waiter.request.fd();
        let Some(lines) = self.table.get(fd) else { return self.others.remove(waiter) };
        lines.line_for(&waiter.request).remove(waiter);
        if lines.is_closing.get() && lines.is_empty() {
            lines.is_closing.set(false);
            let _ = system().close(fd);
        }
    }

    /// Ends a request with `reason`, now or once the kernel or the pool has let go, unless it takes
    /// effect first. Does nothing to one that is not in progress. Call `deliver` afterwards.
    pub(crate) fn cancel(&self, waiter: Ptr<IoWaiter>, reason: Errno) {
        let is_back = match waiter.stage.get() {
            Stage::New | Stage::Finished => return,
            _ if !waiter.request.set_cancel_reason(reason) => return,
            Stage::Queued => true,
            // In a forked child, what the kernel and the pool have is the parent's copy.
            Stage::Submitted => self.is_inherited() || self.driver.cancel(field!(waiter, request)),
        };
        if is_back {
            self.finish(waiter, Err(reason));
        }
    }

    /// Afterwards only the requests that a pool thread is running are still in line.
    fn cancel_lines(&self, lines: &Lines, reason: Errno) {
        for waiter in lines.iter() {
            self.cancel(waiter, reason);
            if waiter.request.events().is_some() {
                self.leave_line(waiter);
            }
        }
    }

    /// Cancels every request, and refuses any that would have to wait from now on.
    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        for lines in self.table.numbers().filter_map(|fd| self.table.get(fd)) {
            self.cancel_lines(&lines, Errno::CANCELED);
        }
        self.others.iter().for_each(|waiter| self.cancel(waiter, Errno::CANCELED));
    }

    pub(crate) fn is_using(&self, fd: c_int) -> bool {
        self.table.get(fd).is_some_and(|lines| !lines.is_empty() && !lines.is_closing.get())
    }

    /// Ends the requests on a descriptor that is about to be closed. If a pool thread is still
    /// using the number, and `may_defer`, the reactor takes over closing it and returns true.
    pub(crate) fn cancel_descriptor(&self, fd: c_int, may_defer: bool) -> bool {
        let Some(lines) = self.table.get(fd) else { return false };
        self.cancel_lines(&lines, Errno::BADF);
        // The kernel must look the number up while it still means this file.
        self.driver.flush();
        if !may_defer {
            lines.iter().for_each(|waiter| self.leave_line(waiter));
        }
        lines.is_closing.set(!lines.is_empty());
        lines.is_closing.get()
    }

    /// Collects a batch of completions, waiting at most `timeout` for the first. True if there may
    /// be more.
    pub(crate) fn wait(&self, timeout: Option<u64>) -> Result<bool> {
        let timeout = if self.has_finished() { Some(0) } else { timeout };
        self.driver.wait(timeout, &mut |request: Ptr<Request>, result| {
            // SAFETY: the driver has only the requests that `submit` gave it.
            self.finish(unsafe { container_of!(request, IoWaiter, request) }, result);
        })
    }

    /// Collects all that is complete now, but does not chase what keeps arriving.
    pub(crate) fn collect_all(&self) -> Result<()> {
        for _ in 0..=(self.table.len() + self.active.get()) / BATCH {
            if !self.wait(Some(0))? {
                break;
            }
        }
        Ok(())
    }

    /// Submits the request that was waiting behind one that has finished.
    #[inline]
    fn advance_line(&self, finished: &Request) {
        let Some(lines) = self.table.get(finished.fd()) else { return };
        let line = lines.line_for(finished);
        if line.is_empty() || self.is_inherited() {
            return;
        }
        self.notice_reuse(&lines, Descriptor::known(finished.fd()).tag);
        if let Some(next) = line.first().filter(|next| next.stage.get() == Stage::Queued)
            && let Some(result) = self.submit(next)
        {
            self.finish(next, result);
        }
    }
}

impl Ptr<Reactor> {
    /// Calls `on_done` for each request that has its result. True if there were any.
    pub(crate) fn deliver(self) -> bool {
        let any = self.has_finished();
        while let Some(waiter) = self.finished.pop() {
            self.active.set(self.active.get() - 1);
            self.advance_line(&waiter.request);
            waiter.notify();
        }
        any
    }
}
