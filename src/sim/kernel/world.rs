//! What the kernels of all hosts share: who is ready to run, who holds a lock, and how the run
//! ends.

use core::any::Any;
use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::ops::Deref;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use std::rc::{Rc, Weak};

use super::files::Mappings;
use super::lines::new_salt;
use super::locks::Locks;
use super::order::Order;
use super::signals::{STUCK, real_mask};
use super::timeline::Recorder;
use super::{Goals, Thread, print};
use crate::ptr::Ptr;
use crate::sim::model::net::{Latency, Links};
use crate::sim::model::{Faults, Run, Tracer};

/// All that decides how a run goes, and then who is told about it.
#[derive(Clone)]
pub struct Settings {
    pub seed: u64,
    /// The numbers of the only faults that the seed may inject, in rising order.
    pub faults: Option<Rc<[u32]>>,
    pub latency: Latency,
    pub loss_ppm: u32,
    pub time_limit: u64,
    pub is_in_order: bool,
    /// The real descriptors that get the report of a failure, and a line for every event.
    pub report: Option<c_int>,
    pub trace: Option<c_int>,
    pub has_complete_trace: bool,
    /// For the report: how many faults the seed had before `faults` was chosen, or 0.
    pub faults_before_shrinking: usize,
    /// Whether it writes the file that `XCO_TRACE` names, if that names one.
    pub has_timeline: bool,
    /// Whether the program gets its seed from `XCO_SIM_SEED`.
    pub is_exploring: bool,
    /// Counts the turns, so that another process can tell that the run is not stuck.
    pub pulse: Option<&'static AtomicU64>,
    /// Called with the number of each fault that the seed injects.
    pub on_fault: fn(u32),
    /// Called with each goal when it is first named, and when it is first reached.
    pub on_goal: fn(&[u8], bool),
    pub before_dying: fn(Death),
}

/// What is about to end the real process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Death {
    Signal(c_int),
    Sanitizer,
    Overflow,
}

impl Death {
    pub const STUCK: Self = Self::Signal(STUCK);
}

/// Why a run ended.
#[derive(Clone, Copy)]
pub enum Ending {
    /// The function of the host with this index returned the number.
    Returned(u32, c_int),
    Exited(u32, c_int),
    /// A signal that it does not handle has ended the host.
    Signalled(u32, c_int),
    /// The program has made a real system call that could matter, and that has been reported.
    Escaped,
    OutOfTime,
    Deadlock,
}

impl Ending {
    pub fn result(self) -> c_int {
        match self {
            Self::Returned(_, result) => result,
            Self::Exited(_, 0) => 0,
            Self::Exited(..) | Self::Signalled(..) => -libc::EIO,
            Self::Escaped => -libc::EPERM,
            Self::OutOfTime => -libc::ETIMEDOUT,
            Self::Deadlock => -libc::EDEADLK,
        }
    }
}

/// Higher than Linux ever goes, so that no real process can be taken for a simulated one.
const FIRST_PID: c_int = 5_000_000;

pub struct World {
    pub run: Rc<Run>,
    pub recorder: Option<Rc<Recorder>>,
    pub order: Order,
    pub locks: Locks,
    pub mappings: Mappings,
    pub settings: Settings,
    /// Each with the key by which the `Order` knows it.
    pub(super) ready: RefCell<Vec<(u64, Weak<Thread>)>>,
    /// The thread that is running, which `Thread::run` keeps alive. The simulation's loop is none.
    pub(super) running: Cell<Option<Ptr<Thread>>>,
    /// The ids of killed processes whose schedulers and threads can now be freed.
    pub(super) finished: RefCell<Vec<c_int>>,
    /// What lets executables run, once a front end has set that up. It goes when the run ends.
    pub processor: RefCell<Option<Rc<dyn Any>>>,
    pub goals: RefCell<Goals>,
    /// How often `xco_sim_chaos` has been called.
    pub chaos_calls: Cell<u32>,
    /// Whether a `Death` has been reported.
    pub is_dying: Cell<bool>,
    /// Set while the program itself sends the signal of a crash, unlike `abort`.
    pub is_raising: Cell<bool>,
    /// The last signal of a crash that a handler has been given.
    pub last_crash: Cell<Option<c_int>>,
    last_id: Cell<u64>,
    last_thread_id: Cell<c_int>,
    /// What this simulation's keys in the table of waiters have in their high bits.
    pub(super) salt: usize,
    /// The signals that the real thread blocks, with which each process starts.
    pub(super) signal_mask: u64,
    pub(super) ending: Cell<Option<Ending>>,
}

impl Deref for World {
    type Target = Run;

    #[inline]
    fn deref(&self) -> &Run {
        &self.run
    }
}

impl World {
    /// The keys of the streams of chance that belong to no host.
    const ORDER: u64 = 0;
    pub const CHAOS: u64 = 1;

    pub(super) fn new(settings: Settings, recorder: Option<Rc<Recorder>>) -> Self {
        let tracer = |fd| Tracer {
            write: Box::new(move |line| print(fd, |out| writeln!(out, "{line}"))),
            is_complete: settings.has_complete_trace,
        };
        let faults = Faults::new(settings.faults.clone(), settings.on_fault);
        let (links, marker) = (Links::new(settings.latency, settings.loss_ppm), recorder.clone());
        let run = Run::new(
            settings.seed,
            (links, faults),
            settings.trace.map(tracer),
            marker.map(|it| it as _),
        );
        let (order, run) = (
            Order::new(
                run.stream(Self::ORDER).stream(run.faults.timing().into()),
                settings.is_in_order,
            ),
            Rc::new(run),
        );
        Self {
            run,
            recorder,
            order,
            locks: Locks::default(),
            mappings: Mappings::default(),
            settings,
            ready: RefCell::default(),
            running: Cell::new(None),
            finished: RefCell::default(),
            processor: RefCell::default(),
            goals: RefCell::default(),
            chaos_calls: Cell::new(0),
            is_dying: Cell::new(false),
            is_raising: Cell::new(false),
            last_crash: Cell::new(None),
            last_id: Cell::new(0),
            last_thread_id: Cell::new(FIRST_PID - 1),
            salt: new_salt(),
            signal_mask: real_mask(),
            ending: Cell::new(None),
        }
    }

    /// The thread on which the caller is running, if it is a simulated one. It exists for as long
    /// as the caller's frame does.
    #[inline]
    pub fn thread(&self) -> Option<Ptr<Thread>> {
        self.running.get()
    }

    /// A number that this run has not given out before.
    pub fn new_id(&self) -> u64 {
        self.last_id.set(self.last_id.get() + 1);
        self.last_id.get()
    }

    /// As on Linux, a process has the id of its first thread.
    pub fn new_thread_id(&self) -> c_int {
        self.last_thread_id.update(|id| id + 1);
        self.last_thread_id.get()
    }

    /// The first reason stands.
    pub fn end(&self, ending: Ending) {
        self.ending.set(self.ending.get().or(Some(ending)));
        self.is_over.set(true);
    }

    /// This reason replaces any other.
    pub fn end_for_escape(&self) {
        self.ending.set(None);
        self.end(Ending::Escaped);
    }

    pub fn has_escaped(&self) -> bool {
        matches!(self.ending.get(), Some(Ending::Escaped))
    }

    /// Moves the clock on. False if that would pass the time limit, which ends the run.
    #[inline]
    pub fn advance_to(&self, time: u64) -> bool {
        let limit = self.settings.time_limit;
        let is_in_time = time <= limit || self.is_over.get();
        if !is_in_time {
            self.end(Ending::OutOfTime);
        }
        self.move_clock_to(if is_in_time { time } else { limit });
        is_in_time
    }

    /// Whether the running thread must let the world's loop have a look.
    #[inline]
    pub fn has_other_work(&self) -> bool {
        !self.ready.borrow().is_empty() || self.is_over.get() || self.events.is_due(self.now())
    }

    #[inline]
    pub fn beat(&self) {
        if let Some(pulse) = self.settings.pulse {
            pulse.store(pulse.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }
}
