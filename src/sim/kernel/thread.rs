//! Simulated threads.
//!
//! A thread is a coroutine that the world resumes. Unlike a fiber, it can be suspended from inside
//! any coroutines that run on it, and they stop with it. So whatever would block a real thread,
//! such as an idle scheduler or a `read` in a callback, blocks one of these.

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_void;
use std::rc::{Rc, Weak};

use super::carrier::Carrier;
use super::schedulers::in_other_thread;
use super::stacks::ThreadStack;
use super::{Host, Process, Pthread, World, as_process, with_process};
use crate::coro::Coro;
use crate::coro::switch::step_fn;
use crate::mach::Mach;
use crate::platform::Outcome;
use crate::ptr::Ptr;
use crate::sched::scheduler::as_thread;
use crate::sched::sys::Result;
use crate::sched::sys::ambient::Ambient;
use crate::sim::model::clock::{FOREVER, MILLISECOND};
use crate::sim::model::{Alarm, Event, scramble};

/// A thread takes no time for this many turns and calls after it has slept. Beyond them it is
/// probably polling, and each costs `FIRST_COST`. The cost doubles every `DOUBLING` calls, so that
/// a loop that never ends reaches the time limit within a second or so.
const FREE_CALLS: u64 = 1024;
const FIRST_COST: u64 = 256;
const DOUBLING: u64 = 1 << 19;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// In the world's queue, or its paused host's.
    Ready,
    Running,
    Blocked,
    /// It is running, and has let the world's loop in for a moment.
    Aside,
    /// Its body has returned, so its stack can go.
    Returned,
    /// It will never run again, but its stack stays for as long as its process does.
    Ended,
}

pub struct Thread {
    coro: UnsafeCell<Coro>,
    pub this: Weak<Self>,
    pub process: Weak<Process>,
    pub host: Rc<Host>,
    /// Who it is to the program. A pthread has another thread for each scheduler that it runs.
    pub pthread: Rc<Pthread>,
    /// Without one, it has the thread-local storage of the real thread.
    pub carrier: Option<Rc<Carrier>>,
    state: Cell<State>,
    /// While it is blocked: the true time at which that ends.
    deadline: Cell<u64>,
    /// The time of its earliest event. A wait that ends early leaves its event for the next to use.
    alarm: Cell<u64>,
    /// How many turns and calls it has had since it last slept.
    streak: Cell<u64>,
    pub id: u64,
    /// Identifies, for the `Order`, the fiber that it is about to run.
    pub key: Cell<u64>,
    stack: Cell<Option<ThreadStack>>,
    body: Box<dyn Fn(&Process)>,
}

/// Stands in until the coroutine has its stack.
unsafe extern "C" fn not_stepped(_: Ptr<Mach>, _: usize) -> Outcome {
    unreachable!("only the world resumes a thread")
}

unsafe extern "C" fn start(thread: *mut c_void, _: usize) -> ! {
    // SAFETY: `spawn` passed the thread, which its process keeps until it has ended.
    let thread = unsafe { &*thread.cast::<Thread>() };
    with_process(&thread.body);
    thread.suspend(State::Returned);
    unreachable!("a thread that has returned is not resumed")
}

impl Thread {
    /// The thread is ready to run. `body` stays with it, and so is dropped even if it is killed.
    pub fn spawn(
        process: &Process,
        pthread: Rc<Pthread>,
        carrier: Option<Rc<Carrier>>,
        body: impl Fn(&Process) + 'static,
    ) -> Result<()> {
        let world = &process.host.world;
        let (stack, id) = (ThreadStack::new()?, world.new_id());
        let memory = stack.memory();
        let thread = Rc::new_cyclic(|this| Self {
            coro: UnsafeCell::new(Coro::without_stack(step_fn(not_stepped))),
            this: this.clone(),
            process: process.this.clone(),
            host: process.host.clone(),
            pthread,
            carrier,
            state: Cell::new(State::Blocked),
            deadline: Cell::new(FOREVER),
            alarm: Cell::new(FOREVER),
            streak: Cell::new(0),
            id,
            key: Cell::new(scramble(id)),
            stack: Cell::new(Some(stack)),
            body: Box::new(body),
        });
        // SAFETY: the stack is the thread's until `free_stack`.
        unsafe { thread.coro().init(memory, start, Rc::as_ptr(&thread).cast_mut().cast()) };
        thread.wake();
        process.threads.borrow_mut().insert(id, thread);
        Ok(())
    }

    fn coro(&self) -> Ptr<Coro> {
        // SAFETY: it lives as long as the thread, and only the core's calls touch it.
        unsafe { Ptr::from_raw(self.coro.get()) }
    }

    fn world(&self) -> &World {
        &self.host.world
    }

    /// Its entry in a queue of ready threads.
    fn entry(&self) -> (u64, Weak<Self>) {
        (self.key.get(), self.this.clone())
    }

    /// Gives a ready thread its turn. Only the simulation's loop calls this. `free_finished` is
    /// called when the thread steps aside.
    pub(super) fn run(&self, free_finished: impl Fn()) {
        let Some(process) = self.process.upgrade().filter(|_| self.state.get() != State::Ended)
        else {
            return;
        };
        if self.host.is_paused() {
            return self.host.held.borrow_mut().push(self.entry());
        }
        self.pthread.signals.runner.replace(self.this.clone());
        let resume = || {
            as_thread(&self.pthread.number, || as_process(&process, || self.coro().resume(0)));
        };
        loop {
            self.state.set(State::Running);
            // SAFETY: it is only read through the pointer.
            self.world().running.set(Some(unsafe { Ptr::from_raw((&raw const *self).cast_mut()) }));
            self.carrier.as_ref().map_or_else(resume, |carrier| carrier.enter(resume));
            self.world().running.set(None);
            if self.state.get() != State::Aside {
                break;
            }
            free_finished();
            if self.state.get() == State::Ended {
                break;
            }
        }
        if self.state.get() == State::Returned {
            process.threads.borrow_mut().remove(&self.id);
            // SAFETY: its body has returned.
            unsafe { self.free_stack() };
        }
    }

    /// Sees to it that the thread, which is not running, never does again.
    pub fn end(&self) {
        self.state.set(State::Ended);
    }

    /// # Safety
    /// The thread will not run again, and nothing needs what is on its stack.
    pub unsafe fn free_stack(&self) {
        if let Some(stack) = self.stack.take() {
            self.coro().abandon();
            drop(stack);
        }
    }

    pub fn wake(&self) {
        if self.state.get() == State::Blocked {
            self.state.set(State::Ready);
            self.world().ready.borrow_mut().push(self.entry());
        }
    }

    fn set_alarm(&self) {
        if self.deadline.get() < self.alarm.get() {
            self.alarm.set(self.deadline.get());
            self.world().events.schedule(self.deadline.get(), Event::Alarm(self.this.clone()));
        }
    }

    // Only the running thread calls the rest, on itself.

    #[inline]
    fn suspend(&self, state: State) {
        self.state.set(state);
        // Threads that have no carrier share these.
        let ambient = Ambient::of_this_thread();
        let (errno, exceptions) = (ambient.errno.get(), ambient.exceptions.take());
        in_other_thread(|| self.coro().suspend_from_within());
        ambient.errno.set(errno);
        ambient.exceptions.set(exceptions);
    }

    /// Returns after `wake`, or when the host's clock shows `deadline`, or earlier.
    #[inline]
    pub fn block(&self, deadline: u64) {
        let since = self.world().now();
        self.deadline.set(self.host.clock.true_time_of(deadline));
        if !self.skip_to_deadline() {
            self.set_alarm();
            self.suspend(State::Blocked);
        }
        if self.world().now() > since {
            self.streak.set(0);
        }
    }

    /// Moves the clock to the deadline, if nothing else would happen until then.
    #[inline]
    fn skip_to_deadline(&self) -> bool {
        let (world, deadline) = (self.world(), self.deadline.get());
        let is_next = deadline < world.settings.time_limit
            && !world.events.is_due(deadline)
            && !world.has_other_work()
            && !self.host.is_paused();
        if is_next {
            world.beat();
            world.move_clock_to(deadline);
        }
        is_next
    }

    /// Lets events that are due happen, and the other threads that are ready compete with this one.
    #[inline]
    pub fn give_way(&self) {
        if self.world().has_other_work() || self.host.is_paused() {
            self.world().ready.borrow_mut().push(self.entry());
            self.suspend(State::Ready);
        }
    }

    /// Lets the world free the processes that have finished, before any other thread runs.
    pub fn step_aside(&self) {
        self.suspend(State::Aside);
    }

    pub fn stop(&self) -> ! {
        self.suspend(State::Ended);
        unreachable!("a thread that has ended is not resumed")
    }

    /// As `Process::charge`.
    #[inline]
    pub(super) fn spend(&self, cpu_time: &Cell<u64>) -> bool {
        self.streak.set(self.streak.get() + 1);
        let cost = (FIRST_COST << (self.streak.get() / DOUBLING).min(16)).min(MILLISECOND);
        cpu_time.set(cpu_time.get() + cost);
        if self.streak.get() < FREE_CALLS {
            return false;
        }
        let world = self.world();
        world.beat();
        if !world.advance_to(world.after(cost)) {
            self.stop();
        }
        true
    }
}

impl Alarm for Thread {
    /// An alarm that nobody is waiting for does not move the clock.
    fn ring(&self, time: u64) {
        if time == self.alarm.get() {
            self.alarm.set(FOREVER);
        }
        if self.state.get() != State::Blocked {
        } else if self.deadline.get() > time {
            self.set_alarm();
        } else if self.world().advance_to(time) {
            self.wake();
        }
    }
}
