//! How a channel's lines of waiting senders and receivers are served. The two locks of the ring
//! guard them together. A channel with no buffer needs only the senders' lock.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;

use super::line::{Line, Waiter};
use super::mailbox::{Reach, Wakeups};
use super::ring::{Receiving, Ring, Sending};
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};

pub(crate) struct Exchange {
    pub(super) ring: Ring,
    senders: Line,
    receivers: Line,
    is_closed: Cell<bool>,
}

impl Exchange {
    pub(crate) fn new(slots: Box<[AtomicUsize]>) -> Self {
        let (senders, receivers) = Default::default();
        Self { ring: Ring::new(slots), senders, receivers, is_closed: Cell::new(false) }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Transfer {
    Send(usize),
    Receive,
}

/// A channel with both ends locked.
pub(super) struct Both<'a> {
    channel: &'a Exchange,
    wakeups: &'a Wakeups,
    /// `None` if there is no buffer.
    receiving: Option<Receiving<'a>>,
    sending: Sending<'a>,
}

impl<'a> Both<'a> {
    #[inline(always)]
    pub(super) fn lock(channel: &'a Exchange, wakeups: &'a Wakeups) -> Self {
        let sending = channel.ring.lock();
        let receiving = (channel.ring.capacity() > 0).then(|| channel.ring.lock());
        Self { channel, wakeups, receiving, sending }
    }

    pub(super) fn close(&self) {
        self.channel.is_closed.set(true);
    }

    /// As `Line::add`.
    #[inline(always)]
    pub(super) fn add(&self, waiter: Ptr<Waiter>) -> bool {
        self.line(waiter.transfer).add(waiter)
    }

    fn line(&self, transfer: Transfer) -> &Line {
        match transfer {
            Transfer::Send(_) => &self.channel.senders,
            Transfer::Receive => &self.channel.receivers,
        }
    }

    #[inline(always)]
    pub(super) fn remove(&self, waiter: Ptr<Waiter>) {
        self.line(waiter.transfer).remove(waiter);
    }

    /// Goes along a line for as long as `offer` has a result for the next waiter. Calls `taken`
    /// with the value of each waiter that gets the result.
    #[inline(always)]
    fn serve(&self, line: &Line, offer: impl Fn() -> Option<Result<usize>>, taken: impl Fn(usize)) {
        line.begin_walk();
        while let Some(waiter) = line.oldest(None) {
            let Some(result) = offer() else { return };
            let (selector, value) = (waiter.selector, waiter.value());
            let has_won = if selector.needs_no_lock(self.wakeups.caller) {
                line.remove(waiter);
                self.wakeups.award_unless_settled(waiter, result)
            } else {
                self.offer_by_mail(line, waiter, result)
            };
            if has_won {
                taken(value);
            }
        }
    }

    /// True if the waiter takes the result. In any case the walk will not come to it again.
    #[inline(always)]
    fn offer_by_mail(&self, line: &Line, waiter: Ptr<Waiter>, result: Result<usize>) -> bool {
        let mailbox = waiter.selector.mailbox;
        let mail = mailbox.lock();
        let reach = mail.reach(&waiter.selector, self.wakeups.caller);
        match reach {
            Reach::Never => line.remove(waiter),
            Reach::Later => {
                // Its thread will serve all its waiters.
                mail.nudge(waiter.selector, self.wakeups);
                line.pass_over(&waiter);
            }
            Reach::Now => {
                line.remove(waiter);
                mail.award(waiter, result, self.wakeups);
            }
        }
        reach == Reach::Now
    }

    /// Gives `result` to the first waiter of the line that can take it, and returns its value.
    #[inline(always)]
    fn serve_one(&self, line: &Line, result: usize) -> Option<usize> {
        let value = Cell::new(None);
        let offer = || value.get().is_none().then_some(Ok(result));
        self.serve(line, offer, |taken| value.set(Some(taken)));
        value.get()
    }

    #[inline(always)]
    fn serve_receivers(&self, receiving: &Receiving) {
        let offer = || receiving.has_slot().then(|| Ok(receiving.first()));
        self.serve(&self.channel.receivers, offer, |_| receiving.advance());
    }

    /// Moves values from the buffer to receivers and from senders to the buffer.
    fn serve_from_buffer(&self, receiving: &Receiving) {
        let Self { channel, sending, .. } = self;
        loop {
            self.serve_receivers(receiving);
            let is_refilled = Cell::new(false);
            let offer = || sending.has_slot().then_some(Ok(0));
            self.serve(&channel.senders, offer, |value| {
                sending.push(value);
                is_refilled.set(true);
            });
            if !is_refilled.get() {
                return;
            }
        }
    }

    #[cold]
    fn serve_closed(&self) {
        let Exchange { senders, receivers, .. } = self.channel;
        self.serve(senders, || Some(Err(Errno::PIPE)), drop);
        self.receiving.iter().for_each(|receiving| self.serve_receivers(receiving));
        let is_drained = || !self.receiving.as_ref().is_some_and(Receiving::has_slot);
        self.serve(receivers, || is_drained().then_some(Err(Errno::PIPE)), drop);
    }

    /// Passes a value between two waiters if both can be reached now, and otherwise nudges those
    /// that can be reached later. Returns the reach of each.
    fn pair(&self, sender: Ptr<Waiter>, receiver: Ptr<Waiter>) -> [Reach; 2] {
        let mut mailboxes = [sender.selector.mailbox, receiver.selector.mailbox];
        mailboxes.sort_unstable_by_key(|mailbox| mailbox.as_raw());
        let first = mailboxes[0].lock();
        let second = (mailboxes[0] != mailboxes[1]).then(|| mailboxes[1].lock());
        let mail = |waiter: Ptr<Waiter>| match &second {
            Some(second) if waiter.selector.mailbox == mailboxes[1] => second,
            _ => &first,
        };

        let waiters = [sender, receiver];
        let reaches =
            waiters.map(|waiter| mail(waiter).reach(&waiter.selector, self.wakeups.caller));
        let results = [0, sender.value()];
        for ((waiter, reach), result) in waiters.into_iter().zip(reaches).zip(results) {
            if reaches == [Reach::Now; 2] {
                self.remove(waiter);
                mail(waiter).award(waiter, Ok(result), self.wakeups);
            } else if reach == Reach::Never {
                self.remove(waiter);
            } else if reach == Reach::Later && !reaches.contains(&Reach::Never) {
                mail(waiter).nudge(waiter.selector, self.wakeups);
            }
        }
        reaches
    }

    /// The oldest sender and receiver that the walks have left, and that are not of one select.
    fn next_pair(&self) -> Option<(Ptr<Waiter>, Ptr<Waiter>)> {
        let Exchange { senders, receivers, .. } = self.channel;
        let sender = senders.oldest(None)?;
        if let Some(receiver) = receivers.oldest(Some(sender.selector)) {
            return Some((sender, receiver));
        }
        // Any receiver that is left belongs to that sender's select.
        let receiver = receivers.oldest(None)?;
        Some((senders.oldest(Some(receiver.selector))?, receiver))
    }

    /// Pairs the senders and receivers of a channel with no buffer. True if a pair has to wait for
    /// a busy thread.
    #[inline(never)]
    fn serve_pairs(&self) -> bool {
        let Exchange { senders, receivers, .. } = self.channel;
        let mut is_held_up = false;
        senders.begin_walk();
        receivers.begin_walk();
        while let Some((sender, receiver)) = self.next_pair() {
            let reaches = self.pair(sender, receiver);
            for (waiter, reach) in [sender, receiver].into_iter().zip(reaches) {
                if reach == Reach::Later && !reaches.contains(&Reach::Never) {
                    is_held_up = true;
                    self.line(waiter.transfer).pass_over(&waiter);
                }
            }
        }
        is_held_up
    }

    /// Serves every waiter that can be served, and unlocks. True as for `serve_pairs`.
    #[inline(always)]
    pub(super) fn finish(self) -> bool {
        let Exchange { senders, receivers, is_closed, .. } = self.channel;
        let mut is_held_up = false;
        match &self.receiving {
            _ if is_closed.get() => self.serve_closed(),
            Some(receiving) => self.serve_from_buffer(receiving),
            None => is_held_up = !senders.is_empty() && !receivers.is_empty() && self.serve_pairs(),
        }
        if let Some(receiving) = &self.receiving {
            let needs_both = is_closed.get() || !senders.is_empty() || !receivers.is_empty();
            self.sending.set_needs_both(needs_both);
            receiving.set_needs_both(needs_both);
        }
        is_held_up
    }

    /// As `try_transfer`.
    #[inline(always)]
    pub(super) fn transfer(&self, transfer: Transfer) -> Option<Result<usize>> {
        let Exchange { senders, receivers, is_closed, .. } = self.channel;
        match (transfer, &self.receiving) {
            (Transfer::Receive, Some(end)) if end.has_slot() => Some(Ok(end.pop())),
            _ if is_closed.get() => Some(Err(Errno::PIPE)),
            (Transfer::Send(value), Some(_)) if self.sending.has_slot() => {
                self.sending.push(value);
                Some(Ok(0))
            }
            (_, Some(_)) => None,
            (Transfer::Send(value), None) => self.serve_one(receivers, value).map(Ok),
            (Transfer::Receive, None) => self.serve_one(senders, 0).map(Ok),
        }
    }
}
