//! A host's hardware: its power, its clock, its ports and its disk.

use core::cell::Cell;
use core::ffi::CStr;
use core::fmt::{self, Display};
use std::ffi::CString;
use std::rc::Rc;

use super::clock::Clock;
use super::disk::Disk;
use super::net::Bindings;
use super::words::Time;
use super::{Fault, Recent, Run, Words};

pub struct Machine {
    pub run: Rc<Run>,
    /// Its place among the machines of the run. The test's is 0.
    pub index: u32,
    pub name: CString,
    pub power_cuts: Cell<u32>,
    pub has_power: Cell<bool>,
    pub clock: Clock,
    pub recent: Recent,
    pub bindings: Bindings,
    pub disk: Disk,
}

/// The event at which a message was sent, for the timeline's arrow to its arrival.
#[derive(Clone, Copy)]
pub struct Sending(Option<u64>);

impl Machine {
    pub(super) fn new(run: Rc<Run>, index: u32, name: &CStr) -> Self {
        let (power_cuts, clock, recent, bindings) = Default::default();
        let (name, has_power, disk) = (name.into(), Cell::new(true), Disk::new());
        Self { run, index, name, power_cuts, has_power, clock, recent, bindings, disk }
    }

    pub fn has_power(&self) -> bool {
        self.has_power.get()
    }

    /// `CLOCK_MONOTONIC`, which is also the clock of its schedulers.
    #[inline]
    pub fn monotonic(&self) -> u64 {
        self.clock.monotonic(self.run.now())
    }

    /// Nanoseconds since 1970.
    pub fn calendar(&self) -> u64 {
        self.clock.calendar(self.run.now())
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
        let (journal, now) = (&self.run.journal, self.run.now());
        journal.mix(now ^ u64::from(self.index) << 48 ^ (what.len() as u64) << 40);
        numbers.into_iter().for_each(|number| journal.mix(number as u64));
        if !text.is_empty() {
            journal.mix_bytes(text);
        }
        self.recent.push(now, what, text, numbers);
        if self.run.tracer.is_some() {
            self.trace(format_args!("{}", Words(what, text, numbers)));
        }
    }

    /// Writes a line of the trace, if that is on.
    #[cold]
    pub fn trace(&self, event: fmt::Arguments) {
        if let Some(tracer) = self.run.tracer.as_ref().filter(|_| !self.run.is_over.get()) {
            let (time, digest) = (Time(self.run.now()), self.run.journal.digest() as u32);
            tracer(format_args!("{time}  {digest:08x}  {self}: {event}"));
        }
    }

    /// `note`, for a fault that was injected.
    pub fn note_fault(&self, what: fmt::Arguments) {
        let (time, what) = (self.run.now(), what.to_string());
        self.mark("faults", None, &what);
        self.note_text("{s}", what.as_bytes(), [0; 3]);
        self.run.journal.add_fault(Fault { time, text: format!("{self}: {what}") });
    }

    /// `note_fault`, for a change to the network that this host has made or is affected by. It is
    /// not among the host's last events, which it would crowd out.
    pub fn note_link(&self, what: fmt::Arguments) {
        let (journal, time, text) = (&self.run.journal, self.run.now(), what.to_string());
        journal.mix(time);
        journal.mix_bytes(text.as_bytes());
        self.trace(what);
        journal.add_fault(Fault { time, text });
    }

    #[inline]
    fn mark(&self, track: &'static str, cause: Option<u64>, words: impl Display) -> Option<u64> {
        let marker = self.run.marker.as_ref().filter(|_| !self.run.is_over.get())?;
        Some(marker.mark((self.index, track), self.run.now(), cause, &words))
    }

    #[inline]
    pub fn mark_sending(&self, to: &Self, what: impl Display) -> Sending {
        Sending(self.mark("network", None, format_args!("{what} to {to}")))
    }

    #[inline]
    pub fn mark_arrival(&self, from: &Self, what: impl Display, sending: Sending) {
        self.mark("network", sending.0, format_args!("{what} from {from}"));
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name.to_str().unwrap_or("?"))
    }
}
