//! The plain doubly linked list, NULL at both ends, that C code may walk.

use crate::ptr::{Link, Ptr};

pub(crate) trait Chained: Sized {
    fn next(&self) -> &Link<Self>;
    fn prev(&self) -> &Link<Self>;
}

/// Chains a struct by its fields `next` and `prev`.
macro_rules! chained {
    ($type:ty) => {
        impl $crate::wait::Chained for $type {
            fn next(&self) -> &$crate::ptr::Link<Self> {
                &self.next
            }

            fn prev(&self) -> &$crate::ptr::Link<Self> {
                &self.prev
            }
        }
    };
}
pub(crate) use chained;

/// The two ends of a list, borrowed from the struct that holds them.
pub(crate) struct Chain<'a, T> {
    pub(crate) head: &'a Link<T>,
    pub(crate) tail: &'a Link<T>,
}

impl<T: Chained> Chain<'_, T> {
    pub(crate) fn push(&self, node: Ptr<T>) {
        self.join(self.tail.get(), Some(node));
        self.join(Some(node), None);
    }

    /// A node that has two neighbours leaves without the ends being touched.
    pub(crate) fn remove(&self, node: Ptr<T>) {
        self.join(node.prev().take(), node.next().take());
    }

    /// Makes `right` follow `left`. `None` stands for that end of the list.
    pub(crate) fn join(&self, left: Option<Ptr<T>>, right: Option<Ptr<T>>) {
        left.as_ref().map_or(self.head, |left| left.next()).set(right);
        right.as_ref().map_or(self.tail, |right| right.prev()).set(left);
    }
}

/// A chain that holds its own ends.
#[cfg(feature = "sched")]
#[repr(C)]
pub(crate) struct List<T> {
    head: Link<T>,
    tail: Link<T>,
}

#[cfg(feature = "sched")]
impl<T: Chained> List<T> {
    pub(crate) const fn new() -> Self {
        Self { head: Link::new(None), tail: Link::new(None) }
    }

    fn chain(&self) -> Chain<'_, T> {
        Chain { head: &self.head, tail: &self.tail }
    }

    pub(crate) fn first(&self) -> Option<Ptr<T>> {
        self.head.get()
    }

    pub(crate) fn last(&self) -> Option<Ptr<T>> {
        self.tail.get()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    pub(crate) fn push(&self, node: Ptr<T>) {
        self.chain().push(node);
    }

    pub(crate) fn push_front(&self, node: Ptr<T>) {
        self.chain().join(Some(node), self.first());
        self.chain().join(None, Some(node));
    }

    pub(crate) fn remove(&self, node: Ptr<T>) {
        self.chain().remove(node);
    }

    pub(crate) fn pop(&self) -> Option<Ptr<T>> {
        self.first().inspect(|&node| self.remove(node))
    }

    /// Empties the list. Each node may join another as it is yielded.
    pub(crate) fn take(&self) -> impl Iterator<Item = Ptr<T>> + use<T> {
        self.tail.set(None);
        core::iter::successors(self.head.take(), |node| node.next().get())
    }

    /// The node that was just yielded may be removed, but no other.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Ptr<T>> + use<T> {
        core::iter::successors(self.first(), |node| node.next().get())
    }
}
