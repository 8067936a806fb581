//! Advisory locks on ranges of a file.

use std::cell::RefCell;

/// A host runs one process, so locks of `F_SETLK` never conflict with each other.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Owner {
    Process,
    /// An open file description, for `F_OFD_SETLK` and `flock`. The number is only compared.
    Description(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) struct Lock {
    pub owner: Owner,
    pub start: u64,
    /// Just past the last byte. `u64::MAX` for a lock that goes on however the file grows.
    pub end: u64,
    pub exclusive: bool,
}

#[derive(Default)]
pub(crate) struct Locks(RefCell<Vec<Lock>>);

impl Locks {
    /// The lowest of the other owners' locks that stand in the way of `wanted`.
    pub fn conflict(&self, wanted: &Lock) -> Option<Lock> {
        let in_the_way = |held: &&Lock| {
            held.owner != wanted.owner
                && (held.exclusive || wanted.exclusive)
                && held.start < wanted.end
                && wanted.start < held.end
        };
        self.0.borrow().iter().filter(in_the_way).min_by_key(|held| held.start).copied()
    }

    /// Replaces what the owner held in the range. False, with nothing changed, on a conflict.
    pub fn try_lock(&self, mut wanted: Lock) -> bool {
        if self.conflict(&wanted).is_some() {
            return false;
        }
        self.unlock(wanted.owner, wanted.start, wanted.end);
        let mut locks = self.0.borrow_mut();
        locks.retain(|held| {
            let joins = (held.owner, held.exclusive) == (wanted.owner, wanted.exclusive)
                && (held.end == wanted.start || held.start == wanted.end);
            if joins {
                wanted.start = wanted.start.min(held.start);
                wanted.end = wanted.end.max(held.end);
            }
            !joins
        });
        locks.push(wanted);
        true
    }

    pub fn unlock(&self, owner: Owner, start: u64, end: u64) {
        let mut left = Vec::new();
        for held in self.0.take() {
            if held.owner == owner {
                let before = Lock { end: held.end.min(start), ..held };
                let after = Lock { start: held.start.max(end), ..held };
                left.extend([before, after].into_iter().filter(|part| part.start < part.end));
            } else {
                left.push(held);
            }
        }
        self.0.replace(left);
    }

    pub fn unlock_all(&self, owner: Owner) {
        self.0.borrow_mut().retain(|held| held.owner != owner);
    }
}
