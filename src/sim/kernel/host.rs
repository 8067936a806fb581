//! A machine with a program. A host outlives the processes that run on it, one after another.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use core::ops::Deref;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

use super::steering::Branches;
use super::{Process, Program, Thread, World};
use crate::sched::sys::Result;
use crate::sim::model::clock::FOREVER;
use crate::sim::model::words::Duration;
use crate::sim::model::{Machine, Random, Signal};

/// The time at which a wait or a timer ends, on one of a host's two clocks.
#[derive(Clone, Copy)]
pub enum Until {
    Monotonic(u64),
    /// It comes when the calendar shows it, however that jumps meanwhile.
    Calendar(u64),
}

impl Until {
    pub const FOREVER: Self = Self::Monotonic(FOREVER);

    pub fn time(self) -> u64 {
        let (Self::Monotonic(time) | Self::Calendar(time)) = self;
        time
    }

    pub fn later_by(mut self, duration: u64) -> Self {
        let (Self::Monotonic(time) | Self::Calendar(time)) = &mut self;
        *time = time.saturating_add(duration);
        self
    }
}

/// What a host runs.
pub enum Boot {
    Function(Program),
    /// It loads an executable into the new process, and starts its first thread.
    Executable(Box<Loader>),
}

type Trigger = dyn FnOnce(&Host, u64);
type Loader = dyn Fn(&Process) -> Result<()>;

pub struct Host {
    pub machine: Rc<Machine>,
    pub world: Rc<World>,
    /// How many pauses are in force, and the threads that wait for their end.
    pauses: Cell<u32>,
    pub(super) held: RefCell<Vec<(u64, Weak<Thread>)>>,
    /// The offset and drift that the test has set, to which `xco_sim_chaos` returns the clock.
    pub chosen_clock: Cell<(i64, i32)>,
    pub(super) clock_changed: Signal,
    /// Whether `xco_sim_chaos` has stopped it, and the test has not stopped or started it since.
    pub awaits_restart: Cell<bool>,
    /// Each is called once, when the host next begins a sync, with the time that that will take.
    pub before_sync: RefCell<Vec<Box<Trigger>>>,
    pub(super) branches: Branches,
    pub(super) process: RefCell<Weak<Process>>,
    pub(super) boot: Boot,
    /// Whether its process may end badly without ending the run.
    pub may_fail: Cell<bool>,
    /// How many of its processes have ended, and the status that `waitpid` would give for the last.
    pub(super) endings: Cell<(u64, c_int)>,
    pub(super) has_ended: Signal,
    /// The last lines that an executable has written, with their times, and where it has failed.
    pub output: RefCell<VecDeque<(u64, Vec<u8>)>>,
    pub backtrace: RefCell<String>,
}

impl Deref for Host {
    type Target = Machine;

    #[inline]
    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Host {
    pub(super) fn new(machine: Rc<Machine>, world: Rc<World>, boot: Boot) -> Self {
        Self {
            machine,
            world,
            pauses: Cell::new(0),
            held: RefCell::default(),
            chosen_clock: Cell::default(),
            clock_changed: Signal::default(),
            awaits_restart: Cell::new(false),
            before_sync: RefCell::default(),
            branches: Branches::default(),
            process: RefCell::default(),
            boot,
            may_fail: Cell::new(false),
            endings: Cell::new((0, libc::SIGKILL)),
            has_ended: Signal::default(),
            output: RefCell::default(),
            backtrace: RefCell::default(),
        }
    }

    #[inline]
    pub fn runs_executable(&self) -> bool {
        matches!(self.boot, Boot::Executable(_))
    }

    /// A line of an executable's output is an event. The last few are also kept whole.
    pub fn note_output(&self, line: &[u8]) {
        const MOST_LINES: usize = 10;
        self.note_text("> {s}", line, [0; 3]);
        let mut lines = self.output.borrow_mut();
        if lines.len() == MOST_LINES {
            lines.pop_front();
        }
        lines.push_back((self.world.now(), line.into()));
    }

    /// The process that is running. One that has been killed no longer counts.
    pub fn process(&self) -> Option<Rc<Process>> {
        self.process.borrow().upgrade()
    }

    pub fn is_the_test(&self) -> bool {
        self.index == 0
    }

    pub fn is_paused(&self) -> bool {
        self.pauses.get() > 0
    }

    pub fn kill(&self) {
        self.awaits_restart.set(false);
        if let Some(process) = self.process() {
            self.note_fault(format_args!("killed"));
            process.kill();
        }
    }

    /// `random` decides what the disk loses.
    pub fn crash(&self, random: &Random) {
        self.awaits_restart.set(false);
        if self.has_power.replace(false) {
            self.note_fault(format_args!("lost power"));
            self.power_cuts.set(self.power_cuts.get() + 1);
            self.process().inspect(|process| process.kill());
            self.cut_disk(random);
        }
    }

    /// Keeps its threads from running. Its kernel goes on, so packets still arrive.
    pub fn pause(self: &Rc<Self>, duration: u64) {
        self.note_fault(format_args!("paused for {}", Duration(duration)));
        self.pauses.set(self.pauses.get() + 1);
        let host = Rc::downgrade(self);
        self.world.call_after(duration, move || {
            let Some(host) = host.upgrade() else { return };
            host.pauses.set(host.pauses.get() - 1);
            host.release_held();
        });
    }

    /// Threads that are still paused come back here at their next turn.
    fn release_held(&self) {
        self.world.ready.borrow_mut().append(&mut self.held.borrow_mut());
    }

    /// What the clock of `until` shows now.
    #[inline]
    pub fn reading_for(&self, until: Until) -> u64 {
        if let Until::Calendar(_) = until { self.calendar() } else { self.monotonic() }
    }

    /// When the time comes by the monotonic clock, unless the calendar jumps.
    #[inline]
    pub fn deadline_of(&self, until: Until) -> u64 {
        match until {
            Until::Monotonic(time) | Until::Calendar(time @ FOREVER) => time,
            Until::Calendar(time) => {
                self.monotonic().saturating_add(time.saturating_sub(self.calendar()))
            }
        }
    }

    pub fn set_clock(&self, offset: i64, drift: i32) {
        let (sign, size) = (if offset < 0 { '-' } else { '+' }, Duration(offset.unsigned_abs()));
        self.note_fault(format_args!("clock off by {sign}{size}, drifting by {drift:+} ppm"));
        self.clock.set(self.world.now(), offset, drift);
        // Their deadlines now come at other true times.
        self.process().inspect(|process| process.wake_threads());
        self.clock_changed.notify();
    }
}
