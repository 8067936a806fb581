//! A thread that notices when one step holds the scheduler's thread for too long.
//!
//! It looks several times within the limit, and counts the looks that find the same step. It does
//! not go by the clock, which also runs while the process is stopped.

use core::cell::RefCell;
use core::ffi::c_void;
use core::mem::offset_of;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, fence};

use super::sample;
use crate::ptr::Ptr;
use crate::sched::fiber::{Fiber, Name};
use crate::sched::report::output::Output;
use crate::sched::report::symbols::Symbols;
use crate::sched::sys::io::STDERR_FILENO;
use crate::sched::sys::probe::Watched;
use crate::sched::sys::signal::SignalSet;
use crate::sched::sys::thread::Thread;
use crate::sched::sys::{Lock, MILLISECOND, Result, allocate, fork, free, monotonic, probe};

const LOOKS_PER_LIMIT: u64 = 4;
/// After a pause that ended this much too late, the process has probably been stopped.
const LATE: u64 = 20 * MILLISECOND;

/// The values of `holder` that are not the address of a fiber.
const NOBODY: usize = 0;
const CALLBACK: usize = 1;

struct StepMonitor {
    limit: u64,
    /// The thread that runs the scheduler.
    watched: Lock<RefCell<Watched>>,
    /// Changes at each step, before `holder` does.
    step: AtomicU64,
    holder: AtomicUsize,
    is_stopping: AtomicU32,
}

pub(super) struct Watchdog {
    shared: Ptr<StepMonitor>,
    thread: Option<Thread>,
    /// A forked child has the memory, but not the thread.
    generation: usize,
}

impl Watchdog {
    pub(super) fn start(limit: u64) -> Result<Self> {
        extern "C" fn watch(shared: *mut c_void) -> *mut c_void {
            SignalSet::faults().unblock();
            // SAFETY: it is freed only once this thread has been joined.
            unsafe { &*shared.cast::<StepMonitor>() }.watch();
            null_mut()
        }
        sample::prepare()?;
        let (step, holder, is_stopping) = Default::default();
        let watched = Lock::new(RefCell::new(Watched::NOBODY));
        let shared = allocate()?.write(StepMonitor { limit, watched, step, holder, is_stopping });
        let mut this = Self { shared, thread: None, generation: fork::generation() };
        let mask = SignalSet::all().block();
        // SAFETY: `watch` takes a `StepMonitor`, all of which threads may share.
        let thread = unsafe { Thread::start(watch, shared.as_raw().cast()) };
        mask.set_as_mask();
        this.thread = Some(thread?);
        Ok(this)
    }

    pub(super) fn limit(&self) -> u64 {
        self.shared.limit
    }

    /// The scheduler runs on this thread from now on.
    pub(super) fn follow(&self, thread: u64) {
        if self.generation == fork::generation() {
            let watched = self.shared.watched.lock();
            if watched.borrow().thread != thread {
                watched.replace(Watched::new(thread));
            }
        }
    }

    /// This fiber takes the thread, or else a state machine or a callback.
    #[inline]
    pub(super) fn begin(&self, fiber: Option<Ptr<Fiber>>) {
        self.hand_to(fiber.map_or(CALLBACK, |fiber| fiber.as_raw().addr()));
    }

    pub(super) fn rest(&self) {
        self.hand_to(NOBODY);
    }

    #[inline]
    fn hand_to(&self, holder: usize) {
        self.shared.step.store(self.shared.step.load(Relaxed) + 1, Relaxed);
        self.shared.holder.store(holder, Release);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take().filter(|_| self.generation == fork::generation()) {
            self.shared.is_stopping.store(1, Relaxed);
            probe::wake(&self.shared.is_stopping);
            thread.join();
        }
        // SAFETY: the thread has gone.
        unsafe { free(self.shared) };
    }
}

/// Keeps the lines of one report together when several threads stall at once.
struct ReportLock;

static IS_REPORTING: AtomicBool = AtomicBool::new(false);

impl ReportLock {
    /// In milliseconds. The report before may itself be stuck, or have been left behind by a fork.
    const PATIENCE: usize = 3000;

    fn wait() -> Self {
        for _ in (0..Self::PATIENCE).take_while(|_| IS_REPORTING.swap(true, Acquire)) {
            probe::sleep_while_zero(&AtomicU32::new(0), MILLISECOND);
        }
        Self
    }
}

impl Drop for ReportLock {
    fn drop(&mut self) {
        IS_REPORTING.store(false, Release);
    }
}

impl StepMonitor {
    /// False if the watchdog is to stop.
    fn pause(&self, length: u64) -> bool {
        probe::sleep_while_zero(&self.is_stopping, length);
        self.is_stopping.load(Relaxed) == 0
    }

    fn watch(&self) {
        let pause = self.limit.div_ceil(LOOKS_PER_LIMIT).max(MILLISECOND);
        let (mut step, mut held_for, mut looked_at) = (0, 0u64, monotonic());
        while self.pause(pause) {
            let (holder, now) = (self.holder.load(Acquire), monotonic());
            let passed = now - core::mem::replace(&mut looked_at, now);
            if core::mem::replace(&mut step, self.step.load(Relaxed)) != step || holder == NOBODY {
                held_for = 0;
            } else if held_for < self.limit && passed < pause.saturating_add(LATE) {
                held_for += passed.min(pause);
                if held_for >= self.limit {
                    self.report(step, holder);
                }
            }
        }
    }

    fn report(&self, step: u64, holder: usize) {
        let is_stuck = || {
            fence(Acquire);
            self.step.load(Relaxed) == step
        };
        // The fiber may end and be freed at any moment, so its record is read through the kernel.
        let id = probe::read(holder + offset_of!(Fiber, id)).map(u64::from_ne_bytes);
        let name = probe::read(holder + offset_of!(Fiber, name)).map(Name::from_bytes);
        let thread = self.watched.lock().borrow().thread;
        if !is_stuck() || !probe::exists(thread) {
            return;
        }
        let blocked_at = || self.watched.lock().borrow_mut().blocked_at();
        let found = sample::take(thread, blocked_at, || self.pause(MILLISECOND) && is_stuck());

        let (was_stuck, _turn) = (is_stuck(), ReportLock::wait());
        let (mut out, limit) = (Output::new(STDERR_FILENO), self.limit.div_ceil(MILLISECOND));
        match (holder, id, name) {
            (CALLBACK, ..) => write!(out, "xco: stall: a callback or a state machine"),
            (_, Some(id), Some(name)) => write!(out, "xco: stall: fiber {id} \"{name}\""),
            _ => write!(out, "xco: stall: a fiber"),
        }
        write!(out, " has held thread {thread} for {limit} ms");
        match found.filter(|_| was_stuck) {
            None if was_stuck => writeln!(out, ", and gives no backtrace"),
            None => writeln!(out, ", and has just let go"),
            Some(sample) => {
                writeln!(out, ", and is {}", if sample.is_blocked { "blocked" } else { "busy" });
                // Reading symbols is slow, and needs locks that the stuck thread may hold.
                let _ = out.flush();
                sample.trace.write_calls(&mut out, &Symbols::new());
            }
        }
        let _ = out.flush();
    }
}
