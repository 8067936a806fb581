//! The classes of a pool: found by size in constant time, and visited a few at a time.

use core::cell::{Cell, RefCell};

use super::Class;
use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Result, allocate, free};
use crate::sched::util::List;

#[derive(Default)]
pub(super) struct Classes {
    /// Newest first.
    all: List<Class>,
    count: Cell<usize>,
    /// A hash table by size, chained through `same_hash`. `HashMap` points only into the middle of
    /// its memory, which Valgrind would report as a possible leak in the user's program.
    buckets: RefCell<Vec<Link<Class>>>,
    /// The last result of `find`, which saves hashing when a program uses one size.
    found: Link<Class>,
    /// What `next_in_turn` and `walk_position` return next.
    turn: Link<Class>,
    walk: Link<Class>,
}

/// There is at least one bucket. Sizes are whole pages, so their low bits tell nothing.
fn bucket_of(buckets: &[Link<Class>], size: usize) -> &Link<Class> {
    let hash = (size as u64 >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    &buckets[hash as usize % buckets.len()]
}

fn insert(buckets: &[Link<Class>], class: Ptr<Class>) {
    class.same_hash.set(bucket_of(buckets, class.size()).replace(Some(class)));
}

impl Classes {
    pub(super) fn count(&self) -> usize {
        self.count.get()
    }

    /// The classes in the bucket for `size`.
    fn chain(&self, size: usize) -> impl Iterator<Item = Ptr<Class>> {
        let buckets = self.buckets.borrow();
        let first = if buckets.is_empty() { None } else { bucket_of(&buckets, size).get() };
        core::iter::successors(first, |class| class.same_hash.get())
    }

    fn make_room(&self) -> Result<()> {
        if self.count() == self.buckets.borrow().len() {
            let (mut buckets, length) = (Vec::new(), 2 * self.count() + 1);
            buckets.try_reserve_exact(length)?;
            buckets.resize_with(length, Link::default);
            self.all.iter().for_each(|class| insert(&buckets, class));
            self.buckets.replace(buckets);
        }
        Ok(())
    }

    pub(super) fn find(&self, size: usize) -> Option<Ptr<Class>> {
        if self.found.get().is_none_or(|class| class.size() != size) {
            self.found.set(self.chain(size).find(|class| class.size() == size));
        }
        self.found.get()
    }

    /// There is no class of that size yet.
    pub(super) fn add(&self, class: Class) -> Result<Ptr<Class>> {
        self.make_room()?;
        let class = allocate()?.write(class);
        insert(&self.buckets.borrow(), class);
        self.count.set(self.count() + 1);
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
        match self.chain(class.size()).find(|before| before.same_hash.get() == Some(class)) {
            Some(before) => before.same_hash.set(class.same_hash.get()),
            None => bucket_of(&self.buckets.borrow(), class.size()).set(class.same_hash.get()),
        }
        self.count.set(self.count() - 1);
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
