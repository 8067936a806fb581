//! Turning observation on and off, and writing out what it has found.

use core::ffi::c_int;

use super::perfetto::{self, Live};
use super::settings::{Reports, Settings};
use super::stacks::StackUse;
use super::steps::outlook;
use super::timeline::{Event, NO_EVENT, Then};
use super::watchdog::Watchdog;
use super::{Observer, crash};
use crate::ptr::Ptr;
use crate::sched::fiber::Fiber;
use crate::sched::report::output::Output;
use crate::sched::seam;
use crate::sched::sys::io::STDERR_FILENO;
use crate::sched::sys::{Errno, Result, inspect};

impl Ptr<Observer> {
    /// For a new scheduler.
    pub(crate) fn start(self, reports: Reports) -> Result<()> {
        if reports.settings == Settings::default() {
            return Ok(());
        }
        if reports.delay > 0 {
            self.reports_due.set(self.read_clock().saturating_add(reports.delay));
        }
        self.apply(reports.settings).inspect_err(|&error| reports.note_refusal(error))?;
        let has_file = reports.trace_file.is_some();
        self.reports.replace(reports);
        self.crash_entry.set(has_file.then(|| crash::Entry::enter(self)).transpose()?);
        Ok(())
    }

    /// For a new scheduler on a simulated host. The timeline outlives it.
    pub(crate) fn join(self, timeline: Ptr<super::Timeline>, host: u32) {
        self.timeline.set(Some(timeline));
        self.source.set(super::Source::new(host));
        self.executor.set_observed(true);
    }

    /// What `xco_sched_observe` does.
    pub(crate) fn request(self, settings: Settings) -> Result<()> {
        if seam::is_simulated() {
            return Err(Errno::NOSYS);
        }
        self.apply(settings.and(self.reports.borrow().settings))?;
        self.requested.set(settings);
        Ok(())
    }

    /// If it fails, nothing has changed.
    fn apply(self, settings: Settings) -> Result<()> {
        let (executor, was_on) = (self.executor, self.is_on());
        if settings.measures_stacks {
            self.stack_use.make_room()?;
        }
        let limit = settings.stall_limit;
        let is_new_limit = limit != self.watchdog.borrow().as_ref().map_or(0, Watchdog::limit);
        let watchdog = (is_new_limit && limit > 0).then(|| Watchdog::start(limit)).transpose()?;
        if settings.events != self.own_timeline.capacity() {
            self.own_timeline.reset(settings.events, self.read_clock())?;
            self.timeline.set((settings.events > 0).then(|| field!(self, own_timeline)));
        }
        if is_new_limit {
            self.watchdog.replace(watchdog);
        }
        self.stack_use.switch(&executor, settings.measures_stacks);
        executor.set_observed(settings != Settings::default());
        self.note_thread();

        if !self.is_on() {
            self.step.set(None);
        } else if !was_on {
            executor.fibers.live.iter().for_each(|fiber| _ = fiber.readied.take());
            self.last_noted.set(None);
            if let Some(caller) = Fiber::current().filter(|fiber| fiber.executor == executor) {
                self.read_clock();
                self.open_step(Some(caller));
            }
        } else if let (Some(step), Some(watchdog)) = (self.step.get(), &*self.watchdog.borrow()) {
            watchdog.begin(step.fiber);
        }
        Ok(())
    }

    /// Writes the reports for good, if `XCO_REPORT_AFTER_MS` has run out.
    #[inline]
    pub(super) fn report_if_due(self) {
        if self.reports_due.get() != u64::MAX && self.read_clock() >= self.reports_due.get() {
            self.reports_due.set(u64::MAX);
            self.crash_entry.take().inspect(|entry| entry.leave());
            self.report();
            let stall_limit = self.reports.take().settings.stall_limit;
            self.reports.borrow_mut().settings.stall_limit = stall_limit;
            // It asks for less than before, which takes nothing that could be lacking.
            let _ = self.request(self.requested.get());
        }
    }

    /// For a scheduler that will not run again. A forked child leaves the reports to its parent.
    pub(crate) fn finish(self) {
        if !self.is_on() {
            return;
        }
        self.crash_entry.take().inspect(|entry| entry.leave());
        self.watchdog.take();
        if let Some(step) = self.step.take() {
            self.record(step, |_| Then::Ends);
        }
        if !self.executor.reactor.is_inherited() {
            self.report();
        }
        let (source, time) = (self.source.get(), self.read_clock());
        self.timeline.take().map(|timeline| timeline.push(Event::Freed { source, time }));
        self.reports.take();
        self.executor.set_observed(false);
    }
}

impl Observer {
    /// The calling thread is about to run the scheduler.
    #[inline]
    pub(crate) fn note_thread(&self) {
        if self.is_on() {
            self.thread.set(inspect::thread_id());
            self.watchdog.borrow().iter().for_each(|it| it.follow(self.thread.get()));
            self.crash_entry.get().inspect(|entry| entry.follow(self.thread.get()));
        }
    }

    pub(crate) fn watches_stalls(&self) -> bool {
        self.watchdog.borrow().is_some()
    }

    /// When the loop must wake up for `XCO_REPORT_AFTER_MS`.
    pub(crate) fn reports_due(&self) -> u64 {
        self.reports_due.get()
    }

    pub(crate) fn stack_use(&self) -> &StackUse {
        &self.stack_use
    }

    pub(crate) fn write_trace(&self, fd: c_int) -> Result<()> {
        if self.own_timeline.capacity() == 0 {
            return Err(Errno::INVAL);
        }
        // The caller's step is cut in two, so that the part before the call is in the file.
        if let Some(step) = self.step.take() {
            self.note_arrivals(self.record(step, |_| Then::GoesOn), None);
            self.open_step(step.fiber);
        } else if !self.executor.is_running() {
            self.read_clock();
            self.note_arrivals(NO_EVENT, None);
        }
        let running = self.step.get().and_then(|step| step.fiber);
        let waiting = self.executor.fibers.live.iter().filter(|&fiber| Some(fiber) != running);
        let live = waiting.map(|fiber| Live {
            source: self.source.get(),
            fiber: fiber.id,
            name: fiber.name.get(),
            ready: Some(fiber.readied.get().0).filter(|&time| time != 0),
            then: outlook(fiber),
        });
        let now = if self.step.get().is_some() { self.now.get() } else { self.read_clock() };
        self.write_events(fd, now, live)
    }

    fn write_events(&self, fd: c_int, now: u64, live: impl Iterator<Item = Live>) -> Result<()> {
        let thread = self.thread.get();
        let group = [format_args!("thread {thread}")];
        perfetto::write(&self.own_timeline, fd, now, group.into_iter(), live)
    }

    /// Adds the events so far to the file that `XCO_TRACE` names, if it names one.
    pub(crate) fn save_trace(&self) {
        if let Some(file) = &self.reports.borrow().trace_file {
            Reports::note_write(self.write_trace(file.0));
        }
    }

    /// `save_trace`, for a signal handler. The lists of fibers may be half changed, so it writes
    /// only the events and the step that is under way. False if it has interrupted a change of the
    /// events.
    pub(super) fn save_trace_in_handler(&self) -> bool {
        let Ok(reports) = self.reports.try_borrow() else { return false };
        if self.own_timeline.is_in_use() {
            return false;
        }
        if let Some(file) = &reports.trace_file {
            self.record_so_far();
            Reports::note_write(self.write_events(file.0, self.read_clock(), core::iter::empty()));
        }
        true
    }

    fn report(&self) {
        self.save_trace();
        let (settings, mut out) = (self.reports.borrow().settings, Output::new(STDERR_FILENO));
        if settings.times_steps {
            self.write_counters(&mut out);
        }
        if settings.measures_stacks {
            self.stack_use.note_live(&self.executor);
            self.stack_use.write(&mut out);
        }
        let _ = out.flush();
    }
}
