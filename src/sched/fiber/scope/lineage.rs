//! Whether a fiber lies below a scope that has a limit, without a walk through all the scopes
//! between.
//!
//! Only a scope with a limit asks that, so only those count as ancestors here. Beside its parent,
//! each knows one ancestor further up, its *leap*. The lengths of the leaps follow the skew binary
//! numbers (1, 1, 3, 1, 1, 3, 7 and so on), so the steps to any ancestor are logarithmic in the
//! depth. A scope outlasts all those below it, and its lineage never changes, so any thread may
//! follow these pointers.

use super::FiberScope;
use crate::ptr::Ptr;
use crate::sched::fiber::Fiber;

pub(super) struct Lineage {
    /// The nearest scope above that has a limit.
    parent: Option<Ptr<FiberScope>>,
    /// These two are filled in only for a scope that has a limit and a parent.
    depth: usize,
    leap: Option<Ptr<FiberScope>>,
}

impl Lineage {
    /// For a scope that `opener` opens.
    #[inline]
    pub(super) fn new(opener: &Fiber, limit: usize) -> Self {
        let parent = opener.nearest_limited_scope();
        match parent {
            Some(parent) if limit != usize::MAX => Self::below(parent),
            _ => Self { parent, depth: 0, leap: None },
        }
    }

    #[inline(always)]
    fn below(parent: Ptr<FiberScope>) -> Self {
        // Two leaps of one length, and the step to the parent, make the next longer leap.
        let joined = parent.lineage.leap.and_then(|first| {
            let second = first.lineage.leap?;
            let [from, by, to] = [parent, first, second].map(|scope| scope.lineage.depth);
            (from - by == by - to).then_some(second)
        });
        Self {
            parent: Some(parent),
            depth: parent.lineage.depth + 1,
            leap: joined.or(Some(parent)),
        }
    }
}

impl Fiber {
    #[inline]
    fn nearest_limited_scope(&self) -> Option<Ptr<FiberScope>> {
        let own = self.membership.owner()?;
        if own.limit == usize::MAX { own.lineage.parent } else { Some(own) }
    }

    /// Whether it is a member of `scope`, which has a limit, or of a scope below that.
    pub(super) fn descends_from(&self, scope: Ptr<FiberScope>) -> bool {
        let depth = scope.lineage.depth;
        let mut at = self.nearest_limited_scope();
        while let Some(below) = at.filter(|at| at.lineage.depth > depth) {
            let Lineage { parent, leap, .. } = below.lineage;
            at = leap.filter(|leap| leap.lineage.depth >= depth).or(parent);
        }
        at == Some(scope)
    }
}
