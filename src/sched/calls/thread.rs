//! Other threads
//!
//! Run one scheduler on each thread. Fibers never move, so `errno` and thread-locals stay valid in
//! them. While a scheduler is held, any thread may post to it, spawn on it and release it.

use core::ffi::c_int;

use crate::coro::cotask::CotaskFn;
use crate::ptr::Ptr;
use crate::sched::fiber::{Body, Message, Spawn};
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::FiberOptions;
use crate::sched::sys::{Errno, ToC, allocate, free};
use crate::wait::Waiter;

/// Says that work is due from outside: until the matching release, the scheduler keeps running,
/// reports no deadlock, and stops its virtual clock. Holds are counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_hold(sched: Ptr<Sched>) {
    sched.executor.inbox.hold();
}

/// Ends one hold, from any thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_release(sched: Ptr<Sched>) {
    field!(sched, executor.inbox).release();
}

/// Fires `waiter`, with its `value`, on the scheduler's thread. Any thread or signal handler may
/// call it while the scheduler is held.
///
/// # Safety
/// `waiter` is detached, has no other home, and stays in place until it fires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_post(sched: Ptr<Sched>, waiter: Ptr<Waiter>) {
    field!(sched, executor.inbox).post(waiter);
}

struct RemoteSpawn {
    message: Message,
    spawn: Spawn,
}

fn spawn_here(remote: Ptr<RemoteSpawn>, _: usize) {
    let (executor, spawn) =
        (remote.message.executor, Spawn { runs_at_once: false, ..remote.spawn });
    // SAFETY: the message has arrived, so nothing else refers to it.
    unsafe { free(remote) };
    if executor.spawn(&spawn).is_err() {
        spawn.discard();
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
        // SAFETY: the caller's contract, and the message will lie in a `RemoteSpawn`.
        let (spawn, message) = unsafe {
            (
                FiberOptions::read(options, Body::Cotask(body), arg)?,
                Message::new(sched.executor(), callback!(RemoteSpawn, message, spawn_here)),
            )
        };
        field!(allocate()?.write(RemoteSpawn { message, spawn }), message).send();
        Ok(())
    };
    send().to_c()
}
