//! The inbox: Dmitry Vyukov's intrusive many-producer queue, and the handshake that lets its one
//! consumer sleep.
//!
//! A producer claims the tail, links its node, and then sets `pending`; whoever changes that from
//! false to true wakes the consumer. The consumer clears `pending` and then looks. Both use a
//! read-modify-write, so one of them sees the other: either the consumer acquires the link, or the
//! producer finds false and wakes it.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

pub(crate) trait Node: Sized {
    /// # Safety
    /// `node` is live for `'a`.
    unsafe fn link<'a>(node: *mut Self) -> &'a AtomicPtr<Self>;
}

/// The fields of an inbox, borrowed from the struct that holds them.
///
/// Links lead from `stub` to `tail`, with a gap wherever a post is half finished. Every node on the
/// list is live. The stub never leaves: the consumer takes the node after it. So the consumer works
/// on the stub's link and the producers on `tail`, and they meet only when the inbox runs empty.
pub(crate) struct Inbox<'a, N> {
    pub(crate) stub: *mut N,
    pub(crate) tail: &'a AtomicPtr<N>,
    pub(crate) pending: &'a AtomicBool,
}

impl<N: Node> Inbox<'_, N> {
    /// Adds `node`, from any thread. True if the caller must now wake the consumer.
    ///
    /// # Safety
    /// `node` is on no list, and stays live until it is popped.
    pub(crate) unsafe fn post(&self, node: *mut N) -> bool {
        // SAFETY: `node` is live. So is `last`: once it is not the tail, only a link lets it leave.
        unsafe {
            N::link(node).store(null_mut(), Relaxed);
            let last = self.tail.swap(node, AcqRel);
            N::link(last).store(node, Release);
        }
        !self.pending.swap(true, AcqRel)
    }

    fn after(&self, node: *mut N) -> Option<*mut N> {
        // SAFETY: only called for nodes on the list.
        let next = unsafe { N::link(node) }.load(Acquire);
        (!next.is_null()).then_some(next)
    }

    /// Whether there is a node that no half-finished post holds back.
    pub(crate) fn has_arrivals(&self) -> bool {
        self.after(self.stub)
            .is_some_and(|first| self.after(first).is_some() || self.tail.load(Acquire) == first)
    }

    fn pop(&self) -> Option<*mut N> {
        let first = self.after(self.stub)?;
        let second = self.after(first);
        // SAFETY: the stub is on the list. No producer writes its link until it is the tail again.
        let front = unsafe { N::link(self.stub) };
        front.store(second.unwrap_or_default(), Relaxed);
        if second.is_some()
            || self.tail.compare_exchange(first, self.stub, Release, Relaxed).is_ok()
        {
            return Some(first);
        }
        // A producer has claimed the tail, and may still have to write the link of `first`.
        front.store(first, Relaxed);
        None
    }

    /// Makes the next post wake the consumer. True if there was a post since the last call, which
    /// a look after this one will see.
    fn rearm(&self) -> bool {
        self.pending.load(Relaxed) && self.pending.swap(false, AcqRel)
    }

    /// The next node of a drain. After `None`, the next post wakes the consumer.
    #[inline]
    pub(crate) fn receive(&self) -> Option<*mut N> {
        loop {
            let node = self.pop();
            if node.is_some() || !self.rearm() {
                return node;
            }
        }
    }

    /// True if the consumer may sleep until it is woken.
    pub(crate) fn try_park(&self) -> bool {
        self.pending.swap(false, AcqRel);
        !self.has_arrivals()
    }
}
