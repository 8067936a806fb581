//! Fibers
//!
//! A fiber is a cotask on a guarded stack that the scheduler owns, so every event, select and task
//! group works with it. It ends when its function returns. Handles are counted: one outlives its
//! fiber, but not the scheduler.
//!
//! Cancelling a fiber makes each of its blocking calls return `-ECANCELED`, now and from then on,
//! so that it cleans up and returns. Only a send with a deadline of 0 can still succeed. A fiber
//! that is cancelled before its first step never runs.

use core::ffi::{c_char, c_int};

use crate::coro::cotask::CotaskFn;
use crate::ptr::{Out, Ptr, store};
use crate::sched::fiber::{Body, Call, Fiber, Name, Spawn};
use crate::sched::scheduler::Sched;
use crate::sched::scheduler::options::FiberOptions;
use crate::sched::sys::{Result, ToC};
use crate::task::Task;

#[inline]
fn hand_out(fiber: Result<Ptr<Fiber>>, out: Option<Out<Option<Ptr<Fiber>>>>) -> c_int {
    if let (Ok(fiber), Some(_)) = (fiber, &out) {
        fiber.retain();
    }
    store(out, fiber.ok());
    fiber.map(drop).to_c()
}

/// Queues a fiber that runs `body(task, arg)`, and returns without switching to it. Stores a handle
/// in `out`, to be released; with a NULL `out` the fiber is detached. Fails with `-ENOMEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_spawn(
    sched: Ptr<Sched>,
    body: CotaskFn,
    arg: usize,
    out: Option<Out<Option<Ptr<Fiber>>>>,
) -> c_int {
    // SAFETY: the caller's contract.
    let call = unsafe { Call::new(Body::Cotask(body), arg, None) };
    hand_out(sched.executor().spawn(&Spawn::new(call)), out)
}

/// `xco_sched_spawn` with options, which may be NULL. If it fails, `discard` is not called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_spawn_with(
    sched: Ptr<Sched>,
    body: CotaskFn,
    arg: usize,
    options: *const FiberOptions,
    out: Option<Out<Option<Ptr<Fiber>>>>,
) -> c_int {
    // SAFETY: the caller's contract.
    let spawn = unsafe { FiberOptions::read(options, Body::Cotask(body), arg) };
    let mut spawn = match spawn {
        Ok(spawn) => spawn,
        Err(error) => return hand_out(Err(error), out),
    };
    spawn.runs_at_once &= sched.executor().can_run_at_once();
    let result = hand_out(sched.executor().spawn(&spawn), out);
    match Fiber::current().filter(|_| spawn.runs_at_once && result == 0) {
        Some(caller) => caller.give_way(),
        None => result,
    }
}

/// The fiber whose own coroutine is running, or NULL. The handle is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_self() -> Option<Ptr<Fiber>> {
    Fiber::current()
}

/// The fiber's task, for selects and task groups. It lives as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_task(fiber: Ptr<Fiber>) -> Ptr<Task> {
    field!(fiber, cotask.task)
}

/// Names the fiber in reports. The first 31 bytes are copied. NULL clears the name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_set_name(fiber: Ptr<Fiber>, name: *const c_char) {
    // SAFETY: the caller's contract.
    fiber.name.set(unsafe { Name::new(name) });
}

/// Makes one more handle to the fiber.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_retain(fiber: Ptr<Fiber>) {
    fiber.retain();
}

/// Gives up a handle; the fiber runs on. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_release(fiber: Option<Ptr<Fiber>>) {
    if let Some(fiber) = fiber {
        // SAFETY: the caller's contract.
        unsafe { fiber.release() }
    }
}

/// Cancels the fiber, as setting its task's token does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_cancel(fiber: Ptr<Fiber>) {
    fiber.cancel();
}

/// Cancels every fiber that exists now, the caller included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_cancel_all(sched: Ptr<Sched>) {
    sched.executor().cancel_all();
}

/// Hides cancellation, and the deadlines pushed so far, from the calling fiber until the matching
/// `xco_fiber_unshield`, so that clean-up code can block.
/// Shields nest. Outside a fiber it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_shield() {
    Fiber::current().inspect(|fiber| fiber.shield());
}

/// Lowers one shield, if one is up.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_unshield() {
    Fiber::current().inspect(|fiber| fiber.unshield());
}
