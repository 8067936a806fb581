//! What can be done with a channel, from any thread.
//!
//! While nobody waits and the channel is open, a call locks only its own end of the ring. Any other
//! call locks both ends, and finishes by serving every waiter that it can.

use super::line::Waiter;
use super::lines::{Both, Exchange, Transfer};
use super::mailbox::{Caller, Selector, Wakeups};
use super::ring::{Receiving, Sending};
use crate::ptr::Ptr;
use crate::sched::sys::Result;

pub(crate) enum AtOwnEnd {
    Done(usize),
    MustWait,
    NeedsBoth,
}

impl Exchange {
    /// Returns once other threads have left the calls whose effects the caller has seen.
    pub(crate) fn quiesce(&self) {
        let _sending: Sending = self.ring.lock();
        let _receiving: Receiving = self.ring.lock();
    }
}

impl Ptr<Exchange> {
    /// Calls `body` with both ends locked. It does not touch the channel after unlocking, since a
    /// fiber that it wakes may free it.
    #[inline(always)]
    fn with_both<R>(self, caller: Caller, body: impl FnOnce(&Both) -> R) -> R {
        let wakeups = Wakeups::new(caller);
        let both = Both::lock(&self, &wakeups);
        let result = body(&both);
        both.finish();
        wakeups.send();
        result
    }

    /// The common case of `try_transfer`, which locks one end. `may_spin` says whether the thread
    /// has nothing better to do than to wait a moment for the other end.
    #[inline(always)]
    pub(crate) fn try_at_own_end(
        self,
        transfer: Transfer,
        may_spin: impl FnOnce() -> bool,
    ) -> AtOwnEnd {
        if self.ring.capacity() == 0 {
            return AtOwnEnd::NeedsBoth;
        }
        if let Transfer::Send(value) = transfer {
            let end: Sending = self.ring.lock();
            if end.needs_both() {
                return AtOwnEnd::NeedsBoth;
            }
            if end.await_slot(may_spin) {
                end.push(value);
                return AtOwnEnd::Done(0);
            }
        } else {
            let end: Receiving = self.ring.lock();
            if end.needs_both() {
                return AtOwnEnd::NeedsBoth;
            }
            if end.await_slot(may_spin) {
                return AtOwnEnd::Done(end.pop());
            }
        }
        AtOwnEnd::MustWait
    }

    /// Sends or receives, or returns `None` if that would have to wait. A send gives 0.
    pub(crate) fn try_transfer(self, transfer: Transfer, caller: Caller) -> Option<Result<usize>> {
        match self.try_at_own_end(transfer, || false) {
            AtOwnEnd::Done(value) => Some(Ok(value)),
            AtOwnEnd::MustWait => None,
            // SAFETY: nothing is parked.
            AtOwnEnd::NeedsBoth => unsafe { self.transfer_or_park(transfer, caller, || None) },
        }
    }

    /// `try_transfer` with both ends locked. If that would have to wait, it parks the result of
    /// `waiter` before it unlocks them.
    ///
    /// # Safety
    /// As for `park`.
    #[inline(always)]
    pub(crate) unsafe fn transfer_or_park(
        self,
        transfer: Transfer,
        caller: Caller,
        waiter: impl FnOnce() -> Option<Ptr<Waiter>>,
    ) -> Option<Result<usize>> {
        self.with_both(
            caller,
            #[inline(always)]
            |both| {
                let result = both.transfer(transfer);
                result.is_none().then(waiter).flatten().inspect(|waiter| waiter.join(both));
                result
            },
        )
    }

    pub(crate) fn close(self, caller: Caller) {
        self.with_both(caller, |both| both.close());
    }
}

impl Ptr<Waiter> {
    /// Joins the line. The waiter may win at once, and then `on_win` is called before this returns.
    ///
    /// # Safety
    /// This is the selector's thread, and the waiter and its channel stay in place until the
    /// selector has left or the waiter has won.
    pub(crate) unsafe fn park(self, caller: Caller) {
        self.channel.with_both(caller, |both| self.join(both));
    }

    #[inline(always)]
    fn join(self, both: &Both) {
        if both.add(self) {
            self.sibling.set(self.selector.waiters.replace(Some(self)));
        }
    }

    #[inline(never)]
    fn withdraw(self, caller: Caller) {
        self.channel.with_both(caller, |both| both.remove(self));
    }
}

impl Ptr<Selector> {
    fn waiters(self) -> impl Iterator<Item = Ptr<Waiter>> {
        core::iter::successors(self.waiters.get(), |waiter| waiter.sibling.get())
    }

    /// Serves the selector's channels, after a nudge. True as for `serve_pairs`.
    pub(super) fn retry(self, wakeups: &Wakeups) -> bool {
        self.waiters().filter(|waiter| Both::lock(&waiter.channel, wakeups).finish()).count() > 0
    }

    /// Takes the losers out of their lines. That serves each channel once more, so a nudge that the
    /// selector got on behalf of others is not lost.
    #[inline(always)]
    pub(super) fn withdraw(self, winner: Option<Ptr<Waiter>>, caller: impl Fn() -> Caller) {
        for waiter in self.waiters().filter(|&waiter| Some(waiter) != winner) {
            waiter.withdraw(caller());
        }
    }
}
