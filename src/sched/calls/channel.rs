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
use crate::sched::sync::select::wait_for_channel;
use crate::sched::sys::{Errno, ToC};

/// Stores what a receive gets in `out`.
#[inline(always)]
fn transfer(
    channel: Ptr<SchedChannel>,
    transfer: Transfer,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    let fiber = match Fiber::calling_fairly(deadline) {
        Ok(fiber) => Some(fiber),
        Err(Errno::PERM) if deadline == 0 => None,
        Err(error) => return error.to_c(),
    };
    let is_alone = |fiber: Ptr<Fiber>| fiber.executor.runtime.head.get().is_none();
    let may_spin = move || deadline != 0 && fiber.is_some_and(is_alone);
    match channel.shared().try_at_own_end(transfer, may_spin) {
        AtOwnEnd::Done(value) => {
            store(out, value);
            0
        }
        AtOwnEnd::MustWait if deadline == 0 => Errno::TIMEDOUT.to_c(),
        _ => transfer_slowly(fiber, channel, transfer, out, deadline),
    }
}

#[inline(never)]
fn transfer_slowly(
    fiber: Option<Ptr<Fiber>>,
    channel: Ptr<SchedChannel>,
    transfer: Transfer,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    let result = channel.shared().try_transfer(transfer, Sched::caller()).unwrap_or_else(|| {
        wait_for_channel(fiber.ok_or(Errno::TIMEDOUT)?, channel, transfer, deadline, Sched::caller)
    });
    result.map(|value| store(out, value)).to_c()
}

#[cold]
fn sends_at_once(channel: Ptr<SchedChannel>, value: usize) -> bool {
    matches!(channel.shared().try_transfer(Transfer::Send(value), Sched::caller()), Some(Ok(_)))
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
    if Fiber::gets_one_try(deadline) && sends_at_once(channel, value) {
        return 0;
    }
    transfer(channel, Transfer::Send(value), None, deadline)
}

/// Receives a value into `out`, which may be NULL. Returns `-EPIPE` once the channel is closed and
/// drained.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_recv(
    channel: Ptr<SchedChannel>,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    transfer(channel, Transfer::Receive, out, deadline)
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
