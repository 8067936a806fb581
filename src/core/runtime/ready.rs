//! The runtime
//!
//! A runtime is a queue of machines that are ready for their next step. It never blocks and reads
//! no clock: the host calls `xco_rt_run`, serves any ops, sleeps until something happens, and calls
//! it again. One thread uses a runtime.

use core::cell::Cell;
use core::ptr::null_mut;

use super::{Op, Waker};
use crate::hint::prefetch;
use crate::ptr::{Link, Out, Ptr};
use crate::time::Timers;
#[cfg(feature = "XCO_MT")]
use crate::wait::Thread;
use crate::wait::Waiter;

#[repr(C)]
pub struct Runtime {
    /// The ready wakers, linked by `next`.
    pub head: Link<Waiter>,
    pub tail: Link<Waiter>,
    pub timers: Link<Timers>,
    /// The ops that the host has not taken yet.
    pub op_head: Link<Op>,
    pub op_tail: Link<Op>,
    /// How many times the host has taken ops.
    pub op_epoch: Cell<u64>,
    #[cfg(feature = "XCO_MT")]
    pub thread: Link<Thread>,
}

/// Extension point: which wakers a pass steps, and in what order. It is a pointer, passed by value,
/// because it is in use while machines run.
pub(crate) trait Order: Copy {
    /// The most waiters that one pass takes from the inbox.
    #[cfg(feature = "XCO_MT")]
    const INBOX_LIMIT: usize = usize::MAX;

    fn begin(self, runtime: &Runtime);
    fn next(self, runtime: &Runtime) -> Option<Ptr<Waker>>;
}

/// The wakers that were queued when the pass began, in order.
#[derive(Default)]
pub(crate) struct Fifo {
    /// The last of them, until it has been taken.
    pub(crate) last: Link<Waiter>,
}

impl Fifo {
    pub(crate) fn is_done(&self) -> bool {
        self.last.get().is_none()
    }

    /// Takes `first`, which is the head of the ready queue.
    #[inline(always)]
    pub(crate) fn take(&self, runtime: &Runtime, first: Ptr<Waiter>) -> Ptr<Waker> {
        if self.last.get() == Some(first) {
            self.last.set(None);
        }
        runtime.take(first)
    }
}

impl Order for &Fifo {
    fn begin(self, runtime: &Runtime) {
        self.last.set(runtime.tail.get());
    }

    fn next(self, runtime: &Runtime) -> Option<Ptr<Waker>> {
        let first = runtime.head.get().filter(|_| !self.is_done())?;
        let waker = self.take(runtime, first);
        // Among very many machines, each step would otherwise begin with a chain of cache misses.
        if let Some(second) = runtime.head.get() {
            // SAFETY: only wakers are enqueued.
            let second = unsafe { container_of!(second, Waker, base) };
            prefetch(second.mach.map_or(null_mut(), Ptr::as_raw));
            prefetch(second.base.next.get().map_or(null_mut(), Ptr::as_raw));
        }
        Some(waker)
    }
}

impl Runtime {
    pub(crate) fn new() -> Self {
        Self {
            head: Cell::new(None),
            tail: Cell::new(None),
            timers: Cell::new(None),
            op_head: Cell::new(None),
            op_tail: Cell::new(None),
            op_epoch: Cell::new(0),
            #[cfg(feature = "XCO_MT")]
            thread: Cell::new(None),
        }
    }

    pub(crate) fn enqueue(&self, waiter: Ptr<Waiter>) {
        debug_assert!(self.tail.get() != Some(waiter), "it is queued already");
        waiter.next.set(None);
        match self.tail.replace(Some(waiter)) {
            Some(last) => last.next.set(Some(waiter)),
            None => self.head.set(Some(waiter)),
        }
        super::observer::report_ready(self);
    }

    /// Takes `first`, which is the head of the ready queue.
    #[inline(always)]
    pub(crate) fn take(&self, first: Ptr<Waiter>) -> Ptr<Waker> {
        debug_assert!(self.head.get() == Some(first));
        let second = first.next.get();
        self.head.set(second);
        if second.is_none() {
            self.tail.set(None);
        }
        first.next.set(None);
        // If the waker was posted, the thread of its event may be reading `prev` to unpark it. It is
        // clear already then, and writing it again would be a data race.
        if first.prev.get().is_some() {
            first.prev.set(None);
        }
        // SAFETY: only wakers are enqueued.
        unsafe { container_of!(first, Waker, base) }
    }
}

impl Ptr<Runtime> {
    #[cfg(feature = "XCO_MT")]
    pub(crate) fn attach(self, thread: Option<Ptr<Thread>>) {
        self.thread.set(thread);
        if let Some(thread) = thread {
            thread.rt.set(Some(self));
        }
    }

    /// Drains the inbox, advances the timers, then steps the wakers that `order` chooses.
    #[inline]
    pub(crate) fn pass<O: Order>(self, now: u64, order: O) {
        #[cfg(feature = "XCO_MT")]
        if let Some(thread) = self.thread.get() {
            thread.drain(O::INBOX_LIMIT);
        }
        if let Some(timers) = self.timers.get() {
            timers.advance(now);
        }
        order.begin(&self);
        while let Some(waker) = order.next(&self) {
            waker.step();
        }
    }

    /// Whether anything is ready or in the inbox.
    pub(crate) fn has_waiters(self) -> bool {
        #[cfg(feature = "XCO_MT")]
        if self.head.get().is_none() {
            return self.thread.get().is_some_and(|thread| thread.inbox().has_arrivals());
        }
        self.head.get().is_some()
    }

    /// Whether another pass would find something to do.
    fn has_work(self) -> bool {
        self.has_waiters() || self.timers.get().is_some_and(|timers| timers.is_due())
    }

    fn run(self, now: u64) {
        let order = Fifo::default();
        loop {
            self.pass(now, &order);
            // `peek` cannot show a timer that is due at the end of time. Only advancing can.
            if let Some(timers) = self.timers.get().filter(|timers| timers.now.get() == u64::MAX) {
                timers.advance(now);
            }
            if !self.has_work() {
                return;
            }
        }
    }
}

/// Makes `runtime` empty, with nothing attached.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_rt_init(runtime: Out<Runtime>) {
    runtime.write(Runtime::new());
}

/// Has `xco_rt_run` advance `timers`. NULL detaches the source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_rt_attach_timers(runtime: Ptr<Runtime>, timers: Option<Ptr<Timers>>) {
    runtime.timers.set(timers);
}

/// Has `xco_rt_run` drain `thread`, and makes it the home of wakers that are initialised from now
/// on. NULL detaches the thread.
#[cfg(feature = "XCO_MT")]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_rt_attach_thread(runtime: Ptr<Runtime>, thread: Option<Ptr<Thread>>) {
    runtime.attach(thread);
}

/// Puts a waker at the tail of the ready queue. Its machine will get its `resume_value`.
///
/// # Safety
/// `waiter` is the `base` of a detached `xco_waker_t`, which stays in place until it is stepped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_rt_enqueue(runtime: Ptr<Runtime>, waiter: Ptr<Waiter>) {
    runtime.enqueue(waiter);
}

/// Runs until nothing is ready, due or in the inbox. Each pass drains the inbox, advances the
/// timers to `now`, then steps the wakers that are queued at that moment, so a machine that keeps
/// yielding starves neither. A coroutine may call it, on another runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_rt_run(runtime: Ptr<Runtime>, now: u64) {
    #[cfg(feature = "XCO_MT")]
    if let Some(thread) = runtime.thread.get() {
        return thread.enter(|| runtime.run(now));
    }
    runtime.run(now);
}
