//! Timeouts
//!
//! A timeout is a cancellation token that sets itself at a deadline. Pass `&timeout.cancel` to
//! `xco_await_or_cancel` or `xco_wait_or_cancel` to put a limit on any wait.

use super::{Timer, Timers};
use crate::event::Cancel;
use crate::ptr::{Out, Ptr};
use crate::wait::Waiter;

#[repr(C)]
pub struct Timeout {
    pub timer: Timer,
    pub cancel: Cancel,
    /// Waits on `timer` and sets `cancel`.
    pub bridge: Waiter,
}

fn expired(timeout: Ptr<Timeout>, _deadline: usize) {
    field!(timeout, cancel).set(0);
}

/// Arms `timeout` for `deadline`.
///
/// # Safety
/// `timeout` stays in place until `xco_timeout_deinit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timeout_init(
    timeout: Out<Timeout>,
    timers: Ptr<Timers>,
    deadline: u64,
) {
    // SAFETY: this writes every field.
    unsafe {
        let timeout = timeout.address();
        field!(timeout, bridge).write(Waiter::new(Some(callback!(Timeout, bridge, expired))));
        field!(timeout, cancel).write(Cancel::new());
        field!(timeout, timer).start(timers, deadline, Some(field!(timeout, bridge)));
    }
}

/// Disarms the timeout, whether or not it has expired.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_timeout_deinit(timeout: Ptr<Timeout>) {
    timeout.timer.done.waiters.unpark(field!(timeout, bridge));
    field!(timeout, timer).stop();
}
