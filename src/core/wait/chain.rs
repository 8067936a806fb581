//! The plain doubly linked list, NULL at both ends, that C code may walk.

use crate::ptr::{Link, Ptr};

pub(crate) trait Chained: Sized {
    fn next(&self) -> &Link<Self>;
    fn prev(&self) -> &Link<Self>;
}

/// Chains a struct by its fields `next` and `prev`. A generic struct names its parameter after it.
macro_rules! chained {
    ($type:ty $(, $parameter:ident)?) => {
        impl$(<$parameter>)? $crate::wait::Chained for $type {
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
        debug_assert!(self.head.get() != Some(node) && self.tail.get() != Some(node));
        self.join(self.tail.get(), Some(node));
        self.join(Some(node), None);
    }

    /// A node that has two neighbours leaves without the ends being touched. One that has no
    /// neighbour and is not on the list is left alone.
    pub(crate) fn remove(&self, node: Ptr<T>) {
        let (left, right) = (node.prev().take(), node.next().take());
        if left.is_none() && right.is_none() && self.head.get() != Some(node) {
            return;
        }
        let is_node = |link: &Link<T>| link.get() == Some(node);
        debug_assert!(is_node(left.as_ref().map_or(self.head, |left| left.next())));
        debug_assert!(is_node(right.as_ref().map_or(self.tail, |right| right.prev())));
        self.join(left, right);
    }

    /// Makes `right` follow `left`. `None` stands for that end of the list.
    pub(crate) fn join(&self, left: Option<Ptr<T>>, right: Option<Ptr<T>>) {
        left.as_ref().map_or(self.head, |left| left.next()).set(right);
        right.as_ref().map_or(self.tail, |right| right.prev()).set(left);
    }
}
