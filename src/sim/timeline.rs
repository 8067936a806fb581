//! The timeline of a run, which `XCO_TRACE` asks for. The schedulers of all hosts add their steps
//! to it, and this file adds the messages and the faults. Nothing here affects the run.

use core::cell::Cell;
use core::fmt::Display;
use core::iter::empty;

use super::{Host, Result, World, outside, world};
use crate::ptr::Ptr;
use crate::sched::observe::timeline::{NO_EVENT, Timeline};
use crate::sched::observe::{Reports, write_timeline};
use crate::sched::sys::Owned;

pub(super) struct Recorder {
    timeline: Timeline,
    file: Owned,
    last_reading: Cell<u64>,
}

/// The event at which a message was sent, for the arrow to its arrival.
#[derive(Clone, Copy)]
pub(super) struct Sending(u64);

impl Recorder {
    /// Each run replaces the file.
    pub(super) fn from_environment() -> Result<Option<Self>> {
        let Reports { settings, trace_file, .. } = Reports::of_timeline(true)?;
        let Some(file) = trace_file else { return Ok(None) };
        let timeline = Timeline::new();
        timeline.reset(settings.events, 0)?;
        Ok(Some(Self { timeline, file, last_reading: Cell::new(0) }))
    }

    pub(super) fn timeline(&self) -> Ptr<Timeline> {
        // SAFETY: it changes only through its cells, and the world outlives its schedulers.
        unsafe { Ptr::from_raw((&raw const self.timeline).cast_mut()) }
    }

    /// Steps take no simulated time. So that they keep their order, each reading is at least a
    /// nanosecond after the one before.
    fn read_clock(&self, now: u64) -> u64 {
        self.last_reading.set(now.max(self.last_reading.get().saturating_add(1)));
        self.last_reading.get()
    }
}

/// The time on the timeline, if this thread runs a simulation that has one.
#[inline]
pub(crate) fn clock() -> Option<u64> {
    let world = world::active()?;
    Some(world.recorder.as_ref()?.read_clock(world.now()))
}

impl World {
    pub(super) fn save_timeline(&self) {
        if let (Some(recorder), Ok(hosts)) = (&self.recorder, self.hosts.try_borrow()) {
            let (Recorder { timeline, file, .. }, now) =
                (recorder, recorder.read_clock(self.now()));
            // With no thread running, a real descriptor is not taken for a simulated one.
            let running = self.running.take();
            outside(|| {
                Reports::note_write(write_timeline(timeline, file.0, now, hosts.iter(), empty()))
            });
            self.running.set(running);
        }
    }
}

impl Host {
    #[inline]
    fn mark(&self, track: &'static str, cause: u64, words: impl Display) -> u64 {
        let recorder = self.world.recorder.as_ref().filter(|_| !self.world.is_over());
        recorder.map_or(NO_EVENT, |recorder| {
            let now = recorder.read_clock(self.world.now());
            recorder.timeline.mark((self.index, track), now, cause, words)
        })
    }

    pub(super) fn mark_fault(&self, what: &str) {
        self.mark("faults", NO_EVENT, what);
    }

    #[inline]
    pub(super) fn mark_sending(&self, to: &Host, what: impl Display) -> Sending {
        Sending(self.mark("network", NO_EVENT, format_args!("{what} to {to}")))
    }

    #[inline]
    pub(super) fn mark_arrival(&self, from: &Host, what: impl Display, sending: Sending) {
        self.mark("network", sending.0, format_args!("{what} from {from}"));
    }
}
