//! Channels between threads
//!
//! A bounded queue that fibers of any schedulers may share, with many senders and many receivers.
//! A fiber that waits on one is idle, never deadlocked, and needs no hold. With a deadline of 0,
//! sending and receiving also work outside a fiber, on any thread. A channel can be a case of
//! `xco_fiber_select`.

use core::ffi::c_int;

use crate::ptr::{Out, Ptr, Size, store};
use crate::sched::fiber::Fiber;
use crate::sched::scheduler::Sched;
use crate::sched::sync::channel::{AtOwnEnd, SchedChannel, Transfer};
use crate::sched::sys::{Errno, Result, ToC};

/// Sends `value`, or stores what a receive gets in `out`.
#[inline(always)]
fn transfer<const IS_SEND: bool>(
    channel: Ptr<SchedChannel>,
    value: usize,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    let transfer = if IS_SEND { Transfer::Send(value) } else { Transfer::Receive };
    let fiber = match Fiber::calling_fairly(deadline) {
        Ok(fiber) => fiber,
        Err(Errno::PERM) if deadline == 0 => {
            return try_once(channel, transfer).map(|value| store(out, value)).to_c();
        }
        Err(error) => return error.to_c(),
    };
    let may_spin = move || deadline != 0 && fiber.executor.runtime.head.get().is_none();
    match channel.shared().try_at_own_end(transfer, may_spin) {
        AtOwnEnd::Done(value) => {
            store(out, value);
            0
        }
        AtOwnEnd::MustWait if deadline == 0 => Errno::TIMEDOUT.to_c(),
        _ => transfer_or_wait::<IS_SEND>(channel, value, out, deadline, fiber),
    }
}

/// It is `extern "C"` to be a tail call: each frame that is open across a switch costs a
/// mispredicted return.
#[inline(never)]
extern "C" fn transfer_or_wait<const IS_SEND: bool>(
    channel: Ptr<SchedChannel>,
    value: usize,
    out: Option<Out<usize>>,
    deadline: u64,
    fiber: Ptr<Fiber>,
) -> c_int {
    let transfer = if IS_SEND { Transfer::Send(value) } else { Transfer::Receive };
    let result = channel.transfer_or_wait(transfer, fiber, deadline, Sched::caller);
    result.map(|value| store(out, value)).to_c()
}

#[inline(never)]
fn try_once(channel: Ptr<SchedChannel>, transfer: Transfer) -> Result<usize> {
    channel.shared().try_transfer(transfer, Sched::caller()).unwrap_or(Err(Errno::TIMEDOUT))
}

/// Makes a channel that buffers `capacity` values, and stores it in `out`. With a capacity of 0,
/// each sender waits for a receiver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_new(
    out: Option<Out<Option<Ptr<SchedChannel>>>>,
    capacity: Size,
) -> c_int {
    let channel = if out.is_some() { SchedChannel::new(capacity) } else { Err(Errno::INVAL) };
    store(out, channel.ok());
    channel.map(drop).to_c()
}

/// Sends `value`. Returns `-EPIPE` if the channel is closed before it has taken the value. With a
/// deadline of 0, a channel that has room takes it even from a fiber that is cancelled or past a
/// pushed deadline, so that clean-up can give things back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_send(
    channel: Ptr<SchedChannel>,
    value: usize,
    deadline: u64,
) -> c_int {
    if Fiber::gets_one_try(deadline) && try_once(channel, Transfer::Send(value)).is_ok() {
        return 0;
    }
    transfer::<true>(channel, value, None, deadline)
}

/// Receives a value into `out`, which may be NULL. Returns `-EPIPE` once the channel is closed and
/// drained.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_recv(
    channel: Ptr<SchedChannel>,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    transfer::<false>(channel, 0, out, deadline)
}

/// Closes the channel, from any thread. Buffered values can still be received.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_close(channel: Ptr<SchedChannel>) {
    channel.shared().close(Sched::caller());
}

/// Frees the channel. NULL does nothing.
///
/// # Safety
/// No call on it is in progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_free(channel: Option<Ptr<SchedChannel>>) {
    if let Some(channel) = channel {
        // SAFETY: the caller's contract.
        unsafe { channel.free() }
    }
}
