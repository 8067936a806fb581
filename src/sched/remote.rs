//! Other threads
//!
//! Run one scheduler on each thread. Fibers never move, so `errno` and thread-locals stay valid in
//! them. While a scheduler is held, any thread may post to it, spawn on it and release it.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::Sched;
use super::fiber::Name;
use super::options::FiberOptions;
use super::os::{Apart, Errno, Result, ToC, allocate, free, keeping_errno};
use crate::coro::CotaskFn;
use crate::ptr::Ptr;
use crate::tools;
use crate::wait::{Thread, Waiter};

/// What other threads touch, besides the inbox.
#[derive(Default)]
pub(super) struct Remote {
    holds: AtomicUsize,
    /// How many threads are inside a call, which the scheduler's memory must outlast.
    visitors: Apart<AtomicUsize>,
    /// While this is false, waking the scheduler needs no system call.
    asleep: AtomicBool,
}

impl Remote {
    pub(super) fn is_held(&self) -> bool {
        let is_held = self.holds.load(SeqCst) > 0;
        if !is_held {
            tools::acquire(&raw const self.holds);
        }
        is_held
    }

    pub(super) fn wait_for_visitors(&self) {
        while self.visitors.0.load(Acquire) > 0 {
            std::thread::yield_now();
        }
        tools::acquire(&raw const self.visitors);
    }
}

/// The `wakeup` hook of a scheduler's thread.
pub(super) static WAKE: unsafe extern "C" fn(Ptr<Thread>) = wake;

unsafe extern "C" fn wake(thread: Ptr<Thread>) {
    // SAFETY: this hook is only ever given to a scheduler's thread.
    unsafe { container_of!(thread, Sched, thread) }.wake();
}

/// A waiter of the scheduler's own, on its way through the inbox.
pub(super) struct Message {
    waiter: Waiter,
    pub(super) sched: Ptr<Sched>,
    handler: unsafe fn(Ptr<Message>),
}

static RECEIVE: unsafe extern "C" fn(Ptr<Waiter>, usize) = {
    unsafe extern "C" fn receive(waiter: Ptr<Waiter>, _: usize) {
        // SAFETY: this callback is only ever given to a message, and its handler accepts it.
        unsafe {
            let message = container_of!(waiter, Message, waiter);
            (message.handler)(message);
        }
    }
    receive
};

impl Message {
    pub(super) fn new(sched: Ptr<Sched>, handler: unsafe fn(Ptr<Message>)) -> Self {
        Self { waiter: Waiter::new(Some(RECEIVE)), sched, handler }
    }
}

impl Ptr<Message> {
    /// Has the handler called on the scheduler's thread.
    pub(super) fn send(self) {
        self.sched.post(field!(self, waiter));
    }
}

impl Ptr<Sched> {
    fn visit(self, body: impl FnOnce()) {
        let visitors = field!(self, remote.visitors);
        visitors.0.fetch_add(1, Relaxed);
        body();
        tools::release(visitors.as_raw());
        visitors.0.fetch_sub(1, Release);
    }

    fn post(self, waiter: Ptr<Waiter>) {
        self.visit(|| field!(self, thread).post(waiter));
    }

    fn wake(self) {
        let asleep = &self.remote.asleep;
        if asleep.load(SeqCst) && asleep.swap(false, SeqCst) {
            keeping_errno(|| self.ring_doorbell());
        }
    }

    /// Blocks the thread until there is I/O or a post, the last hold goes, or the time is up.
    /// `held` is what the caller saw when it chose to sleep.
    pub(super) fn sleep(self, timeout: Option<u64>, held: bool) -> Result<()> {
        self.remote.asleep.store(true, SeqCst);
        let nothing_new =
            field!(self, thread).inbox().try_park() && (self.remote.is_held() || !held);
        let result = if nothing_new { self.io.wait(timeout) } else { self.io.wait(Some(0)) };
        self.remote.asleep.store(false, Relaxed);
        self.deliver_io();
        result.map(drop)
    }

    /// Empties the inbox of a scheduler that is being freed. The program's waiters do not fire.
    pub(super) fn receive_own_messages(self) {
        while let Some(waiter) = field!(self, thread).receive() {
            if waiter.fire.is_some_and(|fire| core::ptr::fn_addr_eq(fire, RECEIVE)) {
                waiter.fire_here(0);
            }
        }
    }
}

/// Says that work is due from outside: until the matching release, the scheduler keeps running,
/// reports no deadlock, and stops its virtual clock. Holds are counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_hold(sched: Ptr<Sched>) {
    sched.remote.holds.fetch_add(1, SeqCst);
}

/// Ends one hold, from any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_release(sched: Ptr<Sched>) {
    sched.visit(|| {
        tools::release(field!(sched, remote.holds).as_raw());
        match sched.remote.holds.fetch_sub(1, SeqCst) {
            0 => misuse!("xco_sched_release", "the scheduler is not held"),
            1 => sched.wake(),
            _ => {}
        }
    });
}

/// Fires `waiter`, with its `value`, on the scheduler's thread. Any thread or signal handler may
/// call it while the scheduler is held.
///
/// # Safety
/// `waiter` is detached, has no other home, and stays in place until it fires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_post(sched: Ptr<Sched>, waiter: Ptr<Waiter>) {
    sched.post(waiter);
}

struct RemoteSpawn {
    message: Message,
    body: CotaskFn,
    arg: usize,
    options: FiberOptions,
    name: Name,
}

unsafe fn spawn_here(message: Ptr<Message>) {
    // SAFETY: this handler is only ever given to a spawn's message, which is now ours.
    let RemoteSpawn { message: Message { sched, .. }, body, arg, options, name } = unsafe {
        let spawn = container_of!(message, RemoteSpawn, message);
        let contents = spawn.as_raw().read();
        free(spawn);
        contents
    };
    if sched.spawn(body, arg, &options, name).is_err()
        && let Some(discard) = options.discard
    {
        // SAFETY: it accepts the argument that came with it.
        unsafe { discard(arg) }
    }
}

/// Spawns a detached fiber from any thread, while the scheduler is held. Once it has returned 0,
/// either `body` runs or, if there is no memory for the fiber, `options->discard` is called.
/// `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_spawn_remote(
    sched: Ptr<Sched>,
    body: CotaskFn,
    arg: usize,
    options: *const FiberOptions,
) -> c_int {
    let send = || {
        body.ok_or(Errno::INVAL)?;
        // SAFETY: the caller's contract.
        let (options, name) = unsafe {
            let options = FiberOptions::read(options)?;
            (options, Name::new(options.name))
        };
        let spawn = allocate::<RemoteSpawn>()?;
        spawn.write(RemoteSpawn {
            message: Message::new(sched, spawn_here),
            body,
            arg,
            options,
            name,
        });
        field!(spawn, message).send();
        Ok(())
    };
    send().to_c()
}
