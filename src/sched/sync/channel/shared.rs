//! The core's queue, made fit for several threads.
//!
//! One lock guards the queue. If receivers took it for every value, its cache line would change
//! hands as often, so they lease all that is buffered at once and read that under a lock of their
//! own. A leased value stays in the queue, and counts against its capacity, until it has been read
//! and someone who holds the queue's lock has caught up with that.

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::event::queue::QueueSendStatus::*;
use crate::event::queue::RecvStatus::*;
use crate::event::queue::{Queue, QueuePolicy, QueueSendWaiter};
use crate::ptr::{FromC, Out, Ptr};
use crate::sched::sys::{Errno, Lock, Result};
use crate::sched::util::Apart;
use crate::wait::Waiter;

pub(super) struct SharedQueue {
    /// Guards `queue`, and its waiters' callbacks run under it. It is taken after `lease`.
    lock: Lock<()>,
    queue: Queue,
    receivers: Apart<Receivers>,
}

struct Receivers {
    lease: Lock<Lease>,
    /// How many leased values have been read and are still in the queue.
    read: AtomicUsize,
    /// Set while a sender may be parked. A sender sets it and then looks at `read`; a receiver
    /// raises `read` and then looks at this. So one of them makes the room.
    is_room_wanted: AtomicBool,
    /// The queue's ring, described again so that reading it touches none of the queue's memory.
    ring: *const usize,
    capacity: usize,
    _storage: Vec<usize>,
}

#[derive(Default)]
struct Lease {
    index: Cell<usize>,
    length: Cell<usize>,
}

impl SharedQueue {
    pub(super) fn new(capacity: usize) -> Result<Self> {
        let mut storage = Vec::new();
        storage.try_reserve_exact(capacity)?;
        let ring = storage.as_mut_ptr();
        Ok(Self {
            lock: Lock::new(()),
            queue: Queue::new(ring, capacity, FromC::new(QueuePolicy::XCO_QUEUE_BLOCK)),
            receivers: Apart(Receivers {
                lease: Lock::new(Lease::default()),
                read: AtomicUsize::new(0),
                is_room_wanted: AtomicBool::new(false),
                ring,
                capacity,
                _storage: storage,
            }),
        })
    }

    /// For a waiter's callback, which runs under the lock.
    pub(super) fn is_closed(&self) -> bool {
        self.queue.closed.get()
    }

    /// Returns once any thread that was firing a waiter has let go of the queue.
    pub(super) fn wait_for_callbacks(&self) {
        let _lease = self.receivers.0.lease.lock_politely();
        drop(self.lock.lock_politely());
    }

    /// True if the waiter was still parked.
    pub(super) fn withdraw(&self, waiter: Ptr<Waiter>) -> bool {
        let _locked = self.lock.lock_politely();
        let is_parked = waiter.prev.get().is_some();
        // Senders and receivers never wait at the same time.
        let queue = &self.queue;
        (if queue.send_head.is_empty() { queue.receivers() } else { queue.senders() })
            .unpark(waiter);
        is_parked
    }
}

impl Ptr<SharedQueue> {
    /// Drops the values that have been read, which lets parked senders in. The lock is held.
    fn catch_up(self) {
        for _ in 0..self.receivers.0.read.swap(0, SeqCst) {
            field!(self, queue).receive(None);
        }
    }

    /// The lock is held.
    fn note_senders(self) {
        let is_wanted = !self.queue.send_head.is_empty();
        if self.receivers.0.is_room_wanted.load(Relaxed) != is_wanted {
            self.receivers.0.is_room_wanted.store(is_wanted, SeqCst);
        }
    }

    /// `None` if there is no room. Then it has parked what `sender` returns, if anything.
    #[inline]
    pub(super) fn send(
        self,
        value: usize,
        sender: impl FnOnce() -> Option<Ptr<QueueSendWaiter>>,
    ) -> Option<Result<usize>> {
        let _locked = self.lock.lock_politely();
        let queue = field!(self, queue);
        let mut status = queue.send(value, None);
        if status == XCO_QSEND_BLOCKED {
            self.receivers.0.is_room_wanted.store(true, SeqCst);
            self.catch_up();
            status = queue.send(value, sender());
            self.note_senders();
        }
        match status {
            XCO_QSEND_ACCEPTED => Some(Ok(0)),
            XCO_QSEND_CLOSED => Some(Err(Errno::PIPE)),
            XCO_QSEND_BLOCKED => None,
        }
    }

    /// `None` if there is no value. Then it has parked what `receiver` returns, if anything.
    #[inline]
    pub(super) fn receive(
        self,
        receiver: impl FnOnce() -> Option<Ptr<Waiter>>,
    ) -> Option<Result<usize>> {
        let Receivers { lease, read, is_room_wanted, ring, capacity, .. } = &self.receivers.0;
        let lease = lease.lock_politely();
        if let Some(length) = lease.length.get().checked_sub(1) {
            let index = lease.index.get();
            lease.index.set(if index + 1 == *capacity { 0 } else { index + 1 });
            lease.length.set(length);
            // SAFETY: no sender writes to a leased slot.
            let value = unsafe { ring.add(index).read() };
            read.fetch_add(1, SeqCst);
            if is_room_wanted.load(SeqCst) {
                let _locked = self.lock.lock_politely();
                self.catch_up();
                self.note_senders();
            }
            return Some(Ok(value));
        }

        let _locked = self.lock.lock_politely();
        self.catch_up();
        let (queue, mut value) = (field!(self, queue), 0);
        // SAFETY: `value` outlives the call.
        let status = queue.receive(Some(unsafe { Out::from_raw(&raw mut value) }));
        self.note_senders();
        lease.index.set(queue.head.get());
        lease.length.set(queue.len.get());
        match status {
            XCO_RECV_GOT => Some(Ok(value)),
            XCO_RECV_CLOSED => Some(Err(Errno::PIPE)),
            XCO_RECV_EMPTY => {
                queue.receivers().park(receiver());
                None
            }
        }
    }

    pub(super) fn close(self) {
        let _locked = self.lock.lock_politely();
        field!(self, queue).close();
    }
}
