//! One run of a simulation, and the loop that drives it.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::events::{Event, Events};
use super::journal::Journal;
use super::locks::Locks;
use super::net::{Latency, Links, MAX_HOSTS};
use super::order::Order;
use super::process::Program;
use super::thread::Thread;
use super::timeline::Recorder;
use super::{Errno, Host, Process, Random, Result, descriptors, report, seam};
use crate::ptr::Ptr;

/// All that decides how a run goes, and then who is told about it.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub seed: u64,
    pub latency: Latency,
    pub loss_ppm: u32,
    pub time_limit: u64,
    pub is_in_order: bool,
    /// The real descriptors that get the report of a failure, and a line for every event.
    pub report: Option<c_int>,
    pub trace: Option<c_int>,
    /// Whether it writes the file that `XCO_TRACE` names, if that names one.
    pub has_timeline: bool,
    /// Whether the program gets its seed from `XCO_SIM_SEED`.
    pub is_exploring: bool,
    /// Counts the turns, so that another process can tell that the run is not stuck.
    pub pulse: Option<&'static AtomicU64>,
}

/// Why a run ended.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    /// The function of this host returned the number.
    Returned(&'static Host, c_int),
    Exited(&'static Host, c_int),
    OutOfTime,
    Deadlock,
}

impl Ending {
    pub fn result(self) -> c_int {
        match self {
            Self::Returned(_, result) => result,
            Self::Exited(_, 0) => 0,
            Self::Exited(..) => -libc::EIO,
            Self::OutOfTime => -libc::ETIMEDOUT,
            Self::Deadlock => -libc::EDEADLK,
        }
    }
}

/// The world, its hosts and their processes are freed together when the run is over. By then no
/// stack that could hold a reference to them will run again, so such references are `'static`.
pub struct World {
    now: Cell<u64>,
    pub random: Random,
    pub journal: Journal,
    pub(super) recorder: Option<Recorder>,
    pub(super) events: Events,
    pub(super) order: Order,
    pub(super) links: Links,
    pub(super) locks: Locks,
    pub(super) settings: Settings,
    pub(super) ready: RefCell<Vec<Rc<Thread>>>,
    /// The thread that is running. The world's own loop is none.
    pub(super) running: Cell<Option<Ptr<Thread>>>,
    /// Killed processes whose schedulers and threads can now be freed.
    pub(super) finished: RefCell<Vec<&'static Process>>,
    pub(super) hosts: RefCell<Vec<&'static Host>>,
    names: RefCell<BTreeMap<&'static [u8], &'static Host>>,
    /// Every process that there has been.
    pub(super) processes: RefCell<Vec<&'static Process>>,
    last_id: Cell<u64>,
    ending: Cell<Option<Ending>>,
}

thread_link! {
    static WORLD;
    fn this_world() -> World;
}

/// The simulation that is running on this thread.
#[inline]
pub(super) fn active() -> Option<&'static World> {
    // SAFETY: see `World`.
    this_world().get().map(|world| unsafe { &*world.as_raw() })
}

/// Runs a simulation. Returns its result and its digest.
pub(super) fn run(test: Program, settings: Settings) -> Result<(c_int, u64)> {
    if active().is_some() {
        return Err(Errno::BUSY);
    }
    descriptors::check_that_numbers_are_free()?;
    let recorder = if settings.has_timeline { Recorder::from_environment()? } else { None };
    let memory = Box::into_raw(Box::new(World::new(settings, recorder)));
    // SAFETY: see `World`.
    let world = unsafe {
        this_world().set(Some(Ptr::from_raw(memory)));
        &*memory
    };
    let outcome = seam::in_other_thread(|| {
        let outcome = world.add_host(c"test", test).map(|()| {
            let ending = world.run_to_the_end();
            if ending.result() < 0 {
                report::write(world, &ending);
            }
            (ending.result(), world.journal.digest())
        });
        world.stop_everything();
        world.save_timeline();
        outcome
    });
    this_world().set(None);
    // SAFETY: each came from a box. Descriptors and events, which refer to them, are gone.
    unsafe {
        let (processes, hosts) = (world.processes.take(), world.hosts.take());
        world.names.take();
        processes.into_iter().for_each(|it| drop(Box::from_raw((&raw const *it).cast_mut())));
        hosts.into_iter().for_each(|it| drop(Box::from_raw((&raw const *it).cast_mut())));
        drop(Box::from_raw(memory));
    }
    outcome
}

impl World {
    fn new(settings: Settings, recorder: Option<Recorder>) -> Self {
        let random = Random::new(settings.seed);
        let journal = Journal::new(settings.trace);
        journal.mix(settings.seed);
        Self {
            now: Cell::new(0),
            order: Order::new(&random, settings.is_in_order),
            random,
            journal,
            recorder,
            events: Events::default(),
            links: Links::new(settings.latency, settings.loss_ppm),
            locks: Locks::default(),
            settings,
            ready: RefCell::default(),
            running: Cell::new(None),
            finished: RefCell::default(),
            hosts: RefCell::default(),
            names: RefCell::default(),
            processes: RefCell::default(),
            last_id: Cell::new(0),
            ending: Cell::new(None),
        }
    }

    #[inline]
    pub fn now(&self) -> u64 {
        self.now.get()
    }

    #[inline]
    pub(super) fn after(&self, duration: u64) -> u64 {
        self.now().saturating_add(duration)
    }

    pub(super) fn call_after(&self, duration: u64, action: impl FnOnce() + 'static) {
        self.events.schedule(self.after(duration), Event::Call(Box::new(action)));
    }

    /// A number that this run has not given out before.
    pub(super) fn new_id(&self) -> u64 {
        self.last_id.set(self.last_id.get() + 1);
        self.last_id.get()
    }

    pub fn host(&self, name: &[u8]) -> Result<&'static Host> {
        self.names.borrow().get(name).copied().ok_or(Errno::NOENT)
    }

    pub(super) fn host_number(&self, index: u32) -> Option<&'static Host> {
        self.hosts.borrow().get(index as usize).copied()
    }

    pub(super) fn add_host(&'static self, name: &CStr, boot: Program) -> Result<()> {
        let index = self.hosts.borrow().len();
        if self.host(name.to_bytes()).is_ok() {
            return Err(Errno(libc::EEXIST));
        } else if index == MAX_HOSTS {
            return Err(Errno::NOSPC);
        }
        let host = &*Box::leak(Box::new(Host::new(self, index as u32, name, boot)));
        self.hosts.borrow_mut().push(host);
        self.names.borrow_mut().insert(host.name.as_bytes(), host);
        host.boot()
    }

    /// The first reason stands.
    pub(super) fn end(&self, ending: Ending) {
        self.ending.set(self.ending.get().or(Some(ending)));
    }

    pub(super) fn is_over(&self) -> bool {
        self.ending.get().is_some()
    }

    /// Moves the clock on. False if that would pass the time limit, which ends the run.
    #[inline]
    pub(super) fn advance_to(&self, time: u64) -> bool {
        let limit = self.settings.time_limit;
        let is_in_time = time <= limit || self.is_over();
        if !is_in_time {
            self.end(Ending::OutOfTime);
        }
        self.now.set(self.now().max(if is_in_time { time } else { limit }));
        is_in_time
    }

    /// Whether the running thread must let the world's loop have a look.
    #[inline]
    pub(super) fn has_other_work(&self) -> bool {
        !self.ready.borrow().is_empty() || self.events.is_due(self.now())
    }

    #[inline]
    pub(super) fn beat(&self) {
        if let Some(pulse) = self.settings.pulse {
            pulse.store(pulse.load(Relaxed).wrapping_add(1), Relaxed);
        }
    }

    fn run_to_the_end(&'static self) -> Ending {
        loop {
            if let Some(ending) = self.ending.get() {
                return ending;
            }
            if !self.step() {
                self.end(Ending::Deadlock);
            }
        }
    }

    /// Handles one event, or runs one thread until it stops. False if there is neither.
    pub(super) fn step(&'static self) -> bool {
        self.beat();
        if self.ready.borrow().is_empty() || self.events.is_due(self.now()) {
            let Some((time, event)) = self.events.pop() else { return false };
            match event {
                Event::Alarm(thread) => thread.ring(time),
                _ if !self.advance_to(time) => {}
                Event::Segment(end) => end.arrive(),
                Event::Call(action) => action(),
            }
        } else {
            let mut ready = self.ready.borrow_mut();
            let index = self.order.choose(&self.random, &ready, |thread| thread.key.get());
            let thread = self.order.remove(&mut ready, index);
            drop(ready);
            thread.run();
        }
        self.free_finished();
        true
    }
}
