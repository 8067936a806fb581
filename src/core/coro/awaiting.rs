//! Waiting in a coroutine
//!
//! These calls suspend the current coroutine until `runtime` resumes it. Outside a coroutine they
//! stop the program, unless there is nothing to wait for.

use core::mem::MaybeUninit;

use super::Coro;
use crate::event::{Cancel, SelectEvent, SelectInput, XCO_WAIT_OK, xco_wait_or_cancel};
use crate::ptr::{Out, Ptr, store};
use crate::runtime::{Runtime, Waker};
use crate::wait::{Event, Waiter};

impl Ptr<Coro> {
    /// Lends `prepare` a waiter that resumes this coroutine on `runtime`. Suspends, and returns the
    /// payload, unless `prepare` has one already.
    fn wait_with(
        self,
        runtime: Ptr<Runtime>,
        prepare: impl FnOnce(Ptr<Waiter>) -> Option<usize>,
    ) -> usize {
        let mut waker = Waker::new(Some(runtime), Some(field!(self, base)));
        // SAFETY: the runtime is done with the waker by the time it resumes us.
        let waker = unsafe { Ptr::from_raw(&raw mut waker) };
        prepare(field!(waker, base)).unwrap_or_else(|| self.suspend(0))
    }

    #[inline(never)]
    fn wait(self, runtime: Ptr<Runtime>, event: Ptr<Event>) -> usize {
        self.wait_with(runtime, |waiter| event.take(Some(waiter)))
    }
}

/// Lets the other ready machines take a step first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_yield(runtime: Ptr<Runtime>) {
    let Some(coro) = Coro::current() else { misuse!("xco_yield", "not inside a coroutine") };
    coro.wait_with(runtime, |waiter| {
        runtime.enqueue(waiter);
        None
    });
}

/// Waits for `event` and returns its payload. Does not suspend if the event is ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_await(runtime: Ptr<Runtime>, event: Ptr<Event>) -> usize {
    match Coro::current() {
        Some(coro) => coro.wait(runtime, event),
        None => match event.take(None) {
            Some(value) => value,
            None => misuse!("xco_await", "not inside a coroutine"),
        },
    }
}

/// Waits for `event`, stores its payload in `out`, which may be NULL, and returns true. If `cancel`
/// is set first, returns false and has taken nothing. An event that is ready wins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_await_or_cancel(
    runtime: Ptr<Runtime>,
    event: Ptr<Event>,
    cancel: Ptr<Cancel>,
    out: Option<Out<usize>>,
) -> bool {
    let mut select = MaybeUninit::<SelectEvent>::uninit();
    let mut inputs = MaybeUninit::<[SelectInput; 2]>::uninit();
    // SAFETY: both outlive the select, which is disarmed before this function returns.
    let (select, first) = unsafe {
        let select = Ptr::from_raw(select.as_mut_ptr());
        xco_wait_or_cancel(select, inputs.as_mut_ptr().cast(), event, cancel);
        (select, Ptr::from_raw(select.inputs))
    };
    if !select.done.set.get() {
        let Some(coro) = Coro::current() else {
            misuse!("xco_await_or_cancel", "not inside a coroutine")
        };
        coro.wait(runtime, field!(select, done.base));
        select.deinit();
    }
    let fired = select.done.set.get() && select.done.value.get() == XCO_WAIT_OK as usize;
    if fired {
        store(out, first.value.get());
    }
    fired
}
