//! How a cancel goes down through a scope to its members, and on through the scopes they opened.

use core::iter::successors;

use super::{FiberScope, fiber_of};
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Fiber};
use crate::sched::sys::Errno;

impl FiberScope {
    /// Marks the scope, and has the executor's next `pass_on_cancels` tell its members.
    fn mark_cancelled(&self, this: Ptr<Self>) {
        if !self.is_cancelled.replace(true) {
            self.spread.get().inspect(|spread| _ = spread.cancel_guests());
            self.users.set(self.users.get() + 1);
            self.next_to_cancel.set(self.opener.executor.scopes.to_cancel.replace(Some(this)));
        }
    }
}

impl Ptr<FiberScope> {
    pub(crate) fn cancel(self) {
        if let Some(spread) = self.spread.get()
            && let Some(visitor) = spread.visitor()
        {
            return spread.cancel_from(visitor);
        }
        let executor = self.opener.executor;
        self.mark_cancelled(self);
        executor.pass_on_cancels();
    }
}

impl Ptr<Fiber> {
    /// The fiber is cancelled, and has no shield up.
    pub(in crate::sched::fiber) fn cancel_own_scopes(self) {
        // This runs each time that a shield comes down, so it looks only at the scopes that have
        // been opened since the last time. They are at the end of the list.
        let newest_first = successors(self.open_scopes.last(), |scope| scope.prev.get());
        let oldest_untold = newest_first.take_while(|scope| !scope.is_told.replace(true)).last();
        for scope in successors(oldest_untold, |scope| scope.next.get()) {
            scope.note_interruption(Errno::CANCELED);
            scope.mark_cancelled(scope);
        }
        self.executor.pass_on_cancels();
    }
}

impl Ptr<Executor> {
    fn pass_on_cancels(self) {
        if self.scopes.is_cancelling.replace(true) {
            return;
        }
        while let Some(scope) = self.scopes.to_cancel.get() {
            // A callback may end any member. So each moves to the back before it is told, and the
            // walk has no place to lose.
            if let Some(member) = scope.members.first().filter(|first| !first.is_told.replace(true))
            {
                scope.members.remove(member);
                scope.members.push(member);
                fiber_of(member).cancel();
            } else {
                self.scopes.to_cancel.set(scope.next_to_cancel.take());
                let round = scope.spawners.take();
                round.fire(false.into());
                scope.end_use();
            }
        }
        self.scopes.is_cancelling.set(false);
    }
}
