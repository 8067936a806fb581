//! Machines. A host outlives the processes that run on it, one after another.

use core::cell::{Cell, RefCell};
use core::ffi::CStr;
use core::fmt::{self, Write};
use std::ffi::CString;
use std::rc::Rc;

use super::clock::Clock;
use super::journal::{Fault, Recent, Words};
use super::net::Bindings;
use super::output::{Duration, Output, Time};
use super::process::Program;
use super::thread::Thread;
use super::{Errno, Process, Result, World, disk};

pub struct Host {
    pub world: &'static World,
    /// Its place among the world's hosts. The test's is 0.
    pub(super) index: u32,
    pub(super) power_cuts: Cell<u32>,
    has_power: Cell<bool>,
    /// How many pauses are in force, and the threads that wait for their end.
    pauses: Cell<u32>,
    pub(super) held: RefCell<Vec<Rc<Thread>>>,
    pub(super) clock: Clock,
    /// The offset and drift that the test has set, to which `xco_sim_chaos` returns the clock.
    pub(super) chosen_clock: Cell<(i64, i32)>,
    /// Whether `xco_sim_chaos` has stopped it, and the test has not stopped or started it since.
    pub(super) awaits_restart: Cell<bool>,
    pub(super) recent: Recent,
    /// The process that is running. One that has been killed no longer counts.
    pub(super) process: Cell<Option<&'static Process>>,
    pub(super) program: Program,
    pub(super) bindings: Bindings,
    pub name: CString,
    pub disk: disk::Disk,
}

impl Host {
    pub(super) fn new(world: &'static World, index: u32, name: &CStr, program: Program) -> Self {
        Self {
            world,
            index,
            power_cuts: Cell::new(0),
            has_power: Cell::new(true),
            pauses: Cell::new(0),
            held: RefCell::default(),
            clock: Clock::default(),
            chosen_clock: Cell::new((0, 0)),
            awaits_restart: Cell::new(false),
            recent: Recent::default(),
            process: Cell::new(None),
            program,
            bindings: Bindings::default(),
            name: name.into(),
            disk: disk::Disk::new(),
        }
    }

    pub(super) fn is_the_test(&self) -> bool {
        self.index == 0
    }

    pub(super) fn has_power(&self) -> bool {
        self.has_power.get()
    }

    pub(super) fn is_paused(&self) -> bool {
        self.pauses.get() > 0
    }

    /// `CLOCK_MONOTONIC`, which is also the clock of its schedulers.
    #[inline]
    pub(super) fn monotonic(&self) -> u64 {
        self.clock.monotonic(self.world.now())
    }

    /// Nanoseconds since 1970.
    pub fn calendar(&self) -> u64 {
        self.clock.calendar(self.world.now())
    }

    /// Adds an event to the digest, and to the last events of this host. See `Note` for `what`.
    pub fn note(&self, what: &'static str, numbers: [i64; 3]) {
        self.record(what, b"", numbers);
    }

    pub fn note_text(&self, what: &'static str, text: &[u8], numbers: [i64; 3]) {
        self.record(what, text, numbers);
    }

    #[inline(always)]
    fn record(&self, what: &'static str, text: &[u8], numbers: [i64; 3]) {
        let (journal, now) = (&self.world.journal, self.world.now());
        journal.mix(now ^ u64::from(self.index) << 48 ^ (what.len() as u64) << 40);
        numbers.into_iter().for_each(|number| journal.mix(number as u64));
        if !text.is_empty() {
            journal.mix_bytes(text);
        }
        self.recent.push(now, what, text, numbers);
        if journal.trace.is_some() {
            self.trace(format_args!("{}", Words(what, text, numbers)));
        }
    }

    /// Writes a line of the trace, if that is on.
    #[cold]
    pub(super) fn trace(&self, event: fmt::Arguments) {
        let (journal, time) = (&self.world.journal, Time(self.world.now()));
        if let Some(fd) = journal.trace.filter(|_| !self.world.is_over()) {
            let digest = journal.digest() as u32;
            let _ = writeln!(Output::to(fd), "{time}  {digest:08x}  {self}: {event}");
        }
    }

    /// `note`, for a fault that was injected.
    pub fn note_fault(&self, what: fmt::Arguments) {
        let (time, what) = (self.world.now(), what.to_string());
        self.mark_fault(&what);
        self.note_text("{s}", what.as_bytes(), [0; 3]);
        self.world
            .journal
            .faults
            .borrow_mut()
            .push(Fault { time, text: format!("{self}: {what}") });
    }

    /// `note_fault`, for a change to the network that this host has made or is affected by. It is
    /// not among the host's last events, which it would crowd out.
    pub(super) fn note_link(&self, what: fmt::Arguments) {
        let (journal, time, text) = (&self.world.journal, self.world.now(), what.to_string());
        journal.mix(time);
        journal.mix_bytes(text.as_bytes());
        self.trace(what);
        journal.faults.borrow_mut().push(Fault { time, text });
    }

    /// Turns the host on, if it is off, and starts its program.
    pub(super) fn boot(&'static self) -> Result<()> {
        if self.process.get().is_some() {
            return Err(Errno::BUSY);
        }
        Process::start(self)?;
        self.awaits_restart.set(false);
        if !self.has_power.replace(true) {
            self.world.links.retry();
        }
        Ok(())
    }

    pub(super) fn restart(&'static self) -> Result<()> {
        self.boot().inspect(|()| self.note_fault(format_args!("restarted")))
    }

    pub(super) fn kill(&self) {
        self.awaits_restart.set(false);
        if let Some(process) = self.process.get() {
            self.note_fault(format_args!("killed"));
            process.kill();
        }
    }

    pub(super) fn crash(&'static self) {
        self.awaits_restart.set(false);
        if self.has_power.replace(false) {
            self.note_fault(format_args!("lost power"));
            self.power_cuts.set(self.power_cuts.get() + 1);
            self.process.get().inspect(|process| process.kill());
            self.disk.crash(&self.world.random);
        }
    }

    /// Keeps its threads from running. Its kernel goes on, so packets still arrive.
    pub(super) fn pause(&'static self, duration: u64) {
        self.note_fault(format_args!("paused for {}", Duration(duration)));
        self.pauses.set(self.pauses.get() + 1);
        self.world.call_after(duration, || {
            self.pauses.set(self.pauses.get() - 1);
            self.release_held();
        });
    }

    /// Threads that are still paused come back here at their next turn.
    pub(super) fn release_held(&self) {
        self.world.ready.borrow_mut().append(&mut self.held.borrow_mut());
    }

    pub(super) fn set_clock(&self, offset: i64, drift: i32) {
        let (sign, size) = (if offset < 0 { '-' } else { '+' }, Duration(offset.unsigned_abs()));
        self.note_fault(format_args!("clock off by {sign}{size}, drifting by {drift:+} ppm"));
        self.clock.set(self.world.now(), offset, drift);
        // Their deadlines now come at other true times.
        self.process.get().inspect(|process| process.wake_threads());
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name.to_str().unwrap_or("?"))
    }
}
