//! Blocking calls
//!
//! These block the calling fiber and let the others run. Each returns `-ETIMEDOUT` at its deadline,
//! `-ECANCELED` if the fiber is cancelled before or during the call, and `-EPERM` outside a fiber's
//! own coroutine. A waiter's callback must not make them.
//!
//! A call either took effect and says so, or took no effect. Whatever is handed to a blocked fiber
//! before it runs again wins over its deadline and over cancellation. So does a send with a
//! deadline of 0 that finds room.

use core::ffi::c_int;

use crate::ptr::{Out, Ptr, store};
use crate::sched::fiber::{Fiber, Wait};
use crate::sched::sys::{Errno, ToC};
use crate::wait::Event;

/// Runs `call` for the calling fiber, if it may block.
#[inline(always)]
fn in_fiber(call: impl FnOnce(Ptr<Fiber>) -> c_int) -> c_int {
    match Fiber::calling() {
        Ok(fiber) => call(fiber),
        Err(error) => error.to_c(),
    }
}

/// Lets all that is ready run first, even if the fiber is cancelled. Then returns 0,
/// `-ECANCELED`, or `-ETIMEDOUT` past a pushed deadline.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_yield() -> c_int {
    if let Some(fiber) = Fiber::allowed() {
        return fiber.yield_with(0);
    }
    match Fiber::current() {
        Some(fiber) => fiber.yield_now(),
        None => Errno::PERM.to_c(),
    }
}

/// Blocks until `xco_fiber_wake`, and returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_park(deadline: u64) -> c_int {
    in_fiber(|fiber| {
        if fiber.executor.is_past(deadline) {
            return Errno::TIMEDOUT.to_c();
        }
        fiber.sleep(Wait::Park, deadline)
    })
}

/// Ends the fiber's park with 0, or its sleep or `xco_fiber_wait_fd` with `-EINTR`, and returns
/// true. In any other state it returns false and is not remembered. It does not switch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_wake(fiber: Ptr<Fiber>) -> bool {
    fiber.wake()
}

/// Blocks for `duration` nanoseconds, and returns 0. For 0 it yields.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_sleep(duration: u64) -> c_int {
    if duration == 0 {
        return xco_fiber_yield();
    }
    in_fiber(|fiber| fiber.sleep(Wait::Sleep, fiber.executor.now().saturating_add(duration)))
}

/// Blocks until `deadline`, and returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_sleep_until(deadline: u64) -> c_int {
    in_fiber(|fiber| {
        if fiber.executor.is_past(deadline) {
            return 0;
        }
        fiber.sleep(Wait::Sleep, deadline)
    })
}

/// Waits for any event, and stores its payload in `out`, which may be NULL. On a semaphore or a
/// mutex, 0 means that it is acquired.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_wait(
    event: Ptr<Event>,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    in_fiber(|fiber| fiber.wait_event(event, out, deadline))
}

/// Waits for the fiber to end, and stores what its function returned in `result`, which may be
/// NULL. A fiber can be joined by many, many times, and once it has ended, from outside a fiber
/// too. Returns `-ESRCH` if it was cancelled before it could start, and `-EDEADLK` for the caller
/// itself. The handle stays valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_join(
    fiber: Ptr<Fiber>,
    result: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    match Fiber::calling() {
        Err(error) if error != Errno::PERM => error.to_c(),
        _ if fiber.ended.set.get() => fiber.joined().map(|value| store(result, value)).to_c(),
        Err(error) => error.to_c(),
        Ok(caller) if caller == fiber => Errno::DEADLK.to_c(),
        Ok(caller) if caller.executor.is_past(deadline) => Errno::TIMEDOUT.to_c(),
        Ok(caller) => {
            fiber.ended.waiters.park(Some(caller.waiter()));
            caller.block_on(Wait::Join(fiber), result, deadline)
        }
    }
}
