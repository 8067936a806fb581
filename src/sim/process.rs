//! One boot of a host: its program, its descriptors, its schedulers and its threads.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::hint::black_box;
use core::mem::MaybeUninit;
use std::rc::Rc;

use super::descriptors::Descriptors;
use super::output::complain;
use super::posix::Pthreads;
use super::seam::{self, Globals, Schedulers};
use super::thread::Thread;
use super::wait::Sleepers;
use super::world::Ending;
use super::{Errno, Host, Result, files, refusals};
use crate::hook::handlers::is_in_handler;
use crate::ptr::Ptr;

/// Higher than Linux ever goes, so that no real process can be taken for a simulated one.
const FIRST_PID: c_int = 5_000_000;

/// A host's `main`.
///
/// # Invariants
/// `function` may be called with `argument`, any number of times.
#[derive(Clone, Copy)]
pub(super) struct Program {
    pub function: unsafe extern "C" fn(*mut c_void) -> c_int,
    pub argument: *mut c_void,
}

pub struct Process {
    pub host: &'static Host,
    pub(super) is_dead: Cell<bool>,
    /// What its clocks of CPU time show.
    pub(super) cpu_time: Cell<u64>,
    pub descriptors: Descriptors,
    pub(super) schedulers: Schedulers,
    pub(super) globals: Globals,
    pub(super) sleepers: Sleepers,
    pub(super) threads: RefCell<Vec<Rc<Thread>>>,
    pub(super) pthreads: Pthreads,
    pub pid: c_int,
    pub disk: files::ProcessState,
}

thread_link! {
    static PROCESS;
    fn this_process() -> Process;
}

/// The process whose code is running, if that is in a simulation. A signal handler is not: it may
/// have interrupted the simulator itself.
#[inline]
pub(crate) fn current() -> Option<&'static Process> {
    // SAFETY: see `World`.
    this_process().get().filter(|_| !is_in_handler()).map(|process| unsafe { &*process.as_raw() })
}

#[inline]
pub(super) fn with_current<R>(process: &'static Process, body: impl FnOnce() -> R) -> R {
    // SAFETY: it is only read through the pointer.
    let outer =
        this_process().replace(Some(unsafe { Ptr::from_raw((&raw const *process).cast_mut()) }));
    let result = seam::as_thread(&process.globals.thread_number, body);
    this_process().set(outer);
    result
}

/// Runs `body` with libc's calls going to the real system.
pub(crate) fn outside<R>(body: impl FnOnce() -> R) -> R {
    let inside = this_process().take();
    let result = body();
    this_process().set(inside);
    result
}

impl Program {
    /// Fibers may still be waiting on events among the function's local variables when it returns.
    /// The gap keeps those intact below the calls that follow, until the waits have been withdrawn.
    #[inline(never)]
    fn call(self) -> c_int {
        let mut gap = MaybeUninit::<[u8; 2048]>::uninit();
        black_box(&mut gap);
        // SAFETY: the invariant.
        let result = unsafe { (self.function)(self.argument) };
        black_box(&mut gap);
        result
    }
}

impl Process {
    pub(super) fn start(host: &'static Host) -> Result<()> {
        let mut processes = host.world.processes.borrow_mut();
        let process = &*Box::leak(Box::new(Self {
            host,
            is_dead: Cell::new(false),
            cpu_time: Cell::new(0),
            descriptors: Descriptors::new(),
            schedulers: Schedulers::default(),
            globals: Globals::default(),
            sleepers: Sleepers::default(),
            threads: RefCell::default(),
            pthreads: Pthreads::default(),
            pid: FIRST_PID + processes.len() as c_int,
            disk: files::ProcessState::default(),
        }));
        processes.push(process);
        Thread::spawn(process, move || {
            let error = seam::run_main_fiber(process);
            process.finish(Ending::Returned(host, -error.0))
        })?;
        host.process.set(Some(process));
        host.disk.boot();
        Ok(())
    }

    pub(super) fn main(&'static self) -> ! {
        let result = match self.host.program.call() {
            result if self.host.is_the_test() => result,
            result if result == -libc::ECANCELED && seam::was_cancelled() => 0,
            result => result,
        };
        self.finish(Ending::Returned(self.host, result))
    }

    /// Ends the process, from one of its threads. A failure ends the run as well.
    pub(super) fn finish(&'static self, ending: Ending) -> ! {
        let (world, thread) = (self.host.world, self.thread().expect("a thread is running"));
        if self.is_dead() {
            // It got here while it was running on to its last unlock.
            world.finished.borrow_mut().push(self);
        } else if ending.result() < 0 || self.host.is_the_test() {
            world.end(ending);
        } else {
            world.call_after(0, || {
                self.host.note("exited", [0; 3]);
                self.kill();
            });
        }
        thread.stop()
    }

    /// Whether it has been killed. Its calls must then fail, and have no effect.
    #[inline]
    pub fn is_dead(&self) -> bool {
        self.is_dead.get()
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        if self.is_dead() { Err(Errno::IO) } else { Ok(()) }
    }

    /// The thread that is running, which is one of this process's. There is none while the world
    /// frees a process, which calls the program's `discard` functions.
    #[inline]
    pub(super) fn thread(&self) -> Option<&'static Thread> {
        // SAFETY: a thread outlives all that runs on it.
        self.host.world.running.get().map(|thread| unsafe { &*thread.as_raw() })
    }

    pub(super) fn wake_threads(&self) {
        self.threads.borrow().iter().for_each(|thread| thread.wake());
    }

    /// Closes a descriptor, and ends the waits on it with `EBADF`. Those that are real stay open.
    pub fn close(&'static self, fd: c_int) -> Result<()> {
        if let 0..=2 = fd {
            return Ok(());
        }
        let file = self.descriptors.remove(fd)?;
        if !self.is_dead() {
            self.host.note("close({})", [fd.into(), 0, 0]);
            file.closed_by(self);
            file.signal().inspect(|signal| signal.notify());
        }
        Ok(())
    }

    /// The error for what cannot be simulated. The first time, it says so on stderr.
    pub fn refuse(&self, what: &'static str) -> Errno {
        self.host.note_text("{s} is not simulated", what.as_bytes(), [0; 3]);
        if refusals::is_first(what) {
            complain(format_args!("{what} cannot be simulated, and fails with ENOSYS"));
        }
        Errno::NOSYS
    }
}
