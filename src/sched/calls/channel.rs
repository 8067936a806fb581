//! Channels between threads
//!
//! A bounded queue that fibers of any schedulers may share, with many senders and many receivers.
//! A fiber that waits on one is idle, never deadlocked, and needs no hold. With a deadline of 0,
//! sending and receiving also work outside a fiber, on any thread.

use core::ffi::c_int;

use crate::ptr::{Out, Ptr, Size, store};
use crate::sched::sync::channel::{SchedChannel, Transfer};
use crate::sched::sys::{Errno, ToC, free};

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

/// Sends `value`. Returns `-EPIPE` if the channel is closed before it has taken the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_send(
    channel: Ptr<SchedChannel>,
    value: usize,
    deadline: u64,
) -> c_int {
    channel.transfer(Transfer::Send(value), deadline).map(drop).to_c()
}

/// Receives a value into `out`, which may be NULL. Returns `-EPIPE` once the channel is closed and
/// drained.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_recv(
    channel: Ptr<SchedChannel>,
    out: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    channel.transfer(Transfer::Receive, deadline).map(|value| store(out, value)).to_c()
}

/// Closes the channel, from any thread. Buffered values can still be received.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_close(channel: Ptr<SchedChannel>) {
    channel.close();
}

/// Frees the channel. NULL does nothing.
///
/// # Safety
/// No call on it is in progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_free(channel: Option<Ptr<SchedChannel>>) {
    if let Some(channel) = channel {
        // SAFETY: the caller's contract.
        unsafe { free(channel) }
    }
}
