//! Producers post while the owner takes one turn and goes to sleep.
//!
//! Nothing blocks. A wake-up is lost if, once all have finished, the owner would still be asleep
//! with a message in its inbox.

use std::cell::{RefCell, UnsafeCell};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic as real;

use crate::atomic::{AtomicBool, AtomicPtr};
use crate::inbox::{Inbox, Node};

/// What the owner does before it sleeps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// As an event loop does, which sleeps after `xco_rt_run`.
    Drains,
    Parks,
    DrainsAndParks,
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub owner: Owner,
    /// Messages that are in the inbox at the start.
    pub waiting: usize,
    /// How many each producer posts.
    pub producers: &'static [usize],
}

struct Message {
    link: AtomicPtr<Message>,
    /// The producer and its count of messages so far. Plain data, so loom checks it for races.
    payload: loom::cell::Cell<(usize, usize)>,
}

impl Node for Message {
    unsafe fn link<'a>(node: *mut Self) -> &'a AtomicPtr<Self> {
        unsafe { &(*node).link }
    }
}

struct Thread {
    /// The first is the stub.
    messages: Vec<UnsafeCell<Message>>,
    tail: AtomicPtr<Message>,
    pending: AtomicBool,
    /// The host's wake-up, which is remembered like a semaphore's or an eventfd's.
    bell: real::AtomicBool,
    /// For each producer, how many of its messages have arrived.
    arrived: RefCell<Vec<usize>>,
}

impl Thread {
    fn new(producers: usize, messages: usize) -> Self {
        let message = |_| {
            let link = AtomicPtr(real::AtomicPtr::new(null_mut()));
            UnsafeCell::new(Message { link, payload: loom::cell::Cell::new((0, 0)) })
        };
        let messages: Vec<_> = (0..=messages).map(message).collect();
        Self {
            tail: AtomicPtr(real::AtomicPtr::new(messages[0].get())),
            messages,
            pending: AtomicBool(real::AtomicBool::new(false)),
            bell: real::AtomicBool::new(false),
            arrived: RefCell::new(vec![0; producers]),
        }
    }

    fn inbox(&self) -> Inbox<'_, Message> {
        let stub = self.messages[0].get();
        Inbox { stub, tail: &self.tail, pending: &self.pending }
    }

    fn produce(&self, producer: usize, first_message: usize, count: usize) {
        for sent in 0..count {
            let message = self.messages[first_message + sent].get();
            unsafe { &*message }.payload.set((producer, sent));
            if unsafe { self.inbox().post(message) } {
                self.bell.swap(true, Release);
            }
        }
    }

    fn drain(&self) {
        while let Some(message) = self.inbox().receive() {
            // The message is the owner's now. It may be freed, so no access may race with this.
            let message = unsafe { &mut *message };
            message.link.0.with_mut(|link| *link = null_mut());
            let (producer, sent_before) = message.payload.get();
            let arrived = &mut self.arrived.borrow_mut()[producer];
            assert_eq!(*arrived, sent_before, "a message came twice or out of order");
            *arrived += 1;
        }
    }

    /// True if the owner then sleeps.
    fn take_turn(&self, owner: Owner) -> bool {
        self.bell.swap(false, Acquire);
        if owner != Owner::Parks {
            self.drain();
        }
        owner == Owner::Drains || self.inbox().try_park()
    }
}

impl Scenario {
    pub fn check(&self) {
        let scenario = *self;
        let mut model = loom::model::Builder::new();
        // LOOM_MAX_PREEMPTIONS raises this.
        model.preemption_bound.get_or_insert(2);
        model.check(move || scenario.run());
    }

    fn run(self) {
        let counts = [&[self.waiting], self.producers].concat();
        let thread = Rc::new(Thread::new(counts.len(), counts.iter().sum()));
        thread.produce(0, 1, self.waiting);

        let spawn = |producer: usize| {
            let (thread, count) = (thread.clone(), counts[producer]);
            let first_message = 1 + counts[..producer].iter().sum::<usize>();
            loom::thread::spawn(move || thread.produce(producer, first_message, count))
        };
        let producers: Vec<_> = (1..counts.len()).map(spawn).collect();
        let sleeps = thread.take_turn(self.owner);
        for producer in producers {
            producer.join().unwrap();
        }

        if sleeps && !thread.bell.swap(false, Acquire) {
            assert_eq!(*thread.arrived.borrow(), counts, "a wake-up was lost in {self:?}");
        }
        thread.drain();
        assert_eq!(*thread.arrived.borrow(), counts, "a message was lost in {self:?}");
        assert!(thread.inbox().try_park(), "an empty inbox keeps its owner awake in {self:?}");
    }
}
