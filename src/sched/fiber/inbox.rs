//! All of an executor that other threads touch: the core's inbox, the holds, and waking it.

use core::cell::Cell;
use core::hint::spin_loop;
use core::mem::offset_of;
use core::ptr::{fn_addr_eq, null_mut};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::Executor;
use super::callers::Callers;
use crate::ptr::Ptr;
use crate::runtime::Runtime;
use crate::sched::driver::Driver;
use crate::sched::reactor::Reactor;
use crate::sched::sys::{Result, keeping_errno, monotonic, thread};
use crate::sched::util::Callback;
use crate::tools;
use crate::wait::{Thread, Waiter};

/// How long posts are left to gather, in nanoseconds. It is less than a sleep and a wake-up cost.
const GATHERING_TIME: u64 = 8_000;

/// If one pass sees this many posts, the scheduler pauses to let more gather. If it sees more, it
/// is already behind, and does not pause.
const STREAM: core::ops::Range<usize> = 2..1024;

/// The scheduler writes the thread's stub for each waiter that it takes, and a caller writes the
/// fields after the stub for each that it posts. `padding` puts them on different cache lines.
#[repr(C)]
pub(crate) struct Inbox {
    padding: [u8; align_of::<Callers>() - offset_of!(Thread, inbox_tail)],
    pub(super) thread: Thread,
    /// Roughly how many waiters the program has posted from other threads. It wraps.
    posts: AtomicUsize,
    callers: Callers,
    reactor: Ptr<Reactor>,
    holds: AtomicUsize,
    /// `posts` after the previous pass.
    posts_seen: Cell<usize>,
    /// While this is false, waking the scheduler needs no system call.
    is_asleep: AtomicBool,
}

/// The `wakeup` hook of an executor's thread, by which one is known.
static WAKE: unsafe extern "C" fn(Ptr<Thread>) = {
    unsafe extern "C" fn wake(thread: Ptr<Thread>) {
        // SAFETY: this hook is only ever given to an inbox's thread.
        unsafe { container_of!(thread, Inbox, thread) }.wake();
    }
    wake
};

impl Inbox {
    pub(super) fn new(place: Ptr<Self>, reactor: Ptr<Reactor>) -> Self {
        Self {
            padding: [0; _],
            thread: Thread::new(field!(place, thread), Some(WAKE), null_mut()),
            posts: AtomicUsize::new(0),
            callers: Callers::default(),
            reactor,
            holds: AtomicUsize::new(0),
            posts_seen: Cell::new(0),
            is_asleep: AtomicBool::new(false),
        }
    }

    pub(crate) fn hold(&self) {
        self.holds.fetch_add(1, SeqCst);
    }

    pub(crate) fn is_held(&self) -> bool {
        let is_held = self.holds.load(SeqCst) > 0;
        if !is_held {
            tools::acquire(&raw const self.holds);
        }
        is_held
    }

    /// Returns once no other thread is inside `post` or `release`.
    pub(crate) fn wait_for_callers(&self) {
        while self.callers.is_any_inside() {
            thread::yield_now();
        }
        tools::acquire(&raw const self.callers);
    }

    /// Whether other threads have kept posting since the last call.
    #[inline]
    pub(crate) fn is_streaming(&self) -> bool {
        let posts = self.posts.load(Relaxed);
        STREAM.contains(&posts.wrapping_sub(self.posts_seen.replace(posts)))
    }

    /// Keeps away from the inbox for a moment. A scheduler that takes each post as it comes pulls
    /// the inbox's cache line from the sender every time, and one that sleeps in between costs the
    /// sender a system call.
    #[cold]
    pub(crate) fn let_posts_gather(&self) {
        let until = monotonic() + GATHERING_TIME;
        while monotonic() < until {
            spin_loop();
        }
    }

    fn wake(&self) {
        if self.is_asleep.load(SeqCst) && self.is_asleep.swap(false, SeqCst) {
            keeping_errno(|| self.reactor.driver.wake());
        }
    }
}

impl Executor {
    /// The executor that owns this runtime, if one does.
    pub(crate) fn of_runtime(runtime: Ptr<Runtime>) -> Option<Ptr<Self>> {
        let thread = runtime.thread.get()?;
        let is_ours = thread.wakeup.is_some_and(|hook| fn_addr_eq(hook, WAKE));
        // SAFETY: only an executor's thread has that hook.
        let executor = is_ours.then(|| unsafe { container_of!(thread, Executor, inbox.thread) })?;
        (field!(executor, runtime) == runtime).then_some(executor)
    }
}

impl Ptr<Inbox> {
    /// Runs `body` on any thread, and keeps the scheduler from being freed meanwhile.
    fn call(self, body: impl FnOnce()) {
        let callers = field!(self, callers);
        callers.count(Thread::os_thread_id(), || {
            body();
            tools::release(callers.as_raw());
        });
    }

    /// Posts a waiter of the program's.
    pub(crate) fn post(self, waiter: Ptr<Waiter>) {
        let (thread, posts) = (field!(self, thread), field!(self, posts));
        self.call(|| {
            if !thread.is_current() {
                posts.store(posts.load(Relaxed).wrapping_add(1), Relaxed);
            }
            thread.post(waiter);
        });
    }

    /// Ends one hold.
    pub(crate) fn release(self) {
        self.call(|| {
            tools::release(field!(self, holds).as_raw());
            match self.holds.fetch_sub(1, SeqCst) {
                0 => misuse!("xco_sched_release", "the scheduler is not held"),
                1 => self.wake(),
                _ => {}
            }
        });
    }

    /// Blocks the thread until a request completes, something is posted, the last hold goes, or the
    /// time is up. `was_held` is what the caller saw when it chose to sleep.
    pub(crate) fn sleep(self, timeout: Option<u64>, was_held: bool) -> Result<()> {
        let result = self.reactor.wait(if self.begin_sleep(was_held) { timeout } else { Some(0) });
        self.end_sleep();
        result.map(drop)
    }

    /// From now on, other threads wake the driver. False if one has already left something to do.
    pub(crate) fn begin_sleep(self, was_held: bool) -> bool {
        self.is_asleep.store(true, SeqCst);
        field!(self, thread).inbox().try_park() && (self.is_held() || !was_held)
    }

    pub(crate) fn end_sleep(self) {
        self.is_asleep.store(false, Relaxed);
    }

    /// Empties the inbox of a scheduler that is being freed. The program's waiters do not fire.
    pub(crate) fn receive_own_messages(self) {
        while let Some(waiter) = field!(self, thread).receive() {
            if waiter.fire.is_some_and(|fire| fn_addr_eq(fire, RECEIVE)) {
                waiter.fire_here(0);
            }
        }
    }
}

/// A waiter of the library's own, on its way through the inbox.
pub(crate) struct Message {
    waiter: Waiter,
    pub(crate) executor: Ptr<Executor>,
    handler: Callback<Message>,
}

/// The callback of a message's waiter, by which one is known.
static RECEIVE: Callback<Waiter> = callback!(Message, waiter, receive);

fn receive(message: Ptr<Message>, _: usize) {
    let handler = message.handler;
    // SAFETY: the contract of `new`.
    unsafe { handler(message, 0) }
}

impl Message {
    /// # Safety
    /// `handler` accepts the message where it will lie.
    pub(crate) unsafe fn new(executor: Ptr<Executor>, handler: Callback<Message>) -> Self {
        Self { waiter: Waiter::new(Some(RECEIVE)), executor, handler }
    }
}

impl Ptr<Message> {
    /// Has the handler called on the executor's thread.
    pub(crate) fn send(self) {
        let inbox = field!(self.executor, inbox);
        inbox.call(|| field!(inbox, thread).post(field!(self, waiter)));
    }

    /// `send`, for a signal handler on the executor's own thread. The handler may have interrupted
    /// ThreadSanitizer, so it must not call that, and within one thread it has nothing to tell it.
    pub(crate) fn send_from_handler(self) {
        field!(self.executor, inbox.thread).post_unobserved(field!(self, waiter));
    }
}
