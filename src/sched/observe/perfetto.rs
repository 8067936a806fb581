//! Writing a timeline as a Perfetto trace. A trace is a row of packets, each of which describes a
//! track or puts an event on one. Its reader sorts them by time.

use core::ffi::c_int;
use core::fmt::Display;
use core::hash::{BuildHasher, BuildHasherDefault, Hash};
use std::collections::HashMap;
use std::hash::DefaultHasher;

use super::protobuf::{LONGEST_FIELD, Writer};
use super::text::Text;
use super::timeline::{Event, NO_EVENT, Source, Step, Then, Timeline};
use crate::sched::fiber::Name;
use crate::sched::sys::{Errno, Result, inspect};

// The numbers of fields and enumerators in perfetto_trace.proto.
const TRACE_PACKET: u64 = 1;
const PACKET_TIMESTAMP: u64 = 8;
const PACKET_SEQUENCE: u64 = 10;
const PACKET_EVENT: u64 = 11;
const PACKET_TRACK: u64 = 60;
const TRACK_UUID: u64 = 1;
const TRACK_NAME: u64 = 2;
const TRACK_PARENT: u64 = 5;
const TRACK_CHILD_ORDERING: u64 = 11;
const TRACK_RANK: u64 = 12;
const ORDERING_EXPLICIT: u64 = 3;
const EVENT_TYPE: u64 = 9;
const EVENT_TRACK: u64 = 11;
const EVENT_NAME: u64 = 23;
const EVENT_FLOW: u64 = 47;
const EVENT_FLOW_END: u64 = 48;
const TYPE_BEGIN: u64 = 1;
const TYPE_END: u64 = 2;
const TYPE_INSTANT: u64 = 3;

/// As many as fit in a packet, at ten bytes each.
const MOST_ARROWS: usize = (LONGEST_FIELD - 256) / 10;

type Hasher = BuildHasherDefault<DefaultHasher>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Group(u32),
    /// Fiber 0 is the scheduler itself.
    Fiber(Source, u64),
    Marks(u32, &'static str),
}

/// How far a track has been drawn.
#[derive(Default)]
struct Pen<'a> {
    name: Name,
    /// The fiber has been in this wait since then.
    wait: Option<(u64, &'a [u8])>,
}

/// A fiber that exists while the trace is written.
pub(crate) struct Live {
    pub(super) source: Source,
    pub(super) fiber: u64,
    pub(super) name: Name,
    pub(super) ready: Option<u64>,
    pub(super) then: Then,
}

struct Trace<'a> {
    out: Writer,
    /// Keeps our identifiers apart from those of others who write to the file.
    salt: u64,
    since: u64,
    first_event: u64,
    /// The numbers of a cause and of its effect, sorted.
    arrows: Vec<(u64, u64)>,
    tracks: HashMap<Track, Pen<'a>, Hasher>,
}

impl<'a> Trace<'a> {
    fn id(&self, of: impl Hash) -> u64 {
        Hasher::new().hash_one((self.salt, of))
    }

    fn pen(&mut self, track: Track) -> Result<&mut Pen<'a>> {
        self.tracks.try_reserve(1)?;
        Ok(self.tracks.entry(track).or_default())
    }

    fn describe(&mut self, track: Track, name: impl Display) -> Result<()> {
        let (group, rank) = match track {
            Track::Group(_) => (None, 0),
            Track::Fiber(source, fiber) => (Some(source.group), fiber.min(i32::MAX as u64 - 1) + 1),
            Track::Marks(group, _) => (Some(group), 0),
        };
        let (id, parent) = (self.id(track), group.map(|group| self.id(Track::Group(group))));
        self.out.outer_message(TRACE_PACKET, |packet| {
            packet.message(PACKET_TRACK, |out| {
                out.number(TRACK_UUID, id);
                out.bytes(TRACK_NAME, Text::<128>::new(name).as_bytes());
                out.number(TRACK_RANK, rank);
                match parent {
                    Some(parent) => out.number(TRACK_PARENT, parent),
                    None => out.number(TRACK_CHILD_ORDERING, ORDERING_EXPLICIT),
                }
            });
        })
    }

    /// The last argument is the number of this event and that of its cause, for the arrows.
    fn event(
        &mut self,
        (track, time): (Track, u64),
        kind: u64,
        name: &[u8],
        (number, cause): (u64, u64),
    ) -> Result<()> {
        let (track, flows) = (self.id(track), self.id("flows"));
        let first = self.arrows.partition_point(|&(from, _)| from < number);
        let effects = self.arrows[first..].iter().take_while(|&&(from, _)| from == number);
        self.out.outer_message(TRACE_PACKET, |packet| {
            packet.number(PACKET_TIMESTAMP, time);
            packet.number(PACKET_SEQUENCE, 1);
            packet.message(PACKET_EVENT, |out| {
                out.number(EVENT_TYPE, kind);
                out.number(EVENT_TRACK, track);
                if kind != TYPE_END {
                    out.bytes(EVENT_NAME, name);
                }
                for &(_, effect) in effects.take(MOST_ARROWS) {
                    out.fixed(EVENT_FLOW, flows ^ effect);
                }
                if cause >= self.first_event {
                    out.fixed(EVENT_FLOW_END, flows ^ number);
                }
            });
        })
    }

    fn slice(&mut self, track: Track, name: &[u8], start: u64, end: u64) -> Result<()> {
        let start = start.max(self.since);
        if start >= end {
            return Ok(());
        }
        self.event((track, start), TYPE_BEGIN, name, (NO_EVENT, NO_EVENT))?;
        self.event((track, end), TYPE_END, b"", (NO_EVENT, NO_EVENT))
    }

    fn end_wait(&mut self, track: Track, time: u64) -> Result<()> {
        let wait = self.pen(track)?.wait.take();
        wait.map_or(Ok(()), |(start, name)| self.slice(track, name, start, time))
    }

    fn step(&mut self, number: u64, step: &'a Step) -> Result<()> {
        let track = Track::Fiber(step.source, step.fiber);
        self.end_wait(track, step.ready)?;
        self.slice(track, b"ready", step.ready, step.start)?;
        let name = if step.fiber == 0 { &b"state machine"[..] } else { b"running" };
        self.event((track, step.start), TYPE_BEGIN, name, (number, step.cause))?;
        self.event((track, step.end), TYPE_END, b"", (NO_EVENT, NO_EVENT))?;
        let pen = self.pen(track)?;
        pen.name = step.name;
        if let Then::Waits(text) = &step.then {
            pen.wait = Some((step.end, text.as_bytes()));
        }
        Ok(())
    }

    /// Ends the waits of the fibers of those schedulers that `is_meant` accepts.
    fn end_waits(&mut self, is_meant: impl Fn(Source) -> bool, time: u64) -> Result<()> {
        let mut tracks = core::mem::take(&mut self.tracks);
        for (&track, pen) in &mut tracks {
            if matches!(track, Track::Fiber(source, _) if is_meant(source))
                && let Some((start, name)) = pen.wait.take()
            {
                self.slice(track, name, start, time)?;
            }
        }
        self.tracks = tracks;
        Ok(())
    }

    fn find_arrows(&mut self, events: &[Event]) -> Result<()> {
        for (number, event) in (self.first_event..).zip(events) {
            if let Event::Step(Step { cause, .. }) | Event::Mark { cause, .. } = *event
                && cause >= self.first_event
            {
                self.arrows.try_reserve(1)?;
                self.arrows.push((cause, number));
            }
        }
        self.arrows.sort_unstable();
        Ok(())
    }

    fn draw(&mut self, number: u64, event: &'a Event) -> Result<()> {
        match *event {
            Event::Step(ref step) => self.step(number, step),
            Event::Idle { source, start, end } => {
                self.pen(Track::Fiber(source, 0))?;
                self.slice(Track::Fiber(source, 0), b"idle", start, end)
            }
            Event::Freed { source, time } => self.end_waits(|other| other == source, time),
            Event::Mark { group, track, time, cause, ref text } => {
                let track = Track::Marks(group, track);
                self.pen(track)?;
                self.event((track, time), TYPE_INSTANT, text.as_bytes(), (number, cause))
            }
        }
    }

    /// Draws what the fiber has done since its last step, which may have left the ring long ago.
    fn draw_live(&mut self, live: &Live, now: u64) -> Result<()> {
        let track = Track::Fiber(live.source, live.fiber);
        let is_new = !self.tracks.contains_key(&track);
        self.pen(track)?.name = live.name;
        match (live.ready, &live.then) {
            (Some(ready), _) => {
                self.end_wait(track, ready)?;
                self.slice(track, b"ready", ready, now)
            }
            (None, Then::Waits(text)) if is_new => self.slice(track, text.as_bytes(), 0, now),
            (None, _) => Ok(()),
        }
    }

    fn describe_tracks(&mut self) -> Result<()> {
        for (track, Pen { name, .. }) in core::mem::take(&mut self.tracks) {
            match track {
                Track::Fiber(_, 0) => self.describe(track, "scheduler")?,
                Track::Fiber(_, id) if name == Name::default() => {
                    self.describe(track, format_args!("fiber {id}"))?
                }
                Track::Fiber(_, id) => self.describe(track, format_args!("{name} ({id})"))?,
                Track::Marks(_, name) => self.describe(track, name)?,
                Track::Group(_) => {}
            }
        }
        Ok(())
    }
}

fn end_of(event: &Event) -> u64 {
    match *event {
        Event::Step(Step { end, .. }) | Event::Idle { end, .. } => end,
        Event::Freed { time, .. } | Event::Mark { time, .. } => time,
    }
}

/// Writes the events and forgets them. They are kept if that fails.
pub(crate) fn write(
    timeline: &Timeline,
    fd: c_int,
    now: u64,
    groups: impl Iterator<Item = impl Display>,
    live: impl Iterator<Item = Live>,
) -> Result<()> {
    let (first_event, events) = timeline.in_order().ok_or(Errno::BUSY)?;
    let lost_until = events.first().filter(|_| events.len() == timeline.capacity()).map(end_of);
    let mut trace = Trace {
        out: Writer::new(fd)?,
        salt: u64::from(inspect::process_id()) << 32 | u64::from(timeline.serial),
        since: lost_until.unwrap_or(timeline.since.get()),
        first_event,
        arrows: Vec::new(),
        tracks: HashMap::default(),
    };
    trace.find_arrows(&events)?;
    for (index, name) in (0..).zip(groups) {
        trace.describe(Track::Group(index), name)?;
    }
    for (number, event) in (first_event..).zip(events.iter()) {
        trace.draw(number, event)?;
    }
    for fiber in live {
        trace.draw_live(&fiber, now)?;
    }
    trace.end_waits(|_| true, now)?;
    trace.describe_tracks()?;
    trace.out.flush()?;
    drop(trace);
    drop(events);
    timeline.clear(now);
    Ok(())
}
