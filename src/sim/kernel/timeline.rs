//! The timeline of a run, which `XCO_TRACE` asks for. The schedulers of all hosts add their steps
//! to it, and this file adds the messages and the faults. Nothing here affects the run.

use core::cell::Cell;
use core::fmt::Display;
use core::iter::empty;

use super::{Simulation, outside};
use crate::ptr::Ptr;
use crate::sched::observe::timeline::{NO_EVENT, Timeline};
use crate::sched::observe::{Reports, write_timeline};
use crate::sched::sys::{Owned, Result};
use crate::sim::model::Marker;

pub struct Recorder {
    timeline: Timeline,
    file: Owned,
    last_reading: Cell<u64>,
}

impl Recorder {
    /// Each run replaces the file.
    pub fn from_environment() -> Result<Option<Self>> {
        let Reports { settings, trace_file, .. } = Reports::of_timeline(true)?;
        let Some(file) = trace_file else { return Ok(None) };
        let timeline = Timeline::new();
        timeline.reset(settings.events, 0)?;
        Ok(Some(Self { timeline, file, last_reading: Cell::new(0) }))
    }

    pub fn timeline(&self) -> Ptr<Timeline> {
        // SAFETY: it changes only through its cells, and each scheduler's driver keeps the world.
        unsafe { Ptr::from_raw((&raw const self.timeline).cast_mut()) }
    }

    /// Steps take no simulated time. So that they keep their order, each reading is at least a
    /// nanosecond after the one before.
    pub fn read_clock(&self, now: u64) -> u64 {
        self.last_reading.set(now.max(self.last_reading.get().saturating_add(1)));
        self.last_reading.get()
    }
}

impl Simulation {
    pub fn save_timeline(&self) {
        if let (Some(recorder), Ok(hosts)) = (&self.world.recorder, self.hosts.try_borrow()) {
            let (Recorder { timeline, file, .. }, now) =
                (&**recorder, recorder.read_clock(self.world.now()));
            // With no thread running, a real descriptor is not taken for a simulated one.
            let running = self.world.running.take();
            let names = hosts.iter().map(|host| &host.machine);
            outside(|| Reports::note_write(write_timeline(timeline, file.0, now, names, empty())));
            self.world.running.set(running);
        }
    }
}

impl Marker for Recorder {
    fn mark(
        &self,
        track: (u32, &'static str),
        now: u64,
        cause: Option<u64>,
        words: &dyn Display,
    ) -> u64 {
        self.timeline.mark(track, self.read_clock(now), cause.unwrap_or(NO_EVENT), words)
    }
}
