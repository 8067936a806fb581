//! A fiber's wait for one channel.

use core::fmt;
use core::mem::MaybeUninit;

use super::{Caller, ChannelWaiter, Rivals, SchedChannel, Selector, Transfer};
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::fiber::{External, Fiber};
use crate::sched::sys::{Errno, Result};

/// It lies in the blocked fiber's frame.
struct ChannelWait {
    done: Latch,
    selector: Selector,
    waiter: ChannelWaiter,
    caller: fn() -> Caller,
}

fn won(wait: Ptr<ChannelWait>, _: usize) {
    field!(wait, done).set(0);
}

impl External for Ptr<ChannelWait> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {
        field!(*self, selector).decide();
        self.done().set(0);
    }

    fn release_result(&self) {
        field!(*self, selector).leave(self.caller);
    }
}

impl fmt::Display for Ptr<ChannelWait> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.waiter.transfer.describe(self.waiter.channel.as_raw().cast(), out)
    }
}

impl Transfer {
    /// Says what a fiber is doing, in the dump.
    pub(crate) fn describe(self, channel: *const (), out: &mut fmt::Formatter) -> fmt::Result {
        let doing = if let Self::Send(_) = self { "sending to" } else { "receiving from" };
        write!(out, "{doing} channel {channel:p}")
    }
}

impl Ptr<SchedChannel> {
    /// Sends or receives with both ends locked, and blocks the fiber if it must. A send gives 0.
    #[inline(always)]
    pub(crate) fn transfer_or_wait(
        self,
        transfer: Transfer,
        fiber: Ptr<Fiber>,
        deadline: u64,
        caller: fn() -> Caller,
    ) -> Result<usize> {
        let (channel, who, mut storage) = (self.shared(), caller(), MaybeUninit::uninit());
        // SAFETY: it is used only once it is written, and nothing refers to it after `leave`.
        let wait: Ptr<ChannelWait> = unsafe { Ptr::from_raw(storage.as_mut_ptr()) };
        let (selector, mut is_parked) = (field!(wait, selector), false);
        // SAFETY: as above. The callback accepts the selector there.
        let waiter = || unsafe {
            is_parked = !fiber.executor.is_past(deadline);
            is_parked.then(|| {
                let on_win = callback!(ChannelWait, selector, won);
                field!(wait, done).write(Latch::new());
                field!(wait, caller).write(caller);
                selector.write(Selector::new(who, Rivals::None, on_win));
                field!(wait, waiter).write(ChannelWaiter::new(selector, channel, transfer));
                field!(wait, waiter)
            })
        };
        // SAFETY: as above.
        let result = unsafe { channel.transfer_or_park(transfer, who, waiter) };
        if !is_parked {
            return result.unwrap_or(Err(Errno::TIMEDOUT));
        }
        let reason = fiber.wait_for(&wait, deadline).err().unwrap_or(Errno::CANCELED);
        let win = selector.leave(caller).map(|(_, result)| result);
        fiber.conclude(win.ok_or(reason))?
    }
}
