//! The classes of a pool: found by size in constant time, and visited a few at a time.

use core::cell::RefCell;
use core::hash::BuildHasherDefault;
use std::collections::HashMap;
use std::hash::DefaultHasher;

use super::Class;
use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Result, allocate, free};
use crate::sched::util::List;

#[derive(Default)]
pub(super) struct Classes {
    /// Newest first.
    all: List<Class>,
    by_size: RefCell<HashMap<usize, Ptr<Class>, BuildHasherDefault<DefaultHasher>>>,
    /// The last result of `find`, which saves hashing when a program uses one size.
    found: Link<Class>,
    /// What `next_in_turn` and `walk_position` return next.
    turn: Link<Class>,
    walk: Link<Class>,
}

impl Classes {
    pub(super) fn count(&self) -> usize {
        self.by_size.borrow().len()
    }

    pub(super) fn find(&self, size: usize) -> Option<Ptr<Class>> {
        if self.found.get().is_none_or(|class| class.size() != size) {
            self.found.set(self.by_size.borrow().get(&size).copied());
        }
        self.found.get()
    }

    /// There is no class of that size yet.
    pub(super) fn add(&self, class: Class) -> Result<Ptr<Class>> {
        let mut by_size = self.by_size.borrow_mut();
        by_size.try_reserve(1)?;
        let class = allocate()?.write(class);
        by_size.insert(class.size(), class);
        self.all.push_front(class);
        Ok(class)
    }

    /// Frees a class that has no stacks, unless it is the default one.
    pub(super) fn retire_if_empty(&self, class: Ptr<Class>) {
        if class.is_default || !class.is_empty() {
            return;
        }
        for link in [&self.found, &self.turn, &self.walk] {
            if link.get() == Some(class) {
                link.set(class.next.get());
            }
        }
        self.all.remove(class);
        self.by_size.borrow_mut().remove(&class.size());
        // SAFETY: a fiber uses its class only while it has or is owed a stack.
        unsafe { free(class) };
    }

    /// The class that was just yielded may be retired, but no other.
    pub(super) fn iter(&self) -> impl Iterator<Item = Ptr<Class>> {
        self.all.iter()
    }

    /// Goes round the classes for ever, one for each call.
    pub(super) fn next_in_turn(&self) -> Option<Ptr<Class>> {
        let class = self.turn.get().or(self.all.first())?;
        self.turn.set(class.next.get());
        Some(class)
    }

    /// A walk goes through the classes once, and may be interrupted by any other call.
    pub(super) fn begin_walk(&self) {
        self.walk.set(self.all.first());
    }

    pub(super) fn walk_position(&self) -> Option<Ptr<Class>> {
        self.walk.get()
    }

    pub(super) fn walk_on(&self) {
        self.walk.set(self.walk.get().and_then(|class| class.next.get()));
    }
}

impl Drop for Classes {
    fn drop(&mut self) {
        while let Some(class) = self.all.pop() {
            // SAFETY: the pool is going, and its fibers have gone.
            unsafe { free(class) };
        }
    }
}
