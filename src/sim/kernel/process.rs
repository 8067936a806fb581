//! One boot of a host: its program, its descriptors, its schedulers and its threads.

use core::any::Any;
use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::hint::black_box;
use core::mem::MaybeUninit;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::calls::{Credentials, Limits, Timers};
use super::fibers::{run_first_fiber, was_cancelled};
use super::lines::Places;
use super::locks::LocksOfProcess;
use super::pthreads::Pthreads;
use super::schedulers::Schedulers;
use super::signals::ProcessSignals;
use super::sleepers::Sleepers;
use super::{
    Boot, Descriptors, Ending, Host, Pthread, Thread, complain, default_stack_size, files, refusals,
};
use crate::hook::handlers::is_in_handler;
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::File;

/// A host's `main`.
///
/// # Invariants
/// `function` may be called with `argument`, any number of times.
#[derive(Clone, Copy)]
pub struct Program {
    pub function: unsafe extern "C" fn(*mut c_void) -> c_int,
    pub argument: *mut c_void,
}

pub struct Process {
    pub(super) this: Weak<Self>,
    pub host: Rc<Host>,
    pub pid: c_int,
    pub(super) is_dead: Cell<bool>,
    /// What `waitpid` would give if it ended now.
    pub(super) status: Cell<c_int>,
    /// What its clocks of CPU time show.
    pub(super) cpu_time: Cell<u64>,
    pub descriptors: Descriptors,
    /// The files of calls that are under way, which a front end keeps open, each under a key.
    pub files_in_use: RefCell<Vec<(usize, Rc<dyn File>)>>,
    pub files: files::ProcessState,
    pub schedulers: Schedulers,
    pub(super) sleepers: Rc<Sleepers>,
    pub(super) places: Places,
    pub(super) locks: LocksOfProcess,
    /// By their ids.
    pub(super) threads: RefCell<BTreeMap<u64, Rc<Thread>>>,
    pub pthreads: Pthreads,
    /// The pthread that runs the host's program.
    pub(super) first: Rc<Pthread>,
    pub(super) signals: ProcessSignals,
    pub(super) timers: RefCell<Timers>,
    pub(super) credentials: Credentials,
    pub(super) limits: Limits,
    /// What a front end keeps in the process's memory. A kill drops it.
    pub memory: RefCell<Option<Box<dyn Any>>>,
}

thread_link! {
    static PROCESS;
    fn this_process() -> Process;
}

/// Shows `body` the process whose code is running, if that is in a simulation. A signal handler is
/// not: it may have interrupted the simulator itself.
#[inline(always)]
pub fn with_process<R>(body: impl FnOnce(&Process) -> R) -> Option<R> {
    let process = this_process().get().filter(|_| !is_in_handler())?;
    // SAFETY: `as_process` has borrowed it. If `body` waits, it goes on only inside another such
    // call.
    Some(body(unsafe { &*process.as_raw() }))
}

#[inline(always)]
pub fn is_inside() -> bool {
    with_process(|_| ()).is_some()
}

/// For a signal handler: whether the code that it has interrupted is a host's.
pub fn has_interrupted_a_host() -> bool {
    this_process().get().is_some()
}

/// Runs `body` as code of that process.
#[inline]
pub fn as_process<R>(process: &Process, body: impl FnOnce() -> R) -> R {
    // SAFETY: it is only read through the pointer.
    let outer =
        this_process().replace(Some(unsafe { Ptr::from_raw((&raw const *process).cast_mut()) }));
    let result = body();
    this_process().set(outer);
    result
}

/// Runs `body` with libc's calls going to the real system.
pub fn outside<R>(body: impl FnOnce() -> R) -> R {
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

/// The function of a process's first fiber.
unsafe extern "C" fn main(_: *mut c_void) -> c_int {
    with_process(|process| process.main()).expect("it is a simulated fiber")
}

impl Process {
    pub(super) fn start(host: Rc<Host>) -> Result<Rc<Self>> {
        let pid = host.world.new_thread_id();
        let first =
            Pthread::new(pid, if host.runs_executable() { 0 } else { host.world.signal_mask });
        first.set_name(host.name.as_bytes());
        let is_executable = host.runs_executable();
        let process = Rc::new_cyclic(|this| Self {
            this: this.clone(),
            host,
            pid,
            is_dead: Cell::new(false),
            status: Cell::new(libc::SIGKILL),
            cpu_time: Cell::new(0),
            descriptors: Descriptors::new(is_executable),
            files_in_use: RefCell::default(),
            files: files::ProcessState::default(),
            schedulers: Schedulers::default(),
            sleepers: Rc::default(),
            threads: RefCell::default(),
            pthreads: Pthreads::default(),
            places: Places::default(),
            locks: LocksOfProcess::default(),
            first: first.clone(),
            signals: ProcessSignals::default(),
            timers: RefCell::default(),
            limits: Limits::default(),
            credentials: Credentials::default(),
            memory: RefCell::default(),
        });
        if let Boot::Executable(load) = &process.host.boot {
            return load(&process).map(|()| process.clone());
        }
        process.pthreads.add(first.clone());
        Thread::spawn(&process, first, None, |process| {
            let ran = run_first_fiber(process, &process.host.name, main, default_stack_size());
            if let Err(error) = ran {
                process.finish(Ending::Returned(process.host.index, -error.0));
            }
        })?;
        Ok(process)
    }

    /// For what outlasts the call, and is not on a simulated thread's stack.
    pub fn handle(&self) -> Rc<Self> {
        self.this.upgrade().expect("the process exists")
    }

    /// Calls `action` after the delay, unless the process has been freed by then.
    pub(super) fn later(&self, delay: u64, action: fn(&Self)) {
        let this = self.this.clone();
        self.host.world.call_after(delay, move || _ = this.upgrade().inspect(|it| action(it)));
    }

    fn main(&self) -> ! {
        let Boot::Function(program) = self.host.boot else { unreachable!("it has no fiber") };
        let result = match program.call() {
            result if self.host.is_the_test() => result,
            result if result == -libc::ECANCELED && was_cancelled() => 0,
            result => result,
        };
        self.finish(Ending::Returned(self.host.index, result))
    }

    /// Whether ending in this way fails the run.
    pub fn is_failure(&self, ending: Ending) -> bool {
        let is_asked_for =
            matches!(ending, Ending::Signalled(_, it) if self.was_sent_from_outside(it));
        ending.result() < 0 && !self.host.may_fail.get() && !is_asked_for
    }

    /// Ends the process, from one of its threads. A failure ends the run as well.
    pub fn finish(&self, ending: Ending) -> ! {
        let (world, thread) = (&self.host.world, self.thread().expect("a thread is running"));
        if self.is_failure(ending) || self.host.is_the_test() {
            world.end(ending);
        } else {
            self.status.set(match ending {
                Ending::Signalled(_, number) => number,
                Ending::Returned(_, status) | Ending::Exited(_, status) => (status & 0xFF) << 8,
                _ => libc::SIGKILL,
            });
            self.later(0, |process| {
                match process.status.get() {
                    0 => process.host.note("exited", [0; 3]),
                    signal @ ..0x80 => {
                        process.host.note("was ended by signal {}", [signal.into(), 0, 0])
                    }
                    status => {
                        process.host.note("exited with status {}", [(status >> 8).into(), 0, 0])
                    }
                }
                process.kill();
            });
        }
        thread.stop()
    }

    /// Whether it has been killed.
    #[inline]
    pub fn is_dead(&self) -> bool {
        self.is_dead.get()
    }

    pub fn check_alive(&self) -> Result<()> {
        if self.is_dead() { Err(Errno::IO) } else { Ok(()) }
    }

    /// The thread that is running, which is one of this process's. There is none while a
    /// process is being freed.
    #[inline]
    pub fn thread(&self) -> Option<Ptr<Thread>> {
        self.host.world.thread()
    }

    /// Counts a turn or a call. True if the thread has been running for so long that it took time.
    #[inline]
    pub fn charge(&self) -> bool {
        self.thread().is_some_and(|thread| thread.spend(&self.cpu_time))
    }

    pub fn wake_threads(&self) {
        self.threads.borrow().values().for_each(|thread| thread.wake());
    }

    /// The error for what cannot be simulated. The first time, it says so on stderr.
    pub fn refuse(&self, what: &str) -> Errno {
        self.host.note_text("{s} is not simulated", what.as_bytes(), [0; 3]);
        if refusals::is_first(what) {
            complain(format_args!("{what} cannot be simulated, and fails with ENOSYS"));
        }
        Errno::NOSYS
    }
}
