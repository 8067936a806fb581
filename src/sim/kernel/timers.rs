//! Timers, which lie behind `alarm`, `timer_create` and timer descriptors.
//!
//! As on Linux, a periodic timer asks for its next event only once somebody has taken note of the
//! last. So one that nobody reads costs nothing.

use core::cell::Cell;
use core::ffi::c_int;
use std::rc::{Rc, Weak};

use super::{Host, Until};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::{Alarm, Event, Observer, Watcher};

/// The time to the next expiry, which is 0 if there is none, and that between later ones.
#[derive(Clone, Copy, Default)]
pub struct Setting {
    pub value: u64,
    pub interval: u64,
}

type OnExpiry = dyn Fn(&Rc<Timer>);

pub struct Timer {
    this: Weak<Self>,
    host: Rc<Host>,
    next: Cell<Option<Until>>,
    interval: Cell<u64>,
    /// The true time of its earliest event.
    alarm: Cell<u64>,
    /// Whether `on_expiry` has been called, and nobody has taken the expiries since.
    has_told: Cell<bool>,
    /// How many expiries its last signal stood for, beyond the first.
    pub overrun: Cell<c_int>,
    on_expiry: Box<OnExpiry>,
}

impl Timer {
    pub fn new(host: &Rc<Host>, on_expiry: impl Fn(&Rc<Self>) + 'static) -> Rc<Self> {
        let (next, interval, has_told, overrun) = Default::default();
        let (host, alarm, on_expiry) = (host.clone(), Cell::new(FOREVER), Box::new(on_expiry));
        let timer = Rc::new_cyclic(|this| Self {
            this: this.clone(),
            host,
            next,
            interval,
            alarm,
            has_told,
            overrun,
            on_expiry,
        });
        timer.changed(0);
        timer
    }

    /// Returns what it was set to. Expiries that nobody has taken are forgotten.
    pub fn set(&self, next: Option<Until>, interval: u64) -> Setting {
        let old = self.setting();
        self.next.set(next);
        self.interval.set(interval);
        self.has_told.set(false);
        self.set_alarm();
        old
    }

    /// How long ago the next expiry that nobody has taken was.
    fn lateness(&self) -> Option<u64> {
        let next = self.next.get()?;
        self.host.reading_for(next).checked_sub(next.time())
    }

    pub fn setting(&self) -> Setting {
        let interval = self.interval.get();
        let value = match (self.next.get(), self.lateness()) {
            (Some(next), None) => next.time() - self.host.reading_for(next),
            (_, Some(late)) if interval > 0 => interval - late % interval,
            _ => 0,
        };
        Setting { value, interval }
    }

    pub fn has_expired(&self) -> bool {
        self.lateness().is_some()
    }

    /// How many times it has expired since this was last called.
    pub fn take_expiries(&self) -> u64 {
        let Some(late) = self.lateness() else { return 0 };
        let interval = self.interval.get();
        let count = late.checked_div(interval).unwrap_or(0) + 1;
        let next = self.next.get().filter(|_| interval > 0);
        self.set(next.map(|next| next.later_by(count.saturating_mul(interval))), interval);
        count
    }

    /// For the delivery of its signal. Gives the overrun, or `None` if it has been set since.
    pub(super) fn take_for_signal(&self) -> Option<c_int> {
        self.has_told.replace(false).then(|| {
            let more = self.take_expiries().saturating_sub(1);
            self.overrun.set(more.try_into().unwrap_or(c_int::MAX));
            self.set_alarm();
            self.overrun.get()
        })
    }

    /// The true time at which to call `on_expiry`.
    fn due(&self) -> u64 {
        let next = self.next.get().filter(|_| !self.has_told.get());
        next.map_or(FOREVER, |next| self.host.clock.true_time_of(self.host.deadline_of(next)))
    }

    fn set_alarm(&self) {
        let due = self.due();
        if due < self.alarm.get() {
            self.alarm.set(due);
            self.host.world.events.schedule(due, Event::Alarm(self.this.clone()));
        }
    }
}

impl Alarm for Timer {
    /// An event that is out of date does not move the clock.
    fn ring(&self, time: u64) {
        if time == self.alarm.get() {
            self.alarm.set(FOREVER);
        }
        if self.due() > time.max(self.host.world.now()) {
            self.set_alarm();
        } else if self.host.world.advance_to(time) {
            self.has_told.set(true);
            self.this.upgrade().inspect(&self.on_expiry);
        }
    }
}

/// The host's clock has been set.
impl Observer for Timer {
    fn changed(&self, _: u64) {
        self.host.clock_changed.watch(Watcher(self.this.clone(), 0));
        self.has_told.set(self.has_told.get() && self.has_expired());
        self.set_alarm();
    }
}
