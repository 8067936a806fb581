//! Blocking work
//!
//! Each scheduler has a bounded pool of threads, started as they are needed, for files, name
//! look-up and any other function that blocks. A job that is still queued at its deadline, or when
//! its fiber is cancelled, is withdrawn. One that has started is waited for and reported.

use core::cell::{Cell, RefCell};
use core::ffi::{c_int, c_void};
use core::fmt;
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};

use super::fiber::Errand;
use super::os::{Condition, Errno, Lock, Result, ToC, no_signals};
use super::remote::Message;
use super::{Fiber, Sched};
use crate::event::Latch;
use crate::ptr::{Link, Ptr, Size, store};
use crate::wait::{List, chained};

const DEFAULT_THREADS: usize = 8;

pub(super) struct Pool {
    shared: Lock<Shared>,
    has_work: Condition,
    threads: RefCell<Vec<libc::pthread_t>>,
    limit: Cell<usize>,
    /// The jobs whose end the scheduler still expects to hear of.
    outstanding: Cell<usize>,
}

struct Shared {
    queue: List<Job>,
    /// Threads that have no job, less jobs that have no thread.
    spare: Cell<isize>,
    stopping: Cell<bool>,
}

/// What a kind of job does. Each function may assume that it gets a job of that kind.
pub(super) struct JobKind {
    /// On a pool thread.
    pub(super) run: unsafe fn(Ptr<Job>),
    /// Then on the scheduler's.
    pub(super) finish: unsafe fn(Ptr<Job>),
}

#[derive(Clone, Copy)]
enum Progress {
    Queued,
    Running,
    /// Still running, but nobody waits. The pool thread disposes of it with this function.
    Abandoned(unsafe fn(Ptr<Job>)),
    /// On its way back to the scheduler, withdrawn, or not submitted.
    Away,
}

pub(super) struct Job {
    message: Message,
    kind: &'static JobKind,
    /// These three are guarded by the pool's lock.
    progress: Cell<Progress>,
    next: Link<Job>,
    prev: Link<Job>,
}

chained!(Job);

impl Job {
    pub(super) fn new(sched: Ptr<Sched>, kind: &'static JobKind) -> Self {
        let (message, progress) = (Message::new(sched, returned), Cell::new(Progress::Away));
        Self { message, kind, progress, next: Cell::new(None), prev: Cell::new(None) }
    }

    pub(super) fn sched(&self) -> Ptr<Sched> {
        self.message.sched
    }
}

unsafe fn returned(message: Ptr<Message>) {
    message.sched.pool.forget_one();
    // SAFETY: this handler is only ever given to a job, whose kind accepts it.
    unsafe {
        let job = container_of!(message, Job, message);
        (job.kind.finish)(job);
    }
}

extern "C" fn serve(pool: *mut c_void) -> *mut c_void {
    // SAFETY: the pool outlives its threads, which use only its lock and its condition.
    let pool = unsafe { Ptr::from_raw(pool.cast::<Pool>()) };
    let mut shared = pool.shared.lock();
    while !shared.stopping.get() {
        let Some(job) = shared.queue.pop() else {
            pool.has_work.wait(&mut shared);
            continue;
        };
        job.progress.set(Progress::Running);
        drop(shared);
        // SAFETY: a kind accepts its jobs.
        unsafe { (job.kind.run)(job) };
        shared = pool.shared.lock();
        shared.spare.set(shared.spare.get() + 1);
        let progress = job.progress.replace(Progress::Away);
        drop(shared);
        match progress {
            // SAFETY: the function came with the job.
            Progress::Abandoned(dispose) => unsafe { dispose(job) },
            _ => field!(job, message).send(),
        }
        shared = pool.shared.lock();
    }
    null_mut()
}

impl Pool {
    pub(super) fn new() -> Self {
        let shared = Shared { queue: List::new(), spare: Cell::new(0), stopping: Cell::new(false) };
        Self {
            shared: Lock::new(shared),
            has_work: Condition::new(),
            threads: RefCell::default(),
            limit: Cell::new(DEFAULT_THREADS),
            outstanding: Cell::new(0),
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.outstanding.get() > 0
    }

    fn forget_one(&self) {
        self.outstanding.set(self.outstanding.get() - 1);
    }

    /// The new thread has every signal blocked, so that the program's handlers do not run on it.
    fn add_thread(&self) -> Result<()> {
        let mut threads = self.threads.borrow_mut();
        threads.try_reserve(1)?;
        let (mut all, mut mask, mut thread) = (no_signals(), no_signals(), MaybeUninit::uninit());
        // SAFETY: the pointers are valid, and `stop` joins the thread before the pool goes.
        unsafe {
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut mask);
            let pool = (&raw const *self).cast_mut().cast();
            let code = libc::pthread_create(thread.as_mut_ptr(), null(), serve, pool);
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
            Errno::unless_zero(code)?;
            threads.push(thread.assume_init());
        }
        Ok(())
    }

    /// Starts threads, within the limit, for the queued jobs and `more`. Fails only with no thread.
    fn staff(&self, shared: &Shared, more: isize) -> Result<()> {
        let threads = || self.threads.borrow().len();
        while shared.spare.get() < more && threads() < self.limit.get() {
            if let Err(error) = self.add_thread() {
                return if threads() == 0 { Err(error) } else { Ok(()) };
            }
            shared.spare.set(shared.spare.get() + 1);
        }
        Ok(())
    }

    /// The job stays in place until it is finished, withdrawn or abandoned.
    pub(super) fn submit(&self, job: Ptr<Job>) -> Result<()> {
        if job.sched().is_inherited() {
            return Err(Errno(libc::ECHILD));
        }
        let shared = self.shared.lock();
        self.staff(&shared, 1)?;
        job.progress.set(Progress::Queued);
        shared.queue.push(job);
        shared.spare.set(shared.spare.get() - 1);
        drop(shared);
        self.has_work.wake_one();
        self.outstanding.set(self.outstanding.get() + 1);
        Ok(())
    }

    /// True if the job had not started, and now never will.
    pub(super) fn withdraw(&self, job: Ptr<Job>) -> bool {
        let shared = self.shared.lock();
        let is_queued = matches!(job.progress.get(), Progress::Queued);
        if is_queued {
            job.progress.set(Progress::Away);
            shared.queue.remove(job);
            shared.spare.set(shared.spare.get() + 1);
            self.forget_one();
        }
        is_queued
    }

    /// True if the job is running, and will now end in `dispose`, on its pool thread.
    pub(super) fn abandon(&self, job: Ptr<Job>, dispose: unsafe fn(Ptr<Job>)) -> bool {
        let _locked = self.shared.lock();
        let is_running = matches!(job.progress.get(), Progress::Running);
        if is_running {
            job.progress.set(Progress::Abandoned(dispose));
            self.forget_one();
        }
        is_running
    }

    /// Ends the threads. No job is queued.
    pub(super) fn stop(&self) {
        self.shared.lock().stopping.set(true);
        self.has_work.wake_all();
        for thread in self.threads.take() {
            // SAFETY: the thread is ours, and joined only here.
            unsafe { libc::pthread_join(thread, null_mut()) };
        }
    }
}

/// Work that a fiber has the pool do. It lives on the fiber's stack.
pub(super) trait Work: fmt::Display {
    /// On a pool thread.
    fn run(&self) -> usize;

    /// Releases a result that the fiber will never see.
    fn forsake(&self, _result: usize) {}
}

struct Offload {
    job: Job,
    work: *const dyn Work,
    result: Cell<Option<usize>>,
    done: Latch,
}

static OFFLOAD: JobKind = JobKind {
    // SAFETY: this kind is only ever given to an offload's job.
    run: |job| unsafe {
        let offload = container_of!(job, Offload, job);
        offload.result.set(Some(offload.work().run()));
    },
    finish: |job| {
        // SAFETY: as above.
        let offload = unsafe { container_of!(job, Offload, job) };
        field!(offload, done).set(0);
    },
};

impl Offload {
    fn work(&self) -> &dyn Work {
        // SAFETY: the work outlives the call of `offload`.
        unsafe { &*self.work }
    }
}

impl Errand for Ptr<Offload> {
    fn done(&self) -> Ptr<Latch> {
        field!(self, done)
    }

    fn recall(&self) {
        if self.job.sched().pool.withdraw(field!(self, job)) {
            self.done().set(0);
        }
    }

    fn forsake(&self) {
        if let Some(result) = self.result.get() {
            self.work().forsake(result);
        }
    }
}

impl fmt::Display for Ptr<Offload> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.work().fmt(out)
    }
}

/// Blocks the calling fiber while the pool does `work`.
pub(super) fn offload(work: &(dyn Work + 'static), deadline: u64) -> Result<usize> {
    let fiber = Fiber::calling()?;
    if fiber.sched.is_past(deadline) {
        return Err(Errno::TIMEDOUT);
    }
    let job = Job::new(fiber.sched, &OFFLOAD);
    let mut offload = Offload { job, work, result: Cell::new(None), done: Latch::new() };
    // SAFETY: `attend` returns only once the pool has let go.
    let offload = unsafe { Ptr::from_raw(&raw mut offload) };
    fiber.sched.pool.submit(field!(offload, job))?;
    let outcome = fiber.attend(&offload, deadline);
    offload.result.get().map_or(outcome.map(|()| 0), Ok)
}

struct Call(unsafe extern "C" fn(usize) -> usize, usize);

impl Work for Call {
    fn run(&self) -> usize {
        // SAFETY: the function accepts the argument that came with it.
        unsafe { self.0(self.1) }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("waiting for a function on the pool")
    }
}

/// Calls `function(arg)` on a pool thread, while only the calling fiber waits, and stores what it
/// returns in `result`, which may be NULL. Returns 0 if the function ran, however late that is, and
/// an error if it did not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_offload(
    function: Option<unsafe extern "C" fn(arg: usize) -> usize>,
    arg: usize,
    result: Option<Ptr<usize>>,
    deadline: u64,
) -> c_int {
    let Some(function) = function else { return Errno::INVAL.to_c() };
    offload(&Call(function, arg), deadline).map(|value| store(result, value)).to_c()
}

/// Sets the most threads that the pool will start: 8 by default, and at least 1. Those that it has
/// started stay until the scheduler is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_set_pool_size(sched: Ptr<Sched>, threads: Size) -> c_int {
    if threads == 0 {
        return Errno::INVAL.to_c();
    }
    let pool = &sched.pool;
    pool.limit.set(threads);
    if sched.is_inherited() { 0 } else { pool.staff(&pool.shared.lock(), 0).to_c() }
}
