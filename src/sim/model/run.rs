//! What all parts of one run share: the time, the chance, the events, the wires and the faults.

use core::cell::{Cell, RefCell};
use core::ffi::CStr;
use core::fmt::{self, Display};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::net::{Links, MAX_HOSTS, index_at};
use super::notes::Words;
use super::{Digest, Event, Events, Faults, Machine, Note, Random, fail_if};
use crate::sched::sys::Result;

/// Gets a line for every event.
pub struct Tracer {
    pub write: Box<dyn Fn(fmt::Arguments)>,
    /// Whether the lines have all that goes into the digest, in place of the digest itself.
    pub is_complete: bool,
}

/// Draws events on a timeline.
pub trait Marker {
    /// Adds an event to a track of the machine with that index, and returns its number. `cause` is
    /// that of the event which led to it.
    fn mark(
        &self,
        track: (u32, &'static str),
        now: u64,
        cause: Option<u64>,
        words: &dyn Display,
    ) -> u64;
}

pub struct Run {
    now: Cell<u64>,
    /// Once it is set, nothing more is traced, and no more faults are injected.
    pub is_over: Cell<bool>,
    /// Only its streams are drawn from.
    seed: Random,
    pub digest: Digest,
    pub faults: Faults,
    pub events: Events,
    pub links: Links,
    pub tracer: Option<Tracer>,
    pub marker: Option<Rc<dyn Marker>>,
    machines: RefCell<Vec<Weak<Machine>>>,
    names: RefCell<BTreeMap<Box<[u8]>, u32>>,
}

impl Run {
    pub fn new(
        seed: u64,
        (links, faults): (Links, Faults),
        tracer: Option<Tracer>,
        marker: Option<Rc<dyn Marker>>,
    ) -> Self {
        let (now, is_over, events, machines, names) = Default::default();
        let (digest, seed) = (Digest::new(seed), Random::new(seed));
        Self { now, is_over, seed, digest, faults, events, links, tracer, marker, machines, names }
    }

    /// The stream of chance that the seed has for this key.
    pub fn stream(&self, key: u64) -> Random {
        self.seed.stream(key)
    }

    #[inline]
    pub fn has_complete_trace(&self) -> bool {
        self.tracer.as_ref().is_some_and(|tracer| tracer.is_complete)
    }

    /// The event in words, with hosts by their names.
    pub fn words<'a>(&'a self, note: &'a Note) -> impl Display + 'a {
        struct Named<'a>(&'a Run, &'a Note);
        impl Display for Named<'_> {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                let name = |out: &mut fmt::Formatter, ip| match index_at(ip)
                    .and_then(|index| self.0.machine(index))
                {
                    Some(host) => write!(out, "{host}"),
                    None => write!(out, "{ip}"),
                };
                Words(self.1, &name).fmt(out)
            }
        }
        Named(self, note)
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.now.get()
    }

    /// The time never goes back.
    #[inline]
    pub fn move_clock_to(&self, time: u64) {
        self.now.set(self.now().max(time));
    }

    #[inline]
    pub fn after(&self, duration: u64) -> u64 {
        self.now().saturating_add(duration)
    }

    pub fn call_after(&self, duration: u64, action: impl FnOnce() + 'static) {
        self.events.schedule(self.after(duration), Event::Call(Box::new(action)));
    }

    pub fn add_machine(self: &Rc<Self>, name: &CStr) -> Result<Rc<Machine>> {
        let mut machines = self.machines.borrow_mut();
        fail_if(self.index_of(name.to_bytes()).is_some(), libc::EEXIST)?;
        fail_if(machines.len() == MAX_HOSTS, libc::ENOSPC)?;
        let machine = Rc::new(Machine::new(self.clone(), machines.len() as u32, name));
        machines.push(Rc::downgrade(&machine));
        self.names.borrow_mut().insert(name.to_bytes().into(), machine.index);
        Ok(machine)
    }

    pub fn index_of(&self, name: &[u8]) -> Option<u32> {
        self.names.borrow().get(name).copied()
    }

    pub fn machine(&self, index: u32) -> Option<Rc<Machine>> {
        self.machines.try_borrow().ok()?.get(index as usize)?.upgrade()
    }

    /// Drops all traffic that is under way, and any that is sent later. A packet keeps its machines
    /// alive, and they keep the run, so until then none of them can be freed.
    pub fn close(&self) {
        self.events.close();
        self.links.clear();
    }
}
