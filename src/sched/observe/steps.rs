//! The beginning and the end of each step.
//!
//! Nothing that wakes a fiber tells the observer. But entries leave the ready queue only between
//! steps, so whatever follows the old tail after a step was put there by that step. The end of one
//! step is the beginning of the next, so that a step costs one reading of the clock.

use super::Observer;
use super::text::Text;
use super::timeline::{Event, NO_EVENT, Step, Then};
use crate::ptr::Ptr;
use crate::runtime::ready::Order;
use crate::runtime::{Runtime, Waker};
use crate::sched::fiber::{Executor, Fiber, Name, Phase, Wait};
use crate::sched::util::unlikely;

/// The step that is under way.
#[derive(Clone, Copy)]
pub(super) struct OpenStep {
    /// `None` for a state machine. A fiber that ends is not reaped until its step has been closed.
    pub(super) fiber: Option<Ptr<Fiber>>,
    ready: u64,
    start: u64,
    cause: u64,
}

/// What a fiber that is not running does next, in the words of the dump.
#[inline(always)]
pub(super) fn outlook(fiber: Ptr<Fiber>) -> Then {
    match fiber.state.phase() {
        Phase::Ready | Phase::Interrupted | Phase::New => Then::GoesOn,
        Phase::Ended => Then::Ends,
        _ => Then::Waits(describe_wait(fiber)),
    }
}

#[inline(never)]
fn describe_wait(fiber: Ptr<Fiber>) -> Text<46> {
    let work = || fiber.with_external(|work| Text::new(work));
    match (fiber.state.phase(), fiber.state.wait()) {
        (Phase::Running, _) => Text::new("suspended"),
        (_, wait @ Wait::External(_)) => work().unwrap_or_else(|| Text::new(wait)),
        (_, wait) => Text::new(wait),
    }
}

impl Observer {
    /// Notes that the fibers which have joined the ready queue did so now, because of this event.
    #[inline(always)]
    pub(super) fn note_arrivals(&self, cause: u64, yielder: Option<Ptr<Fiber>>) {
        // False if the entry is not a fiber that is new to the queue.
        let note = |entry| {
            let fiber = self.executor.fiber_stepped_by(entry).filter(|it| it.readied.get().0 == 0);
            let cause = if yielder == fiber { NO_EVENT } else { cause };
            fiber.inspect(|fiber| fiber.readied.set((self.now.get(), cause))).is_some()
        };
        let queue = &self.executor.runtime;
        let mut next = self.last_noted.get().map_or(queue.head.get(), |last| last.next.get());
        while let Some(entry) = next {
            note(entry);
            next = entry.next.get();
        }
        // A fiber that is spawned to run at once joins at the head, with its spawner behind it.
        next = queue.head.get();
        while let Some(entry) = next.filter(|&entry| note(entry)) {
            next = entry.next.get();
        }
        self.last_noted.set(queue.tail.get());
    }

    #[inline(always)]
    pub(super) fn open_step(&self, fiber: Option<Ptr<Fiber>>) {
        let start = self.now.get();
        let readied = fiber.map(|fiber| fiber.readied.take()).filter(|&(ready, _)| ready != 0);
        let (ready, cause) = readied.unwrap_or((start, NO_EVENT));
        self.step.set(Some(OpenStep { fiber, ready, start, cause }));
        if let Some(watchdog) = &*self.watchdog.borrow() {
            watchdog.begin(fiber);
        }
    }

    /// Ends the step now, and returns the number of its event. `then` is for a fiber that is not
    /// ready again.
    #[inline(always)]
    pub(super) fn record(&self, step: OpenStep, then: impl FnOnce(Ptr<Fiber>) -> Then) -> u64 {
        let (OpenStep { fiber, ready, start, cause }, end) = (step, self.read_clock());
        self.totals.add_step(start - ready, end - start);
        let Some(timeline) = self.timeline.get() else { return NO_EVENT };
        // It is built in its place, because copying an event takes as long as all the rest.
        timeline.add(|place| {
            let source = self.source.get();
            let (id, name) = fiber.map_or((0, Name::default()), |it| (it.id, it.name.get()));
            let step =
                Step { source, fiber: id, name, ready, start, end, cause, then: Then::GoesOn };
            *place = Event::Step(step);
            if let (Some(fiber), Event::Step(step)) = (fiber, place)
                && fiber.state.phase() != Phase::Ready
            {
                step.then = then(fiber);
            }
        })
    }

    /// Cuts the step that is under way in two, and records the first part. It changes nothing of
    /// the executor's, so a signal handler may call it.
    pub(super) fn record_so_far(&self) {
        if let Some(step) = self.step.get() {
            self.record(step, |_| Then::GoesOn);
            let now = self.now.get();
            self.step.set(Some(OpenStep { ready: now, start: now, cause: NO_EVENT, ..step }));
        }
    }

    /// Runs `sleep`, in which the thread waits for something to do.
    #[inline]
    pub(crate) fn idle<R>(&self, sleep: impl FnOnce() -> R) -> R {
        let start = self.is_on().then(|| self.read_clock());
        let result = sleep();
        if let Some(start) = start {
            let (source, end) = (self.source.get(), self.read_clock());
            self.totals.add_idle(end - start);
            self.timeline.get().map(|timeline| timeline.push(Event::Idle { source, start, end }));
        }
        result
    }

    #[inline(never)]
    fn next_observed(&self, runtime: &Runtime) -> Option<Ptr<Waker>> {
        let executor = self.executor;
        if let Some(step) = self.step.take() {
            self.totals.count_switch();
            self.note_arrivals(self.record(step, outlook), step.fiber);
            if let Some(ended) = step.fiber.filter(|fiber| fiber.state.phase() == Phase::Ended) {
                self.stack_use.note_end(&ended);
                executor.reap();
            }
        }
        executor.continue_if_undisturbed();
        let waker = executor.next(runtime);
        if executor.order.is_fifo() {
            self.last_noted.set(runtime.tail.get());
        } else {
            // A seeded order empties the queue, and a simulated one lets other hosts run.
            self.last_noted.set(None);
            self.read_clock();
        }
        waker.inspect(|&waker| self.open_step(executor.fiber_stepped_by(field!(waker, base))))
    }
}

impl Ptr<Observer> {
    /// One pass of the executor.
    #[inline]
    pub(crate) fn pass(self, now: u64, may_end_early: bool) {
        if unlikely(self.is_on()) {
            self.report_if_due();
            // The callbacks of timers and posts come first, and can stall the thread too.
            self.watchdog.borrow().iter().for_each(|watchdog| watchdog.begin(None));
        }
        self.executor.pass(now, may_end_early, self);
        if unlikely(self.is_on()) {
            self.watchdog.borrow().iter().for_each(|watchdog| watchdog.rest());
        }
    }
}

impl Order for Ptr<Observer> {
    const INBOX_LIMIT: usize = <Ptr<Executor>>::INBOX_LIMIT;

    #[inline]
    fn begin(self, runtime: &Runtime) {
        if unlikely(self.is_on()) {
            self.read_clock();
            self.note_arrivals(NO_EVENT, None);
        }
        self.executor.begin(runtime);
    }

    #[inline]
    fn next(self, runtime: &Runtime) -> Option<Ptr<Waker>> {
        if unlikely(self.is_on()) {
            self.next_observed(runtime)
        } else {
            self.executor.next(runtime)
        }
    }
}
