//! What the program knows as its threads: the one that runs `boot`, and those of `pthread_create`.
//!
//! Each runs on a [`Thread`] with a scheduler of its own, whose first fiber calls its function.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::fmt::{self, Write};
use core::ptr::null_mut;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::carrier::Carrier;
use super::fibers::run_first_fiber;
use super::signals::ThreadSignals;
use super::{
    Caller, Ending, Ends, Process, Thread, Until, Wait, Woken, with_process, with_simulation,
};
use crate::hook::state::variables::Destructor;
use crate::ptr::Ptr;
use crate::sched::fiber::Fiber;
use crate::sched::sys::{Errno, Result};
use crate::sim::model::words::Text;
use crate::sim::model::{Signal, fail_if};

pub type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

/// What the program can ask and set, and a new thread inherits. None of it changes who runs.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// It ends in a NUL.
    pub name: [u8; 16],
    pub policy: c_int,
    pub niceness: c_int,
}

#[derive(Default)]
pub struct Cancellation {
    pub is_requested: Cell<bool>,
    pub is_disabled: Cell<bool>,
    pub is_asynchronous: Cell<bool>,
    /// Whether the call in progress has given up because of it.
    pub(super) is_noticed: Cell<bool>,
}

#[derive(Default)]
pub struct Pthread {
    pub id: c_int,
    /// The number by which schedulers know their thread.
    pub(super) number: Cell<usize>,
    pub signals: ThreadSignals,
    pub attributes: Cell<Attributes>,
    pub cancellation: Cancellation,
    pub is_detached: Cell<bool>,
    /// The fiber that runs its function, until that ends.
    pub first_fiber: Cell<Option<Ptr<Fiber>>>,
    pub stack_size: Cell<usize>,
    /// The newest handler of `pthread_cleanup_push`, and room for the unwinder of `pthread_exit`.
    pub clean_up: Cell<*mut c_void>,
    pub exception: Cell<[u128; 4]>,
    /// Those of its C++ `thread_local` variables, the oldest first.
    pub destructors: RefCell<Vec<Destructor>>,
    start: Cell<Option<(Start, *mut c_void)>>,
    result: Cell<Option<*mut c_void>>,
    /// What it is waiting for outside any fiber.
    pub(super) bare_wait: Cell<Option<Wait>>,
    has_joiner: Cell<bool>,
    ended: Signal,
}

impl Pthread {
    pub fn new(id: c_int, signal_mask: u64) -> Rc<Self> {
        Rc::new(Self { id, signals: ThreadSignals::new(signal_mask), ..Self::default() })
    }

    /// Keeps as much of it as Linux does.
    pub fn set_name(&self, text: &[u8]) {
        let (mut name, length) = ([0; 16], text.len().min(15));
        name[..length].copy_from_slice(&text[..length]);
        self.attributes.set(Attributes { name, ..self.attributes.get() });
    }

    /// False while its scheduler is being made.
    pub(super) fn has_started(&self) -> bool {
        self.start.get().is_none()
    }

    pub fn has_ended(&self) -> bool {
        self.result.get().is_some()
    }

    #[inline]
    pub fn is_cancel_due(&self) -> bool {
        self.cancellation.is_requested.get() && !self.cancellation.is_disabled.get()
    }
}

#[derive(Default)]
pub struct Pthreads {
    /// Those that are running or can be joined, by their ids.
    pub(super) all: RefCell<BTreeMap<c_int, Rc<Pthread>>>,
    running: Cell<usize>,
    newest_id: Cell<c_int>,
    /// What `exit` would do first, for a process that ends with its last thread.
    pub at_exit: Cell<Option<fn(&Process)>>,
}

impl Pthreads {
    pub fn running(&self) -> usize {
        self.running.get()
    }

    pub fn list_running(&self) -> Vec<Rc<Pthread>> {
        self.all.borrow().values().filter(|it| !it.has_ended()).cloned().collect()
    }

    pub(super) fn add(&self, pthread: Rc<Pthread>) {
        self.newest_id.set(pthread.id);
        self.all.borrow_mut().insert(pthread.id, pthread);
        self.running.update(|count| count + 1);
    }
}

/// The function of a pthread's first fiber.
unsafe extern "C" fn run(_: *mut c_void) -> c_int {
    with_process(|process| {
        let (start, argument) = process.pthread().start.take().expect("it is a new pthread");
        process.take_signals();
        // SAFETY: the contract of `create_pthread`.
        process.end_pthread(unsafe { start(argument) });
    });
    0
}

/// A real thread for each boot would make a restart ten times as slow. So the fiber of `boot` keeps
/// its keys and its libraries' thread-local variables, as xco-hook's fibers do.
#[inline]
pub fn keeper_of_thread_state() -> Option<Ptr<Fiber>> {
    with_process(|process| {
        let thread = process.thread().filter(|it| it.carrier.is_none())?;
        thread.pthread.first_fiber.get().filter(|_| !process.host.is_the_test())
    })?
}

impl Process {
    /// The pthread that is running. The process's first stands in while none is.
    #[inline]
    pub fn pthread(&self) -> &Pthread {
        // SAFETY: a thread keeps its pthread, and exists for as long as the caller's frame does.
        self.thread().map_or(&self.first, |thread| unsafe { &*Rc::as_ptr(&thread.pthread) })
    }

    /// Shows `action`, which must not wait, the pthread with this id. 0 stands for the caller.
    pub fn with_pthread<T>(&self, id: c_int, action: impl FnOnce(&Pthread) -> T) -> Result<T> {
        if id == 0 || id == self.pthread().id {
            return Ok(action(self.pthread()));
        }
        let pthread = self.pthreads.all.borrow().get(&id).cloned();
        pthread.map(|pthread| action(&pthread)).ok_or(Errno::SRCH)
    }

    pub fn pthread_of_boot(&self) -> &Rc<Pthread> {
        &self.first
    }

    /// One that has what a new thread inherits from the caller.
    pub fn new_pthread(&self) -> Rc<Pthread> {
        let pthread = Pthread::new(self.host.world.new_thread_id(), self.pthread().signals.mask());
        pthread.attributes.set(self.pthread().attributes.get());
        pthread
    }

    /// Starts a thread of an executable, which needs neither a scheduler nor our libc's storage.
    pub fn start_bare_thread(
        &self,
        pthread: Rc<Pthread>,
        body: impl Fn(&Self) + 'static,
    ) -> Result<()> {
        Thread::spawn(self, pthread.clone(), None, body).map(|()| self.pthreads.add(pthread))
    }

    /// Writes a line for each thread of an executable.
    pub fn write_threads(&self, out: &mut dyn Write) -> fmt::Result {
        self.pthreads.all.borrow().values().filter(|it| !it.has_ended()).try_for_each(|pthread| {
            let name = pthread.attributes.get().name;
            let name = Text(name.split(|&byte| byte == 0).next().unwrap_or_default());
            write!(out, "thread {} \"{name}\": ", pthread.id)?;
            match pthread.bare_wait.get() {
                Some(wait) => writeln!(out, "{wait}"),
                None => writeln!(out, "ready"),
            }
        })
    }

    /// Returns the id. The caller lets other threads run once it has stored that.
    ///
    /// # Safety
    /// `start` may be called with `argument`.
    pub unsafe fn create_pthread(
        &self,
        (start, argument): (Start, *mut c_void),
        stack_size: usize,
        is_detached: bool,
    ) -> Result<c_int> {
        let pthread = self.new_pthread();
        pthread.is_detached.set(is_detached);
        pthread.stack_size.set(stack_size);
        pthread.start.set(Some((start, argument)));
        let body = move |process: &Process| {
            if let Err(error) = run_first_fiber(process, c"pthread", run, stack_size) {
                process.finish(Ending::Returned(process.host.index, -error.0));
            }
        };
        Carrier::new()
            .and_then(|carrier| Thread::spawn(self, pthread.clone(), Some(carrier.into()), body))
            .map_err(|_| Errno::AGAIN)?;
        self.pthreads.add(pthread.clone());
        Ok(pthread.id)
    }

    /// Starts a thread of a scheduler's pool. As a real one does, it blocks every signal.
    pub fn start_pool_thread(&self, body: impl Fn() + 'static) -> Result<()> {
        let pthread = Pthread::new(self.host.world.new_thread_id(), u64::MAX);
        pthread.is_detached.set(true);
        Thread::spawn(self, pthread.clone(), None, move |process| {
            body();
            process.pthreads.all.borrow_mut().remove(&process.pthread().id);
        })?;
        self.pthreads.all.borrow_mut().insert(pthread.id, pthread);
        Ok(())
    }

    /// Runs the caller's destructors, in the order in which glibc does, and lets it be joined.
    fn end_pthread(&self, result: *mut c_void) {
        let (pthread, thread) = (self.pthread(), self.thread().expect("a thread is running"));
        pthread.cancellation.is_disabled.set(true);
        if let Some(carrier) = &thread.carrier {
            Destructor::run_all(&pthread.destructors);
            carrier.runtime_keys().destroy_others();
        } else {
            crate::hook::clean_up();
        }
        self.synchronise();
        self.host.world.locks.abandon_robust(self);
        self.retire_pthread(result);
        self.schedulers.let_own_end();
    }

    /// Notes that the running pthread has ended. The process ends with the last.
    pub fn retire_pthread(&self, result: *mut c_void) {
        let pthread = self.pthread();
        pthread.first_fiber.set(None);
        pthread.result.set(Some(result));
        self.pass_on_signals(pthread);
        pthread.ended.notify();
        if pthread.is_detached.get() {
            self.pthreads.all.borrow_mut().remove(&pthread.id);
        }
        self.pthreads.running.update(|count| count - 1);
        if self.pthreads.running.get() == 0 {
            self.pthreads.at_exit.get().inspect(|at_exit| at_exit(self));
            self.finish(Ending::Exited(self.host.index, 0));
        }
    }

    /// Ends the calling fiber, or outside one the thread. If that is a pthread's first fiber, the
    /// pthread ends with this result.
    pub fn exit_pthread(&self, result: *mut c_void) -> ! {
        let caller = self.caller();
        // A thread of the pool has no first fiber.
        let ending = self.pthread().first_fiber.get().filter(|_| caller.stands_for_thread());
        ending.inspect(|_| self.end_pthread(result));
        match caller {
            Caller::Fiber(fiber) if ending.is_none_or(|first| first == fiber) => fiber.exit(),
            // A scheduler that the pthread has made must not return to it.
            _ => self.thread().expect("a thread is running").stop(),
        }
    }

    pub fn detach_pthread(&self, id: c_int) -> Result<()> {
        let detach = |it: &Pthread| (it.is_detached.replace(true), it.has_ended());
        let (was_detached, has_ended) = self.with_pthread(id, detach)?;
        if has_ended {
            self.pthreads.all.borrow_mut().remove(&id);
        }
        fail_if(was_detached, libc::EINVAL)
    }

    pub fn cancel_pthread(&self, id: c_int) -> Result<()> {
        self.with_pthread(id, |pthread| {
            pthread.cancellation.is_requested.set(true);
            self.interrupt(pthread);
        })
    }

    /// Fails if the caller is to end at this cancellation point.
    #[inline]
    pub fn test_cancel(&self) -> Result<()> {
        let is_due = self.pthread().is_cancel_due() && self.caller().stands_for_thread();
        is_due.then(|| self.pthread().cancellation.is_noticed.set(true));
        fail_if(is_due, libc::EINTR)
    }

    /// For a call that is about to return.
    #[inline]
    pub fn must_end_for_cancel(&self) -> bool {
        let Cancellation { is_noticed, is_asynchronous, .. } = &self.pthread().cancellation;
        self.pthread().is_cancel_due()
            && (is_noticed.get() || is_asynchronous.get())
            && self.caller().stands_for_thread()
    }

    /// Whether an id that is not in use here may be that of a stopped process's thread.
    fn is_left_over(&self, id: c_int) -> bool {
        let has_it = |it: &Rc<Self>| it.pthreads.all.borrow().contains_key(&id);
        !(self.pid..=self.pthreads.newest_id.get()).contains(&id)
            && with_simulation(|it| it.processes.borrow().values().any(has_it)) != Some(true)
    }

    /// A thread of a process that has stopped counts as ended, since a library's globals outlast
    /// the process and may still name it.
    pub fn join_pthread(&self, id: c_int, until: Until) -> Result<*mut c_void> {
        self.synchronise();
        self.test_cancel()?;
        fail_if(id == self.pthread().id, libc::EDEADLK)?;
        let is_taken = |it: &Pthread| it.is_detached.get() || it.has_joiner.replace(true);
        match self.with_pthread(id, is_taken) {
            Err(_) if self.is_left_over(id) => return Ok(null_mut()),
            is_taken => fail_if(is_taken?, libc::EINVAL)?,
        }
        let wait = || loop {
            if let Some(result) = self.with_pthread(id, |it| it.result.get())? {
                self.pthreads.all.borrow_mut().remove(&id);
                return Ok(result);
            }
            let watch =
                |ticket| _ = self.with_pthread(id, |it| it.ended.watch(self.watcher(ticket)));
            let woken = self.sleep_to(Wait::Firm("pthread_join", Ends::ByCancel), until, watch)?;
            let has_ended = self.with_pthread(id, Pthread::has_ended)?;
            fail_if(woken == Woken::AtDeadline && !has_ended, libc::ETIMEDOUT)?;
        };
        wait().inspect_err(|_| _ = self.with_pthread(id, |it| it.has_joiner.set(false)))
    }
}
