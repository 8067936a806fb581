//! The inbox: Dmitry Vyukov's intrusive many-producer queue, and the handshake that lets its one
//! consumer sleep.
//!
//! A producer claims the tail, links its node, and then sets `pending`; whoever changes that from
//! false to true wakes the consumer. The consumer clears `pending` and then looks. Both use a
//! read-modify-write, so one of them sees the other: either the consumer acquires the link, or the
//! producer finds false and wakes it.

use core::cell::Cell;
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
/// Links lead from `head` to `tail`, with a gap wherever a push is half finished. The list is never
/// empty: `stub` is pushed whenever the last real node is about to leave. Every node on it is live.
pub(crate) struct Inbox<'a, N> {
    pub(crate) stub: *mut N,
    pub(crate) tail: &'a AtomicPtr<N>,
    /// The consumer's alone.
    pub(crate) head: &'a Cell<*mut N>,
    pub(crate) pending: &'a AtomicBool,
}

impl<N: Node> Inbox<'_, N> {
    /// Adds `node`, from any thread. True if the caller must now wake the consumer.
    ///
    /// # Safety
    /// `node` is on no list, and stays live until it is popped.
    pub(crate) unsafe fn post(&self, node: *mut N) -> bool {
        // SAFETY: the caller's contract.
        unsafe { self.push(node) };
        !self.pending.swap(true, AcqRel)
    }

    unsafe fn push(&self, node: *mut N) {
        // SAFETY: `node` is live. So is `last`, which cannot be popped before it has a successor.
        unsafe {
            N::link(node).store(null_mut(), Relaxed);
            let last = self.tail.swap(node, AcqRel);
            N::link(last).store(node, Release);
        }
    }

    fn after(&self, node: *mut N) -> Option<*mut N> {
        // SAFETY: only called for nodes on the list.
        let next = unsafe { N::link(node) }.load(Acquire);
        (!next.is_null()).then_some(next)
    }

    /// The oldest node, unless a half-finished push holds it back.
    fn first(&self) -> Option<*mut N> {
        let head = self.head.get();
        let first = if head == self.stub { self.after(head)? } else { head };
        (self.after(first).is_some() || self.tail.load(Acquire) == first).then_some(first)
    }

    pub(crate) fn has_arrivals(&self) -> bool {
        self.first().is_some()
    }

    fn pop(&self) -> Option<*mut N> {
        let first = self.first()?;
        self.head.set(first);
        if self.after(first).is_none() {
            // SAFETY: `first` was seen to be the tail, so the stub is not on the list.
            unsafe { self.push(self.stub) };
        }
        self.head.set(self.after(first)?);
        Some(first)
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
