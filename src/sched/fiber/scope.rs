//! Scopes. A scope owns the fibers that are spawned in it, its members, and is closed by the fiber
//! that opened it. It lies in this layer because it takes part in each member's life: how that
//! starts, how a cancel reaches it, and what its end means.

mod admit;
mod cancel;
mod lineage;

use core::cell::Cell;

use self::admit::Queued;
use self::lineage::Lineage;
use super::deadline::Strike;
use super::spread::{Job, Spread};
use super::{Fiber, Wait};
use crate::ptr::{Link, Out, Ptr};
use crate::sched::sys::{Errno, Result, allocate, free};
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::List;
use crate::wait::{WaitList, chained};

pub struct FiberScope {
    pub(crate) opener: Ptr<Fiber>,
    lineage: Lineage,
    /// The most members at once, or `usize::MAX`.
    pub(crate) limit: usize,
    keeps_going: bool,
    /// The opener's pushed deadline when it opened the scope.
    pub(super) deadline: u64,
    /// Set if other threads may take its members.
    spread: Link<Spread>,

    members: List<Membership>,
    /// The members, and the places that have been handed to blocked spawns.
    places_taken: Cell<usize>,
    /// The bodies that were spawned from inside at the limit, and have no fiber yet.
    queued: List<Queued>,
    /// The fibers whose spawns are blocked at the limit.
    pub(super) spawners: WaitList,
    /// The opener, while it is blocked in `close`.
    pub(super) closer: WaitList,
    /// The calls in progress that will touch the scope again. `close` waits for these too.
    users: Cell<usize>,

    pub(crate) is_cancelled: Cell<bool>,
    /// Whether its opener's cancellation has been passed on to it.
    is_told: Cell<bool>,
    /// The first failure of a member.
    failure: Cell<Option<Errno>>,
    /// Set if the opener's cancellation or deadline has reached a member.
    interruption: Cell<Option<Errno>>,
    /// Its place in the executor's stack of scopes whose members are being cancelled.
    next_to_cancel: Link<FiberScope>,
    /// Its place among its opener's scopes.
    pub(crate) next: Link<FiberScope>,
    prev: Link<FiberScope>,
}

chained!(FiberScope);

/// A fiber's place in a scope.
#[derive(Default)]
pub(crate) struct Membership {
    pub(crate) scope: Link<FiberScope>,
    /// Set in place of `scope` if that belongs to another thread.
    pub(super) job: Link<Job>,
    /// Whether the scope's cancellation has been passed on to it.
    is_told: Cell<bool>,
    next: Link<Membership>,
    prev: Link<Membership>,
}

chained!(Membership);

/// What an executor keeps for its scopes.
#[derive(Default)]
pub(super) struct Scopes {
    /// A cancel goes down through any depth of scopes, on a stack that may be small. So it does not
    /// recurse: it adds each scope here, and the outermost call works through them.
    to_cancel: Link<FiberScope>,
    is_cancelling: Cell<bool>,
    /// The memory of the scope that was closed last, for the next one.
    spare: Link<FiberScope>,
}

impl Drop for Scopes {
    fn drop(&mut self) {
        // SAFETY: nothing refers to a spare scope.
        self.spare.get().inspect(|&scope| unsafe { free(scope) });
    }
}

fn fiber_of(membership: Ptr<Membership>) -> Ptr<Fiber> {
    // SAFETY: every membership lies in a fiber.
    unsafe { container_of!(membership, Fiber, membership) }
}

impl Membership {
    /// Its scope, on whichever thread.
    fn owner(&self) -> Option<Ptr<FiberScope>> {
        self.scope.get().or_else(|| self.job.get().map(Ptr::scope))
    }

    /// The deadline that the fiber had from its scope has ended one of its calls.
    pub(super) fn note_time_out(&self) {
        self.scope.get().inspect(|scope| scope.note_interruption(Errno::TIMEDOUT));
        self.job.get().inspect(|job| job.has_timed_out.set(true));
    }

    /// The member after this one in its scope.
    pub(crate) fn next_member(&self) -> Option<Ptr<Fiber>> {
        self.next.get().map(fiber_of)
    }
}

impl FiberScope {
    pub(crate) fn first_member(&self) -> Option<Ptr<Fiber>> {
        self.members.first().map(fiber_of)
    }

    pub(crate) fn queued_count(&self) -> usize {
        self.queued.iter().count()
    }

    fn is_done(&self) -> bool {
        self.places_taken.get() == 0 && self.users.get() == 0
    }

    /// Notes that the opener's cancellation or deadline has come, if there is a member to reach.
    pub(super) fn note_interruption(&self, reason: Errno) {
        let has_jobs = self.spread.get().is_some() && self.places_taken.get() > 0;
        if (has_jobs || !self.members.is_empty()) && self.interruption.get().is_none() {
            self.interruption.set(Some(reason));
        }
    }
}

impl Ptr<Fiber> {
    /// `self` is the running fiber.
    #[inline(always)]
    pub(crate) fn open_scope(self, limit: usize, keeps_going: bool) -> Result<Ptr<FiberScope>> {
        // SAFETY: nothing refers to a spare scope.
        let reuse = |spare: Ptr<FiberScope>| Ok(unsafe { Out::from_raw(spare.as_raw()) });
        let scope =
            self.executor.scopes.spare.take().map_or_else(allocate, reuse)?.write(FiberScope {
                opener: self,
                lineage: Lineage::new(&self, limit),
                limit,
                keeps_going,
                deadline: self.pushed_deadline(),
                spread: Cell::new(None),
                members: List::new(),
                places_taken: Cell::new(0),
                queued: List::new(),
                spawners: WaitList::new(),
                closer: WaitList::new(),
                users: Cell::new(0),
                is_cancelled: Cell::new(self.is_cancelled()),
                is_told: Cell::new(false),
                failure: Cell::new(None),
                interruption: Cell::new(None),
                next_to_cancel: Cell::new(None),
                next: Cell::new(None),
                prev: Cell::new(None),
            });
        self.open_scopes.push(scope);
        Ok(scope)
    }

    /// `open_scope`, for one whose members other threads may take, if there are any to.
    pub(crate) fn open_spreading_scope(
        self,
        limit: usize,
        keeps_going: bool,
    ) -> Result<Ptr<FiberScope>> {
        let scope = self.open_scope(limit, keeps_going)?;
        let spread = |home| Spread::new(scope, home, scope.is_cancelled.get());
        match self.executor.worker.get().map(spread).transpose() {
            Ok(spread) => scope.spread.set(spread),
            // SAFETY: nobody else has seen the scope.
            Err(error) => return unsafe { scope.close() }.and(Err(error)),
        }
        Ok(scope)
    }

    /// Tells the fiber's scope, if it has one, that the fiber has ended.
    #[inline]
    pub(super) fn leave_scope(self, result: Result<()>) {
        let is_obedient =
            |&error: &Errno| error == Errno::CANCELED && self.cotask.task.cancel.set.get();
        let failure = || result.err().filter(|error| !is_obedient(error));
        if let Some(scope) = self.membership.scope.take() {
            scope.members.remove(field!(self, membership));
            scope.member_ended(failure());
        } else if let Some((job, worker)) =
            self.membership.job.take().zip(self.executor.worker.get())
        {
            job.end_as_guest(worker, failure());
        }
    }

    /// For a fiber that will never run again. Discards what is queued in its scopes.
    pub(super) fn discard_queued_members(self) {
        while let Some(spawn) = self.open_scopes.iter().find_map(|scope| scope.take_queued()) {
            spawn.discard();
        }
    }

    /// # Safety
    /// The executor is going, and nothing is queued.
    pub(super) unsafe fn free_scopes(self) {
        // SAFETY: the caller's contract.
        self.open_scopes.take().for_each(|scope| unsafe {
            scope.spread.get().inspect(|&spread| free(spread));
            free(scope);
        });
    }
}

impl Ptr<FiberScope> {
    /// The caller holds a place, so the scope outlasts the callbacks.
    #[cold]
    fn fail(self, error: Errno) {
        self.failure.set(self.failure.get().or(Some(error)));
        if !self.keeps_going {
            self.cancel();
        }
    }

    #[inline]
    pub(super) fn member_ended(self, failure: Option<Errno>) {
        failure.inspect(|&error| self.fail(error));
        self.pass_place_on();
    }

    fn end_use(self) {
        self.users.set(self.users.get() - 1);
        self.wake_closer();
    }

    #[inline]
    fn wake_closer(self) {
        if self.is_done()
            && let Some(closer) = self.closer.pop()
        {
            closer.fire(0);
        }
    }

    /// Waits for every member, and frees the scope.
    ///
    /// # Safety
    /// The opener is the running fiber, and nothing uses the scope afterwards.
    #[inline(always)]
    pub(crate) unsafe fn close(self) -> Result<()> {
        let opener = self.opener;
        let mut deadline = opener.pushed_deadline();
        while !self.is_done() {
            if opener.executor.is_past(deadline) {
                deadline = XCO_FOREVER;
                self.note_interruption(Errno::TIMEDOUT);
                self.cancel();
            } else {
                self.closer.park(Some(opener.waiter()));
                opener.block_regardless(Wait::Close(self), deadline);
            }
        }
        let result = self.failure.get().or(self.interruption.get()).map_or(Ok(()), Err);
        if result == Err(Errno::TIMEDOUT) && opener.executor.is_past(opener.pushed_deadline()) {
            opener.deadlines.note(Strike::Sure);
        }
        opener.open_scopes.remove(self);
        // Under a tool it is freed at once, so that a stale pointer can be caught.
        let executor = opener.executor;
        let keeps = executor.dispatcher.hands_off;
        let unwanted = if keeps { executor.scopes.spare.replace(Some(self)) } else { Some(self) };
        // SAFETY: the caller's contract.
        unsafe {
            self.spread.get().inspect(|&spread| free(spread));
            unwanted.inspect(|&scope| free(scope));
        }
        result
    }
}
