//! The driver of a simulated scheduler.
//!
//! A request on a socket or a pipe is tried when it is submitted, and again whenever its file has
//! changed. One that would need a pool thread is a job: it takes effect after a simulated delay.

use core::cell::{Cell, OnceCell, RefCell};
use core::ffi::{CStr, c_int};
use std::rc::{Rc, Weak};

use super::perform::{open, perform};
use super::system::look_up;
use crate::ptr::Ptr;
use crate::sched::driver::{Attempt, Driver, Operation, Request, System, Table};
use crate::sched::sys::{Errno, Result};
use crate::sched::util::List;
use crate::sim::kernel::{Process, Thread, with_simulation};
use crate::sim::model::clock::{FOREVER, MICROSECOND};
use crate::sim::model::net::Counter;
use crate::sim::model::{Access, File, Observer, Watcher};

const DEFAULT_POOL_SIZE: usize = 8;
/// How long an offloaded function waits before it starts.
const OFFLOAD_DELAY: (u64, u64) = (5 * MICROSECOND, 500 * MICROSECOND);

pub struct Simulated(Rc<State>);

struct State {
    this: Weak<Self>,
    process: Rc<Process>,
    /// The requests that wait for each descriptor, and the descriptors that have changed since.
    waiting: Table<List<Request>>,
    changed: RefCell<Vec<c_int>>,
    /// The thread that is blocked in `wait`.
    sleeper: RefCell<Weak<Thread>>,
    is_woken: Cell<bool>,
    is_stopped: Cell<bool>,
    /// For `xco_sched_fd`: a descriptor that is readable while `is_woken`.
    doorbell: OnceCell<(c_int, Rc<Counter>)>,
    /// A job goes through these three, and is then collected.
    queued: List<Request>,
    running: RefCell<Vec<Ptr<Request>>>,
    finished: List<Request>,
    pool_size: Cell<usize>,
}

impl Simulated {
    pub fn new(process: &Process) -> Self {
        Self(Rc::new_cyclic(|this| State {
            this: this.clone(),
            process: process.handle(),
            waiting: Table::default(),
            changed: RefCell::default(),
            sleeper: RefCell::default(),
            is_woken: Cell::new(false),
            is_stopped: Cell::new(false),
            doorbell: OnceCell::new(),
            queued: List::new(),
            finished: List::new(),
            running: RefCell::default(),
            pool_size: Cell::new(DEFAULT_POOL_SIZE),
        }))
    }
}

impl State {
    /// Tries a request on a socket or a pipe. If it must wait and `watch`, `changed` will be
    /// called.
    #[inline]
    fn attempt(&self, request: &Request, watch: bool) -> Attempt {
        let file = match self
            .process
            .check_alive()
            .and_then(|()| self.process.descriptors.get(request.fd()))
        {
            Ok(file) => file,
            Err(error) => return Some(Err(error)),
        };
        match (perform(&self.process, request, &*file), file.signal()) {
            (Err(Errno::AGAIN), Some(signal)) if watch => {
                signal.keep_watching(Watcher(self.this.clone(), request.fd() as u64));
                None
            }
            (Err(Errno::AGAIN), _) => None,
            (result, _) => Some(result),
        }
    }

    fn wake(&self) {
        self.is_woken.set(true);
        self.doorbell.get().inspect(|(_, counter)| _ = counter.write(&1u64.to_ne_bytes()));
        self.sleeper.borrow().upgrade().inspect(|thread| thread.wake());
    }

    fn start_jobs(&self) {
        while self.running.borrow().len() < self.pool_size.get()
            && let Some(request) = self.queued.pop()
        {
            self.running.borrow_mut().push(request);
            self.start_job(request);
        }
    }

    /// Once the process is dead, its requests may be gone, and its jobs do nothing more.
    fn start_job(&self, request: Ptr<Request>) {
        use Operation::*;
        let (process, world) = (&*self.process, &self.process.host.world);
        let state = self.this.clone();
        let file = process.descriptors.get(request.fd());
        let latency = |access| file.as_ref().map_or(0, |file| file.latency(access));
        let delay = match request.operation() {
            Call { .. } => process.host.chance.delays.between(OFFLOAD_DELAY.0, OFFLOAD_DELAY.1),
            Open { .. } => process.open_latency(),
            Read { .. } | ReadAt { .. } => latency(Access::Read),
            Sync => latency(Access::Sync),
            _ => latency(Access::Write),
        };
        process.files_in_use.borrow_mut().extend(file.map(|file| (request.as_raw().addr(), file)));
        world.call_after(delay, move || {
            state.upgrade().filter(|it| !it.process.is_dead()).inspect(|it| it.run_job(request));
        });
    }

    fn run_job(&self, request: Ptr<Request>) {
        let process = &*self.process;
        let is_its_own = |(key, _): &mut (usize, _)| *key == request.as_raw().addr();
        let file = process.files_in_use.borrow_mut().extract_if(.., is_its_own).next();
        let result = match request.operation() {
            Operation::Call { function, argument } => {
                let state = self.this.clone();
                let body = move || {
                    // SAFETY: the invariant of a request.
                    let result = unsafe { function(argument) };
                    state.upgrade().inspect(|state| state.finish_job(request, Ok(result)));
                };
                let Err(error) = process.start_pool_thread(body) else { return };
                Err(error)
            }
            Operation::Open { path, flags, mode } => {
                // SAFETY: the invariant of a request.
                open(process, unsafe { CStr::from_ptr(path) }, flags, mode)
            }
            _ => file.ok_or(Errno::BADF).and_then(|(_, file)| perform(process, &request, &*file)),
        };
        self.finish_job(request, result);
    }

    /// A dead process's jobs never finish by themselves.
    #[cold]
    fn fail_running_jobs(&self) {
        for request in self.running.take() {
            request.result.set(Err(Errno::IO));
            self.finished.push(request);
            self.is_woken.set(true);
        }
    }

    fn finish_job(&self, request: Ptr<Request>, result: Result<usize>) {
        if !self.process.is_dead() {
            request.result.set(result);
            self.finished.push(request);
            self.running.borrow_mut().retain(|&other| other != request);
            self.start_jobs();
            self.wake();
        }
    }
}

impl Observer for State {
    fn changed(&self, fd: u64) {
        self.changed.borrow_mut().push(fd as c_int);
        self.wake();
    }
}

impl Driver for Simulated {
    fn name(&self) -> &'static CStr {
        c"simulation"
    }

    #[inline]
    fn now(&self) -> u64 {
        System::now(&*self.0.process)
    }

    fn attempt(&self, request: Ptr<Request>) -> Attempt {
        // The caller may be polling for what another host has yet to send.
        self.0.process.spend();
        // All of a simulated disk counts as cached.
        let is_read =
            matches!(request.operation(), Operation::Read { .. } | Operation::ReadAt { .. });
        if is_read || request.events().is_some() { self.0.attempt(&request, false) } else { None }
    }

    #[inline]
    fn submit(&self, request: Ptr<Request>) -> Attempt {
        let state = &self.0;
        if request.events().is_some() {
            return state.attempt(&request, true).or_else(|| {
                match state.waiting.get_or_add(request.fd()) {
                    Ok(waiting) => (waiting.push(request), None).1,
                    Err(error) => Some(Err(error)),
                }
            });
        }
        match request.operation() {
            _ if state.process.is_dead() => return Some(Err(Errno::IO)),
            Operation::LookUp { query, found } => {
                return Some(look_up(&state.process, &query, &found).map(|()| 0));
            }
            _ => {}
        }
        state.queued.push(request);
        state.start_jobs();
        None
    }

    fn cancel(&self, request: Ptr<Request>) -> bool {
        let state = &self.0;
        if request.events().is_some() {
            state.waiting.get(request.fd()).inspect(|waiting| waiting.remove(request));
        } else if state.running.borrow().contains(&request)
            || state.finished.iter().any(|other| other == request)
        {
            return false;
        } else {
            state.queued.remove(request);
        }
        true
    }

    #[inline]
    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool> {
        let (state, process) = (&self.0, &self.0.process);
        if process.is_dead() {
            state.fail_running_jobs();
        }
        process.take_signals();
        if !state.is_woken.get()
            && timeout != Some(0)
            && let Some(thread) = process.thread()
        {
            state.sleeper.replace(thread.this.clone());
            thread.block(timeout.map_or(FOREVER, |timeout| process.deadline(timeout)));
            state.sleeper.take();
        }
        state.is_woken.set(false);
        state.doorbell.get().inspect(|(_, counter)| _ = counter.read(&mut [0; 8]));
        while let Some(request) = state.finished.pop() {
            complete(request, request.result.get());
        }
        // A transfer within this host may change more descriptors meanwhile.
        let mut changed = state.changed.take();
        for fd in changed.drain(..) {
            let Some(requests) = state.waiting.get(fd).map(|waiting| waiting.iter()) else {
                continue;
            };
            for request in requests {
                if let Some(result) = state.attempt(&request, true) {
                    self.cancel(request);
                    complete(request, result);
                }
            }
        }
        let has_more = !state.changed.borrow().is_empty();
        if !has_more {
            state.changed.replace(changed);
        }
        Ok(has_more)
    }

    /// Only the simulation's own thread may wake one of its schedulers.
    fn wake(&self) {
        with_simulation(|_| self.0.wake());
    }

    fn fd(&self) -> Result<c_int> {
        if let Some(&(fd, _)) = self.0.doorbell.get() {
            return Ok(fd);
        }
        let counter = Rc::new(Counter::new(self.0.is_woken.get().into(), false));
        let fd = self.0.process.install(counter.clone(), libc::O_NONBLOCK | libc::O_CLOEXEC)?;
        Ok(self.0.doorbell.get_or_init(|| (fd, counter)).0)
    }

    fn has_jobs(&self) -> bool {
        !self.0.running.borrow().is_empty() || !self.0.finished.is_empty()
    }

    fn set_pool_size(&self, threads: usize) -> Result<()> {
        self.0.pool_size.set(threads);
        self.0.start_jobs();
        Ok(())
    }

    fn stop(&self) {
        // This may be called again, when the number has come to mean something else.
        if !self.0.is_stopped.replace(true) && !self.0.process.is_dead() {
            self.0.doorbell.get().inspect(|&&(fd, _)| _ = self.0.process.release(fd));
        }
    }
}

/// Until now, a kill in one of the callbacks that freeing makes has to free the scheduler.
impl Drop for Simulated {
    fn drop(&mut self) {
        self.0.process.schedulers.forget(core::ptr::from_ref(&*self).addr());
    }
}
