//! How a body becomes a member. Each takes one of the scope's places, of which there may be a
//! limited number. At the limit a spawn blocks or its body is queued, until a member passes its
//! place on.

use core::cell::Cell;

use super::FiberScope;
use crate::ptr::{Link, Ptr};
use crate::sched::fiber::{Call, Fiber, Spawn, Wait};
use crate::sched::sys::{Errno, Result, allocate, free};
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::unlikely;
use crate::wait::chained;

pub(super) struct Queued {
    spawn: Spawn,
    next: Link<Queued>,
    prev: Link<Queued>,
}

chained!(Queued);

impl FiberScope {
    pub(super) fn take_queued(&self) -> Option<Spawn> {
        let queued = self.queued.pop()?;
        let spawn = queued.spawn;
        // SAFETY: only the list led to it.
        unsafe { free(queued) };
        Some(spawn)
    }

    #[inline(always)]
    fn take_place(&self) {
        self.places_taken.set(self.places_taken.get() + 1);
    }
}

impl Ptr<FiberScope> {
    /// Whether a spawn can only start a fiber here and now.
    #[inline]
    pub(crate) fn is_plain(self) -> bool {
        self.limit == usize::MAX && self.spread.get().is_none() && !self.is_cancelled.get()
    }

    /// `spawn` with the default options, for a scope that `is_plain`.
    #[inline(always)]
    pub(crate) fn spawn_plainly(self, call: Call) -> Result<()> {
        self.start_fiber(&Spawn::new(call)).map(|()| self.take_place())
    }

    #[inline]
    pub(crate) fn spawn(self, spawn: &mut Spawn) -> Result<()> {
        if let Some(spread) = self.spread.get()
            && let Some(visitor) = spread.visitor()
        {
            return spread.spawn_from(visitor, spawn);
        }
        if unlikely(spawn.runs_at_once) {
            spawn.runs_at_once = self.opener.executor.can_run_at_once();
        }
        self.admit(spawn)?;
        if let Some(caller) = spawn.runs_at_once.then(Fiber::current).flatten() {
            caller.give_way();
        }
        Ok(())
    }

    #[inline(always)]
    fn admit(self, spawn: &mut Spawn) -> Result<()> {
        // Only with a limit is this a call that can block.
        let caller = (self.limit != usize::MAX).then(Fiber::calling);
        if self.is_cancelled.get() {
            return Err(Errno::CANCELED);
        }
        if let Some(Err(error)) = caller.filter(|&caller| caller != Err(Errno::PERM)) {
            return Err(error);
        }
        if let Some(caller) = caller.filter(|_| self.places_taken.get() == self.limit) {
            return self.spawn_at_limit(caller?, spawn);
        }
        self.start_member(spawn).map(|()| self.take_place())
    }

    #[inline(never)]
    fn spawn_at_limit(self, caller: Ptr<Fiber>, spawn: &mut Spawn) -> Result<()> {
        if caller.descends_from(self) {
            spawn.runs_at_once = false;
            return self.enqueue(spawn);
        }
        self.users.set(self.users.get() + 1);
        self.spawners.park(Some(caller.waiter()));
        let outcome = caller.block_on(Wait::Room(self), None, XCO_FOREVER);
        let has_place = outcome == 0 && caller.waiter.value.get() != 0;
        let result = match Errno::decode(outcome as isize) {
            Err(error) => Err(error),
            Ok(_) if self.is_cancelled.get() => Err(Errno::CANCELED),
            Ok(_) => self.start_member(spawn),
        };
        if has_place && result.is_err() {
            self.pass_place_on();
        }
        self.end_use();
        result
    }

    fn enqueue(self, spawn: &Spawn) -> Result<()> {
        let (spawn, next, prev) = (*spawn, Cell::new(None), Cell::new(None));
        self.queued.push(allocate()?.write(Queued { spawn, next, prev }));
        Ok(())
    }

    /// Takes in a body whose spawn, on another thread, has already returned 0.
    pub(in crate::sched::fiber) fn admit_from_elsewhere(self, spawn: &Spawn) {
        let admitted = if self.places_taken.get() == self.limit {
            self.enqueue(spawn)
        } else {
            self.start_member(spawn).map(|()| self.take_place())
        };
        if admitted.is_err() {
            spawn.discard();
            self.fail(Errno::NOMEM);
        }
    }

    #[inline(always)]
    fn start_member(self, spawn: &Spawn) -> Result<()> {
        match self.spread.get() {
            Some(spread) if !spawn.runs_at_once && spread.takes_jobs() => spread.push(spawn),
            _ => self.start_fiber(spawn),
        }
    }

    /// For a member that has its place, and whose spawn has already returned 0.
    pub(in crate::sched::fiber) fn start_or_fail(self, spawn: &Spawn) {
        if self.start_fiber(spawn).is_err() {
            spawn.discard();
            self.member_ended(Some(Errno::NOMEM));
        }
    }

    #[inline(always)]
    fn start_fiber(self, spawn: &Spawn) -> Result<()> {
        let fiber = self.opener.executor.spawn(spawn)?;
        fiber.inherit_deadline(self.deadline);
        fiber.membership.scope.set(Some(self));
        self.members.push(field!(fiber, membership));
        if unlikely(self.is_cancelled.get()) {
            fiber.membership.is_told.set(true);
            fiber.cancel();
        }
        Ok(())
    }

    /// Gives a place that has come free to a queued body, or else to a blocked spawn.
    #[inline]
    pub(super) fn pass_place_on(self) {
        if unlikely(!self.queued.is_empty()) && self.start_queued() {
            return;
        }
        if let Some(spawner) = self.spawners.pop() {
            return spawner.fire(true.into());
        }
        let uncounted = self.spread.get().map_or(0, |spread| spread.take_uncounted());
        self.places_taken.set(self.places_taken.get() + uncounted - 1);
        self.wake_closer();
    }

    /// False if none could be started.
    #[inline(never)]
    fn start_queued(self) -> bool {
        while let Some(spawn) = self.take_queued() {
            if self.start_member(&spawn).is_ok() {
                return true;
            }
            spawn.discard();
            self.fail(Errno::NOMEM);
        }
        false
    }
}
