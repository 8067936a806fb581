//! A host's hardware: its power, its clock, its ports and its disk.

use core::cell::Cell;
use core::ffi::CStr;
use core::fmt::{self, Display};
use std::ffi::CString;
use std::rc::Rc;

use super::clock::Clock;
use super::disk::{Disk, Losses};
use super::net::Bindings;
use super::words::{Bytes, Time};
use super::{Chance, Note, Random, Recent, Run, Subject, hash_of, number_for};

/// How much of a transfer a line of the trace shows, unless the trace is complete.
const SHOWN_BYTES: usize = 32;

pub struct Machine {
    pub run: Rc<Run>,
    /// Its place among the machines of the run. The test's is 0.
    pub index: u32,
    pub name: CString,
    pub power_cuts: Cell<u32>,
    pub has_power: Cell<bool>,
    /// Whether the trace or the scene of a fault may want its next event.
    pub(super) is_watched: Cell<bool>,
    pub clock: Clock,
    pub chance: Chance,
    pub recent: Recent,
    pub bindings: Bindings,
    pub disk: Disk,
}

/// The event at which a message was sent, for the timeline's arrow to its arrival.
#[derive(Clone, Copy)]
pub struct Sending(Option<u64>);

impl Machine {
    pub(super) fn new(run: Rc<Run>, index: u32, name: &CStr) -> Self {
        Self {
            index,
            name: name.into(),
            power_cuts: Cell::new(0),
            has_power: Cell::new(true),
            is_watched: Cell::new(run.tracer.is_some()),
            clock: Clock::default(),
            chance: Chance::new(&run.stream(hash_of(name.to_bytes())), run.faults.timing()),
            recent: Recent::default(),
            bindings: Bindings::default(),
            disk: Disk::new(),
            run,
        }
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
        self.note_about(what, Subject::Nothing, numbers);
    }

    pub fn note_text(&self, what: &'static str, text: &[u8], numbers: [i64; 3]) {
        self.run.digest.mix_bytes(text);
        self.note_about(what, Subject::text(text), numbers);
    }

    #[inline]
    pub fn note_about(&self, what: &'static str, subject: Subject, numbers: [i64; 3]) {
        self.note_transfer(what, subject, numbers, &[]);
    }

    /// `note_about`, for an event that has moved these bytes. They are only shown in the trace.
    #[inline(never)]
    pub fn note_transfer(
        &self,
        template: &'static str,
        subject: Subject,
        numbers: [i64; 3],
        bytes: &[u8],
    ) {
        let (digest, time, [a, b, c]) =
            (&self.run.digest, self.run.now(), numbers.map(|it| it as u64));
        let peer = match subject {
            Subject::Peer(ip, port) => u64::from(ip.to_bits()) << 16 | u64::from(port),
            _ => 0,
        };
        digest.mix(time ^ u64::from(self.index) << 48 ^ (template.len() as u64) << 40);
        digest.mix(a ^ peer << 16);
        digest.mix(b ^ c.rotate_left(32));
        let note = Note { time, template, numbers, subject };
        if self.is_watched.get() {
            self.show(&note, bytes);
        }
        self.recent.push(note);
    }

    #[cold]
    fn show(&self, note: &Note, bytes: &[u8]) {
        let wants_more = self.run.faults.witness(self.index, note);
        self.is_watched.set(wants_more || self.run.tracer.is_some());
        let most = if self.run.has_complete_trace() { usize::MAX } else { SHOWN_BYTES };
        self.trace(format_args!("{}{}", self.run.words(note), Bytes(bytes, most)));
    }

    /// Writes a line of the trace, if that is on.
    #[cold]
    pub fn trace(&self, event: fmt::Arguments) {
        if let Some(tracer) = self.run.tracer.as_ref().filter(|_| !self.run.is_over.get()) {
            let (time, digest) = (Time(self.run.now()), self.run.digest.get() as u32);
            match tracer.is_complete {
                true => (tracer.write)(format_args!("{time}  {self}: {event}")),
                false => (tracer.write)(format_args!("{time}  {digest:08x}  {self}: {event}")),
            }
        }
    }

    /// `note`, for a fault that was injected.
    pub fn note_fault(&self, what: fmt::Arguments) {
        let what = what.to_string();
        self.mark("faults", None, &what);
        self.note_text("{s}", what.as_bytes(), [0; 3]);
        self.run.faults.add_line(self.run.now(), &format!("{self}: {what}"), false);
    }

    /// `note_fault`, for a fault in the network that this host has made or is affected by. It is
    /// not among the host's last events, which it would crowd out.
    pub fn note_link(&self, what: fmt::Arguments) {
        let (digest, time, text) = (&self.run.digest, self.run.now(), what.to_string());
        digest.mix(time);
        digest.mix_bytes(text.as_bytes());
        self.trace(what);
        self.run.faults.add_line(time, &text, false);
    }

    /// Whether a fault strikes now that does so this many times in a million. If so, and if it is
    /// one of the first few, `note` is called.
    #[inline]
    pub fn suffers(&self, (random, ppm): (&Random, u32), peer: &Self, note: impl FnOnce()) -> bool {
        ppm > 0 && random.hit(ppm).is_some_and(|bits| self.inject_frequent(bits, peer, note))
    }

    #[cold]
    fn inject_frequent(&self, bits: u64, peer: &Self, note: impl FnOnce()) -> bool {
        let (faults, hosts) = (&self.run.faults, [self, peer]);
        let hosts = &hosts[..1 + usize::from(peer.index != self.index)];
        faults.inject(number_for(bits), hosts, || _ = faults.lists_frequent().then(note))
    }

    /// Does to the disk what a power cut does. If the test has asked for the cut, what is lost is
    /// a fault of its own. Without that, the disk has saved everything just in time.
    pub fn cut_disk(&self, random: &Random) {
        let (faults, number) = (&self.run.faults, number_for(random.next()));
        let is_injected = faults.current.get().is_some();
        let mut lost =
            Losses { others: self.run.tracer.as_ref().map(|_| Vec::new()), ..Losses::default() };
        self.disk.crash((is_injected || faults.allows(number)).then_some(random), &mut lost);
        let more = (lost.left_out > 0)
            .then(|| format!("{} more ranges and names, which the trace lists", lost.left_out));
        let note = || {
            let all = lost.lines.iter().chain(lost.others.iter().flatten());
            all.for_each(|what| self.trace(format_args!("lost {what}")));
            for what in lost.lines.iter().chain(&more) {
                faults.add_line(self.run.now(), &format!("{self}: lost {what}"), true);
            }
        };
        if is_injected || lost.lines.is_empty() || !faults.inject(number, &[self], note) {
            note();
        }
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
