//! One run of a simulation, and the loop that drives it.

use core::cell::RefCell;
use core::ffi::{CStr, c_int};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Once;

use super::descriptors::check_that_numbers_are_free;
use super::schedulers::in_other_thread;
use super::timeline::Recorder;
use super::{Boot, Ending, Host, Process, Program, Settings, World, heap};
use crate::hook::allocator;
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{Event, fail_if};

/// The owner of all hosts and processes.
pub struct Simulation {
    pub world: Rc<World>,
    pub hosts: RefCell<Vec<Rc<Host>>>,
    /// By their ids. One stays here after it is killed, until it has been freed.
    pub(super) processes: RefCell<BTreeMap<c_int, Rc<Process>>>,
}

thread_link! {
    static SIMULATION;
    fn this_simulation() -> Simulation;
}

/// Shows `body` the simulation that is running on this real thread, if one is.
#[inline]
pub fn with_simulation<R>(body: impl FnOnce(&Simulation) -> R) -> Option<R> {
    // SAFETY: `run` clears the link before the simulation goes, and no simulated thread runs later.
    this_simulation().get().map(|simulation| body(unsafe { &*simulation.as_raw() }))
}

/// Makes the simulation and its heap known in the thread-local storage that `enter` runs its argument with.
pub(super) fn share_simulation(enter: impl FnOnce(&dyn Fn())) {
    let (simulation, has_heap) = (this_simulation().get(), heap::is_in_use());
    enter(&|| {
        this_simulation().set(simulation);
        heap::set_in_use(has_heap);
    });
}

impl Simulation {
    /// Returns the result and the digest. `at_the_end` is called while the hosts are as they were
    /// when the run ended.
    pub fn run(
        test: Program,
        settings: Settings,
        at_the_end: impl FnOnce(&Self, Ending),
    ) -> Result<(c_int, u64)> {
        fail_if(this_simulation().get().is_some(), libc::EBUSY)?;
        static ALLOCATOR: Once = Once::new();
        ALLOCATOR.call_once(allocator::keep_away);
        check_that_numbers_are_free()?;
        let recorder = if settings.has_timeline { Recorder::from_environment()? } else { None };
        let (hosts, processes) = Default::default();
        let world = Rc::new(World::new(settings, recorder.map(Rc::new)));
        let this = Self { world, hosts, processes };
        // SAFETY: it is only read through the pointer.
        this_simulation().set(Some(unsafe { Ptr::from_raw((&raw const this).cast_mut()) }));
        let outcome = in_other_thread(|| {
            let outcome = this.add_host(c"test", Boot::Function(test)).map(|()| {
                let ending = this.run_to_the_end();
                at_the_end(&this, ending);
                (ending.result(), this.world.digest.get())
            });
            this.stop_everything();
            this.save_timeline();
            outcome
        });
        this_simulation().set(None);
        outcome
    }

    pub fn host(&self, name: &[u8]) -> Result<Rc<Host>> {
        let index = self.world.index_of(name).ok_or(Errno::NOENT)?;
        Ok(self.hosts.borrow()[index as usize].clone())
    }

    pub fn add_host(&self, name: &CStr, boot: Boot) -> Result<()> {
        let host = Rc::new(Host::new(self.world.run.add_machine(name)?, self.world.clone(), boot));
        self.hosts.borrow_mut().push(host.clone());
        self.boot(&host)
    }

    /// Turns the host on, if it is off, and starts its program.
    fn boot(&self, host: &Rc<Host>) -> Result<()> {
        fail_if(host.process().is_some(), libc::EBUSY)?;
        let process = Process::start(host.clone())?;
        host.process.replace(Rc::downgrade(&process));
        self.processes.borrow_mut().insert(process.pid, process);
        host.disk.boot();
        host.awaits_restart.set(false);
        if !host.has_power.replace(true) {
            self.world.links.retry_at(host.index);
        }
        Ok(())
    }

    pub fn restart(&self, host: &Rc<Host>) -> Result<()> {
        self.boot(host).inspect(|()| host.note_fault(format_args!("restarted")))
    }

    fn run_to_the_end(&self) -> Ending {
        loop {
            if let Some(ending) = self.world.ending.get() {
                return ending;
            }
            if !self.step() {
                self.world.end(Ending::Deadlock);
            }
        }
    }

    /// Handles one event, or runs one thread until it stops. False if there is neither.
    pub(super) fn step(&self) -> bool {
        let world = &*self.world;
        world.beat();
        if world.ready.borrow().is_empty() || world.events.is_due(world.now()) {
            let Some((time, event)) = world.events.pop() else { return false };
            match event {
                Event::Alarm(thread) => _ = thread.upgrade().inspect(|it| it.ring(time)),
                _ if !world.advance_to(time) => {}
                Event::Segment(end) => end.arrive(),
                Event::Call(action) => action(),
            }
        } else {
            let mut ready = world.ready.borrow_mut();
            let index = world.order.choose(&ready, |&(key, _)| key);
            let (_, thread) = world.order.remove(&mut ready, index);
            drop(ready);
            thread.upgrade().inspect(|thread| thread.run(|| self.free_finished()));
        }
        self.free_finished();
        true
    }
}
