//! Queues under each policy, their senders, and send ops.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ptr::null_mut;
use std::rc::Rc;

use crate::event::{Event, Line, Parking};
use crate::ffi::Policy::{Block, DropNewest, DropOldest};
use crate::ffi::{self, Policy, Received, Sent};
use crate::latch::Latch;
use crate::memory::{Pin, Storage, field};
use crate::watcher::Watcher;
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[try_send, send, send, send, send_op, send_op, receive, close];

struct Queue {
    raw: *mut ffi::Queue,
    capacity: usize,
    policy: Policy,
    values: RefCell<VecDeque<usize>>,
    closed: Cell<bool>,
    receivers: Line,
    senders: Line,
    offers: RefCell<HashMap<*mut ffi::Waiter, usize>>,
}

impl Queue {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let (memory, storage) = world.allocate::<ffi::QueueWithBuffer>();
        let (raw, buffer) = (field!(memory->queue), field!(memory->buffer).cast());
        let capacity = dice.roll(4);
        let policy = [Block, Block, DropNewest, DropOldest][dice.roll(4)];
        world.expect(c!(xco_queue_init(raw, buffer, capacity, policy)), ());
        Self {
            raw,
            capacity,
            policy,
            values: RefCell::default(),
            closed: Cell::new(false),
            receivers: Line::with_tail(&storage, field!(raw->recv_head)),
            senders: Line::with_tail(&storage, field!(raw->send_head)),
            offers: RefCell::default(),
        }
    }

    fn pick(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        world.pick_or_new(dice, 2, Self::new)
    }

    fn send(&self, world: &mut World, value: usize) -> Sent {
        if self.closed.get() {
            return Sent::Closed;
        }
        if let Some(receiver) = self.receivers.pop() {
            receiver.fire(world, value);
            return Sent::Accepted;
        }
        let mut values = self.values.borrow_mut();
        values.push_back(value);
        if values.len() > self.capacity {
            match self.policy {
                DropOldest => values.pop_front(),
                DropNewest | Block => values.pop_back(),
            };
            if self.policy == Block {
                return Sent::Blocked;
            }
        }
        Sent::Accepted
    }

    fn receive(&self, world: &mut World) -> (Received, Option<usize>) {
        let sender = self.senders.pop();
        if let Some(sender) = &sender {
            self.values.borrow_mut().push_back(self.offers.borrow()[&sender.waiter]);
        }
        let value = self.values.borrow_mut().pop_front();
        if let Some(sender) = sender {
            sender.fire(world, 1);
        }
        match value {
            Some(_) => (Received::Got, value),
            None if self.closed.get() => (Received::Closed, None),
            None => (Received::Empty, None),
        }
    }
}

impl Event for Queue {
    fn raw(&self) -> *mut ffi::Event {
        self.raw.cast()
    }

    fn line(&self) -> &Line {
        &self.receivers
    }

    fn take(&self, world: &mut World) -> Option<usize> {
        match self.receive(world) {
            (Received::Closed, _) => Some(0),
            (_, value) => value,
        }
    }
}

impl Object for Queue {
    fn storage(&self) -> &Rc<Storage> {
        &self.receivers.storage
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(buffered(raw)), self.values.borrow().iter().copied().collect());
        world.expect(c!(raw->closed), self.closed.get());
        self.senders.inspect(world);
    }
}

fn try_send(world: &mut World, dice: &mut Dice) {
    let queue = Queue::pick(world, dice);
    let (raw, value, sender) = (queue.raw, dice.roll(100), null_mut());
    world.call(c!(xco_queue_send_poll(raw, value, sender)), |world| queue.send(world, value));
}

fn send(world: &mut World, dice: &mut Dice) {
    let queue = Queue::pick(world, dice);
    let watcher = Watcher::idle(world, dice);
    let (raw, value, sender) = (queue.raw, dice.roll(100), watcher.raw);
    world.call(c!(xco_queue_send_poll(raw, value, sender)), |world| {
        let status = queue.send(world, value);
        if status == Sent::Blocked {
            let parking = watcher.park(&queue.senders, dice, move |world, payload| {
                world.expect(c!(sender->delivered), payload == 1);
                world.expect(c!(sender->value), value);
            });
            queue.offers.borrow_mut().insert(parking.waiter, value);
            watcher.set_unpark(move |world| {
                if !queue.storage().freed.get() {
                    let code = c!(xco_queue_send_unpark(raw, sender));
                    world.call(code, |_| queue.senders.unpark(&parking));
                }
            });
        }
        status
    });
}

fn receive(world: &mut World, dice: &mut Dice) {
    let queue = Queue::pick(world, dice);
    let raw = queue.raw;
    world.call(c!(receive(raw)), |world| queue.receive(world));
}

fn close(world: &mut World, dice: &mut Dice) {
    let queue = Queue::pick(world, dice);
    let raw = queue.raw;
    if dice.one_in(4) {
        world.call(c!(xco_queue_close(raw)), |world| {
            queue.closed.set(true);
            for parking in [queue.senders.pop_all(), queue.receivers.pop_all()].concat() {
                parking.fire(world, 0);
            }
        });
    } else if queue.closed.get() {
        world.try_free(queue.storage());
    }
}

struct SendOp {
    raw: *mut ffi::SendOp,
    done: Rc<Latch>,
    queue: Rc<Queue>,
    /// Until the op is done, its `deinit` needs the queue.
    blocked: RefCell<Option<(Rc<Parking>, Pin)>>,
}

impl Object for SendOp {
    fn storage(&self) -> &Rc<Storage> {
        self.done.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.done.clone()]
    }

    fn deinit(&self, world: &mut World) {
        let raw = self.raw;
        let blocked = self.blocked.take();
        if blocked.is_some() || self.done.is_set() {
            world.expect(c!(xco_queue_send_op_deinit(raw)), ());
        }
        if let Some((parking, _)) = blocked {
            self.queue.senders.unpark(&parking);
        }
    }
}

fn send_op(world: &mut World, dice: &mut Dice) {
    if let Some(old) = world.all::<SendOp>().get(dice.roll(6)) {
        return world.try_free(old.storage());
    }
    let queue = Queue::pick(world, dice);
    let (raw, storage) = world.allocate::<ffi::SendOp>();
    let done = Rc::new(Latch::at(&storage, field!(raw->done)));
    let op = Rc::new(SendOp { raw, done, queue: queue.clone(), blocked: RefCell::new(None) });
    let (target, value) = (queue.raw, dice.roll(100));
    world.call(c!(xco_queue_send_op_init(raw, target, value)), |world| {
        match queue.send(world, value) {
            Sent::Accepted => op.done.set(world, 1),
            Sent::Closed => op.done.set(world, 0),
            Sent::Blocked => {
                let waiting = op.clone();
                let parking = queue.senders.park(raw.cast(), move |world, payload| {
                    waiting.blocked.take();
                    waiting.done.set(world, payload);
                });
                queue.offers.borrow_mut().insert(parking.waiter, value);
                op.blocked.replace(Some((parking, queue.storage().pin())));
            }
        }
    });
    world.add::<SendOp>(op);
}
