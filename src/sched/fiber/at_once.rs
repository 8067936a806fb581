//! Fibers that are spawned to run at once.
//!
//! The new fiber goes to the head of the ready queue, with its spawner behind it. So the spawners
//! of a tree lie there like the frames of a stack, ahead of all else. Now and then that whole stack
//! moves to the tail, which keeps its order and so keeps the walk depth first.

use core::ffi::c_int;

use super::order::FEWEST_AT_ONCE;
use super::{Executor, Fiber, Phase, Wait};
use crate::ptr::Ptr;
use crate::sched::util::unlikely;
use crate::wait::Waiter;

impl Ptr<Executor> {
    /// Whether a fiber that is spawned now can run at once. With a seed it cannot, because the next
    /// fiber is then picked at random.
    pub(crate) fn can_run_at_once(self) -> bool {
        self.order.is_fifo() && Fiber::current().is_some_and(|caller| caller.executor == self)
    }

    /// Puts a fiber in the ready queue behind `before`, or else at its head.
    pub(super) fn enqueue_after(self, before: Option<Ptr<Waiter>>, fiber: Ptr<Fiber>) {
        let turn = Some(field!(fiber, turn.base));
        let following = before.as_ref().map_or(&self.runtime.head, |it| &it.next).replace(turn);
        fiber.turn.base.next.set(following);
        if following.is_none() {
            self.runtime.tail.set(turn);
        }
    }

    /// Moves the new fiber and the spawners behind it to the tail of the queue. It also ends the
    /// pass, so that the loop looks at timers and descriptors.
    #[cold]
    #[inline(never)]
    fn let_others_past(self) {
        let is_spawner = |entry: &Ptr<Waiter>| {
            self.fiber_of(*entry).is_some_and(|fiber| matches!(fiber.state.wait(), Wait::Spawn))
        };
        let first = self.runtime.head.get();
        let stack = core::iter::successors(first, |entry| entry.next.get().filter(is_spawner));
        let Some((depth, last)) = stack.enumerate().last() else { return };
        if let Some(other) = last.next.take() {
            self.runtime.head.set(Some(other));
            self.runtime.tail.replace(Some(last)).inspect(|tail| tail.next.set(first));
        }
        self.order.spawns_left.set(FEWEST_AT_ONCE.max(depth as _));
        self.order.cut_short();
    }
}

impl Ptr<Fiber> {
    /// Lets the fiber that has just been spawned at the head of the ready queue run, and goes on as
    /// soon as that blocks or ends.
    #[inline(always)]
    pub(crate) fn give_way(self) -> c_int {
        let executor = self.executor;
        self.state.set_wait(Wait::Spawn);
        self.outcome.set(0);
        self.state.enter(Phase::Ready);
        executor.enqueue_after(executor.runtime.head.get(), self);
        if unlikely(executor.order.spawns_left.get() == 0) {
            executor.let_others_past();
        } else {
            executor.order.spawns_left.update(|left| left - 1);
        }
        self.switch_away()
    }
}
