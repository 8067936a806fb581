//! Advisory locks on ranges of a file.
//!
//! The locks are in two indexes, so that a call looks only at those near its range. One is by
//! owner, whose locks never overlap. The other is by kind, size and start. Among locks of about one
//! size, those that reach a byte all start within a known distance of it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use crate::sim::model::{Signal, Watcher};

/// A host runs one process, so locks of `F_SETLK` never conflict with each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) enum Owner {
    Process,
    /// An open file description, for `F_OFD_SETLK` and `flock`.
    Description(u64),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub(crate) struct Lock {
    pub start: u64,
    /// Just past the last byte. `u64::MAX` for a lock that goes on however the file grows.
    pub end: u64,
    pub owner: Owner,
    pub exclusive: bool,
}

/// Shared locks are in the classes below this, and exclusive ones in as many more.
const SIZES: u32 = u64::BITS;

impl Lock {
    /// Locks of one class are of one kind, and none is twice as long as another.
    fn class(&self) -> u32 {
        u32::from(self.exclusive) * SIZES + (self.end - self.start).ilog2()
    }

    /// It sorts before all other locks with this range.
    fn first_with(start: u64, end: u64) -> Self {
        Self { start, end, owner: Owner::Process, exclusive: false }
    }
}

#[derive(Default)]
struct Table {
    /// By owner and start. The signal tells those whom the lock has kept out that it has gone.
    by_owner: BTreeMap<(Owner, u64), (Lock, Signal)>,
    by_class: BTreeSet<(u32, Lock)>,
}

impl Table {
    fn add(&mut self, lock: Lock) {
        if lock.start < lock.end {
            self.by_class.insert((lock.class(), lock));
            self.by_owner.insert((lock.owner, lock.start), (lock, Signal::default()));
        }
    }

    fn remove(&mut self, lock: Lock) {
        self.by_class.remove(&(lock.class(), lock));
        self.by_owner.remove(&(lock.owner, lock.start)).inspect(|(_, gone)| gone.notify());
    }

    /// The owner's last lock that starts before `end`.
    fn last_before(&self, owner: Owner, end: u64) -> Option<Lock> {
        self.by_owner.range((owner, 0)..(owner, end)).next_back().map(|(_, held)| held.0)
    }

    fn unlock(&mut self, owner: Owner, start: u64, end: u64) {
        while let Some(held) = self.last_before(owner, end).filter(|held| held.end > start) {
            self.remove(held);
            self.add(Lock { end: start, ..held });
            self.add(Lock { start: end, ..held });
        }
    }

    /// The lowest lock of a class that overlaps `wanted`, and has another owner.
    fn conflict_in(&self, class: u32, wanted: &Lock) -> Option<Lock> {
        let longest = u64::MAX >> (SIZES - 1 - class % SIZES);
        let mut from = Included((class, Lock::first_with(wanted.start.saturating_sub(longest), 0)));
        loop {
            let next = self.by_class.range((from, Unbounded)).next();
            let &(_, held) = next.filter(|(its, held)| *its == class && held.start < wanted.end)?;
            from = match held {
                // However many more have this start and end too soon, one step passes them all.
                _ if held.end <= wanted.start => {
                    Included((class, Lock::first_with(held.start, wanted.start + 1)))
                }
                _ if held.owner == wanted.owner => Excluded((class, held)),
                _ => return Some(held),
            };
        }
    }
}

#[derive(Default)]
pub(crate) struct Locks(RefCell<Table>);

impl Locks {
    /// The lowest of the other owners' locks that stand in the way of `wanted`.
    pub fn conflict(&self, wanted: &Lock) -> Option<Lock> {
        let table = self.0.borrow();
        let in_use_from =
            |class| table.by_class.range((class, Lock::first_with(0, 0))..).next().map(|it| it.0);
        let first = in_use_from(if wanted.exclusive { 0 } else { SIZES });
        let classes = std::iter::successors(first, |class| in_use_from(class + 1));
        classes.filter_map(|class| table.conflict_in(class, wanted)).min()
    }

    /// Has the watcher told when the lock that stands in the way of `wanted` changes.
    pub fn watch(&self, wanted: &Lock, watcher: Watcher) {
        match self.conflict(wanted) {
            Some(held) => self.0.borrow().by_owner[&(held.owner, held.start)].1.watch(watcher),
            None => watcher.tell(),
        }
    }

    /// Replaces what the owner held in the range. False, with nothing changed, on a conflict.
    pub fn try_lock(&self, mut wanted: Lock) -> bool {
        if self.conflict(&wanted).is_some() {
            return false;
        }
        let (mut table, owner) = (self.0.borrow_mut(), wanted.owner);
        table.unlock(owner, wanted.start, wanted.end);
        let before = table.last_before(owner, wanted.start).filter(|it| it.end == wanted.start);
        let after = table.by_owner.get(&(owner, wanted.end)).map(|held| held.0);
        for neighbour in before.into_iter().chain(after) {
            if neighbour.exclusive == wanted.exclusive {
                table.remove(neighbour);
                wanted.start = wanted.start.min(neighbour.start);
                wanted.end = wanted.end.max(neighbour.end);
            }
        }
        table.add(wanted);
        true
    }

    pub fn unlock(&self, owner: Owner, start: u64, end: u64) {
        self.0.borrow_mut().unlock(owner, start, end);
    }

    pub fn unlock_all(&self, owner: Owner) {
        self.unlock(owner, 0, u64::MAX);
    }
}
