//! The waiters of a channel in one direction, oldest first.
//!
//! While a scheduler is busy, no other thread can serve any of its guarded selectors. A walk along
//! the line must pass over them all in one step, or each send would cost as much as there are
//! waiters. So a line is kept in *groups*: one for the guarded waiters of each mailbox, and one for
//! all the others. The oldest waiter of a group is its *head*, and holds the list of the rest.

use core::cell::Cell;

use super::lines::{Exchange, Transfer};
use super::mailbox::{Mailbox, Selector};
use crate::ptr::{Link, Ptr};
use crate::sched::util::List;
use crate::wait::chained;

/// A selector's place in one of a channel's lines.
pub(crate) struct Waiter {
    pub(super) selector: Ptr<Selector>,
    pub(super) channel: Ptr<Exchange>,
    pub(super) transfer: Transfer,
    /// The selector's next waiter.
    pub(super) sibling: Link<Waiter>,
    /// The mailbox of a guarded selector, and otherwise `None`.
    group: Option<Ptr<Mailbox>>,

    // The channel's locks guard the rest.
    /// Counts up from 1 in the order of arrival. It is 0 while the waiter is not in line.
    ticket: Cell<u64>,
    /// In a head: the rest of its group.
    followers: List<Waiter>,
    /// In a head: whether the present walk has passed over its group.
    is_passed: Cell<bool>,
    /// Its place among the heads, or among the followers of one.
    next: Link<Waiter>,
    prev: Link<Waiter>,
}

chained!(Waiter);

impl Waiter {
    #[inline(always)]
    pub(crate) fn new(selector: Ptr<Selector>, channel: Ptr<Exchange>, transfer: Transfer) -> Self {
        let group = selector.is_guarded().then_some(selector.mailbox);
        let (sibling, ticket, followers, is_passed, next, prev) = Default::default();
        Self {
            selector,
            channel,
            transfer,
            sibling,
            group,
            ticket,
            followers,
            is_passed,
            next,
            prev,
        }
    }

    /// What a sender offers.
    pub(super) fn value(&self) -> usize {
        if let Transfer::Send(value) = self.transfer { value } else { 0 }
    }
}

#[derive(Default)]
pub(super) struct Line {
    /// In no order. There is at most one for each scheduler, and one more.
    heads: List<Waiter>,
    last_ticket: Cell<u64>,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    #[inline(always)]
    fn head_for(&self, waiter: &Waiter) -> Option<Ptr<Waiter>> {
        self.heads.iter().find(|head| head.group == waiter.group)
    }

    /// False, and does nothing, if the waiter would stand right behind another of its selector.
    /// That one would always be served first, so a select with many such cases takes one place.
    #[inline(always)]
    pub(super) fn add(&self, waiter: Ptr<Waiter>) -> bool {
        match self.head_for(&waiter) {
            None => self.heads.push(waiter),
            Some(head) if head.followers.last().unwrap_or(head).selector == waiter.selector => {
                return false;
            }
            Some(head) => head.followers.push(waiter),
        }
        self.last_ticket.set(self.last_ticket.get() + 1);
        waiter.ticket.set(self.last_ticket.get());
        true
    }

    /// Does nothing if the waiter is not in line.
    #[inline(always)]
    pub(super) fn remove(&self, waiter: Ptr<Waiter>) {
        if waiter.ticket.take() == 0 {
            return;
        }
        if let Some(head) = self.head_for(&waiter).filter(|&head| head != waiter) {
            return head.followers.remove(waiter);
        }
        self.heads.remove(waiter);
        if let Some(heir) = waiter.followers.pop() {
            heir.followers.swap(&waiter.followers);
            heir.is_passed.set(waiter.is_passed.get());
            self.heads.push(heir);
        }
    }

    /// Starts a walk, in which no group has been passed over yet.
    #[inline(always)]
    pub(super) fn begin_walk(&self) {
        self.heads.iter().for_each(|head| head.is_passed.set(false));
    }

    /// Leaves the waiter's whole group out of the rest of the walk.
    pub(super) fn pass_over(&self, waiter: &Waiter) {
        self.head_for(waiter).inspect(|head| head.is_passed.set(true));
    }

    /// The oldest waiter that the walk has not passed over, and that does not belong to `except`.
    #[inline(always)]
    pub(super) fn oldest(&self, except: Option<Ptr<Selector>>) -> Option<Ptr<Waiter>> {
        let is_wanted = |waiter: &Ptr<Waiter>| Some(waiter.selector) != except;
        let first_wanted =
            |head| Some(head).filter(is_wanted).or_else(|| head.followers.iter().find(is_wanted));
        let heads = self.heads.iter().filter(|head| !head.is_passed.get());
        heads.filter_map(first_wanted).min_by_key(|waiter| waiter.ticket.get())
    }
}
