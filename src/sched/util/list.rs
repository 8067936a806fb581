//! A doubly linked list whose links lie in its nodes, so that joining it cannot fail.

use crate::ptr::{Link, Ptr};
use crate::wait::{Chain, Chained};

/// A chain that holds its own ends.
#[repr(C)]
pub(crate) struct List<T> {
    head: Link<T>,
    tail: Link<T>,
}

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

    /// Exchanges the nodes of the two lists.
    pub(crate) fn swap(&self, other: &Self) {
        self.head.swap(&other.head);
        self.tail.swap(&other.tail);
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

impl<T: Chained> Default for List<T> {
    fn default() -> Self {
        Self::new()
    }
}
