//! The driver of a simulated scheduler.
//!
//! A request on a socket or a pipe is tried when it is submitted, and again whenever its file has
//! changed. One that would need a pool thread is a job: it takes effect after a simulated delay.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use std::rc::{Rc, Weak};

use super::clock::{FOREVER, MICROSECOND};
use super::define::{readable, writable};
use super::signal::{Observer, Watcher};
use super::system::{address_from, bytes_of, look_up};
use super::thread::Thread;
use super::transfer::{Parts, as_number};
use super::{Access, Errno, File, Process, Result, files};
use crate::ptr::Ptr;
use crate::sched::driver::descriptor::register;
use crate::sched::driver::{Attempt, Driver, Operation, Request, System, Table, system};
use crate::sched::util::List;

const DEFAULT_POOL_SIZE: usize = 8;
/// How long an offloaded function waits before it starts.
const OFFLOAD_DELAY: (u64, u64) = (5 * MICROSECOND, 500 * MICROSECOND);

pub(crate) struct Simulated(Rc<State>);

struct State {
    this: Weak<Self>,
    process: &'static Process,
    /// The requests that wait for each descriptor, and the descriptors that have changed since.
    waiting: Table<List<Request>>,
    changed: RefCell<Vec<c_int>>,
    /// The thread that is blocked in `wait`.
    sleeper: Cell<Option<&'static Thread>>,
    is_woken: Cell<bool>,
    /// A job goes through these three, and is then collected.
    queued: List<Request>,
    running: RefCell<Vec<Ptr<Request>>>,
    finished: List<Request>,
    pool_size: Cell<usize>,
}

impl Simulated {
    pub(super) fn new(process: &'static Process) -> Self {
        Self(Rc::new_cyclic(|this| State {
            this: this.clone(),
            process,
            waiting: Table::default(),
            changed: RefCell::default(),
            sleeper: Cell::new(None),
            is_woken: Cell::new(false),
            queued: List::new(),
            finished: List::new(),
            running: RefCell::default(),
            pool_size: Cell::new(DEFAULT_POOL_SIZE),
        }))
    }
}

/// Does the request, if that takes no waiting. Otherwise it gives `EAGAIN`.
fn perform(process: &Process, request: &Request, file: &dyn File) -> Result<usize> {
    use Operation::*;
    let target = (request.fd(), file);
    // SAFETY: the invariant of a request.
    unsafe {
        match request.operation() {
            Read { buffer, length } => {
                Ok(process.try_read(target, writable(buffer.cast(), length)?, None)?.count)
            }
            Write { buffer, length } => {
                process.try_write(target, readable(buffer.cast(), length)?, None)
            }
            WriteVectored { parts, count } => {
                process.try_write(target, &Parts::from_c(parts, count)?.gather(0), None)
            }
            ReceiveFrom { buffer, length, from, truncated } => {
                let got = process.try_read(target, writable(buffer.cast(), length)?, Some(0))?;
                let family = file.as_socket()?.options().family;
                let (bytes, size) = got.from.map_or(([0; _], 0), |it| it.encode(family));
                from.as_mut().into_iter().for_each(|from| *from = address_from(&bytes[..size]));
                truncated.as_mut().into_iter().for_each(|cut| *cut = got.length > got.count);
                Ok(got.count)
            }
            SendTo { buffer, length, to } => {
                file.as_socket()?;
                process.try_write(
                    target,
                    readable(buffer.cast(), length)?,
                    to.as_ref().map(bytes_of),
                )
            }
            Accept { peer } => {
                let tell = |bytes: &[u8]| {
                    peer.as_mut().into_iter().for_each(|it| *it = address_from(bytes))
                };
                Ok(process.try_accept(target, libc::O_NONBLOCK | libc::O_CLOEXEC, tell)? as usize)
            }
            Connect { to } => {
                let connect =
                    || process.try_connect(target, bytes_of(to.as_ref().ok_or(Errno::INVAL)?));
                match connect() {
                    // Within one host the answer is there already.
                    Err(Errno(libc::EINPROGRESS)) if file.ready() != 0 => connect().map(|()| 0),
                    Err(Errno(libc::EINPROGRESS | libc::EALREADY)) => Err(Errno::AGAIN),
                    Ok(()) | Err(Errno(libc::EISCONN)) => Ok(0),
                    Err(error) => Err(error),
                }
            }
            Poll { events } => match process.revents(request.fd(), events) {
                0 => Err(Errno::AGAIN),
                ready => Ok(ready as u16 as usize),
            },
            ReadAt { buffer, length, offset } => {
                process.try_read_at(target, writable(buffer.cast(), length)?, offset)
            }
            WriteAt { buffer, length, offset } => {
                process.try_write_at(target, readable(buffer.cast(), length)?, offset)
            }
            Sync => {
                let result = file.sync().map(|()| 0);
                process
                    .host
                    .note("fsync({}) = {r}", [target.0.into(), as_number(&result, |_| 0), 0]);
                result
            }
            Open { .. } | LookUp { .. } | LookUpWith { .. } | Call { .. } => {
                unreachable!("it has no descriptor")
            }
        }
    }
}

/// Opens a file whose path is a C string, and makes it the library's own.
fn open(process: &'static Process, path: &CStr, flags: c_int, mode: u32) -> Result<usize> {
    let file = files::open(process, path, flags, mode)?;
    let fd = process.descriptors.insert(file, true)?;
    super::process::with_current(process, || Ok(register(fd, system().kind_of(fd)?) as usize))
}

impl State {
    /// Tries a request on a socket or a pipe. If it must wait and `watch`, `changed` will be called.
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
        match (perform(self.process, request, &*file), file.signal()) {
            (Err(Errno::AGAIN), Some(signal)) if watch => {
                signal.watch(Watcher::Observer(self.this.clone(), request.fd()));
                None
            }
            (Err(Errno::AGAIN), _) => None,
            (result, _) => Some(result),
        }
    }

    fn wake(&self) {
        self.is_woken.set(true);
        self.sleeper.get().inspect(|thread| thread.wake());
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
        let (process, world) = (self.process, self.process.host.world);
        let state = self.this.upgrade().expect("the driver exists");
        let file = process.descriptors.get(request.fd());
        let latency = |access| file.as_ref().map_or(0, |file| file.latency(access));
        let delay = match request.operation() {
            Call { .. } => world.random.between(OFFLOAD_DELAY.0, OFFLOAD_DELAY.1),
            Open { .. } => files::open_latency(process),
            Read { .. } | ReadAt { .. } => latency(Access::Read),
            Sync => latency(Access::Sync),
            _ => latency(Access::Write),
        };
        world.call_after(delay, move || match () {
            () if process.is_dead() => {}
            () => state.run_job(request, file),
        });
    }

    fn run_job(self: Rc<Self>, request: Ptr<Request>, file: Result<Rc<dyn File>>) {
        let process = self.process;
        let result = match request.operation() {
            Operation::Call { function, argument } => {
                let state = self.clone();
                let body = move || {
                    // SAFETY: the invariant of a request.
                    let result = unsafe { function(argument) };
                    process.stop_if_dead();
                    state.finish_job(request, Ok(result));
                };
                let Err(error) = Thread::spawn(process, body) else { return };
                Err(error)
            }
            // SAFETY: the invariant of a request.
            Operation::Open { path, flags, mode } => {
                open(process, unsafe { CStr::from_ptr(path) }, flags, mode)
            }
            _ => file.and_then(|file| perform(process, &request, &*file)),
        };
        self.finish_job(request, result);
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
    fn changed(&self, fd: c_int) {
        self.changed.borrow_mut().push(fd);
        self.wake();
    }
}

impl Driver for Simulated {
    fn name(&self) -> &'static CStr {
        c"simulation"
    }

    #[inline]
    fn now(&self) -> u64 {
        self.0.process.thread().inspect(|thread| _ = thread.spend());
        self.0.process.host.monotonic()
    }

    fn attempt(&self, request: Ptr<Request>) -> Attempt {
        // The caller may be polling for what another host has yet to send.
        self.0.process.spend();
        request.events().and_then(|_| self.0.attempt(&request, false))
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
                return Some(look_up(state.process, &query, &found).map(|()| 0));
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
        } else if state.running.borrow().contains(&request) {
            return state.process.is_dead();
        } else if state.finished.iter().any(|other| other == request) {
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
        let (state, process) = (&self.0, self.0.process);
        if !state.is_woken.get()
            && timeout != Some(0)
            && let Some(thread) = process.thread()
        {
            state.sleeper.set(Some(thread));
            thread.block(timeout.map_or(FOREVER, |timeout| process.deadline(timeout)));
            state.sleeper.set(None);
        }
        state.is_woken.set(false);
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
        if super::world::active().is_some() {
            self.0.wake();
        }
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
        self.0.process.schedulers.forget(self);
    }
}
