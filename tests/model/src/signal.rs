//! Notifies and broadcasts: the events that are never ready.

use std::cell::Cell;
use std::rc::Rc;

use crate::event::{Event, Line};
use crate::ffi;
use crate::memory::{Storage, field};
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[notify, publish];

pub struct Signal {
    pub raw: *mut ffi::Event,
    pub line: Line,
}

impl Event for Signal {
    fn raw(&self) -> *mut ffi::Event {
        self.raw
    }

    fn line(&self) -> &Line {
        &self.line
    }
}

struct Notify {
    raw: *mut ffi::Notify,
    signal: Rc<Signal>,
}

impl Notify {
    fn new(world: &mut World, _: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        world.expect(c!(xco_notify_init(raw)), ());
        let line = Line::with_tail(&storage, field!(raw->head));
        Self { raw, signal: Rc::new(Signal { raw: raw.cast(), line }) }
    }
}

impl Object for Notify {
    fn storage(&self) -> &Rc<Storage> {
        &self.signal.line.storage
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.signal.clone()]
    }
}

fn notify(world: &mut World, dice: &mut Dice) {
    let notify = world.pick_or_new(dice, 2, Notify::new);
    let (raw, line) = (notify.raw, &notify.signal.line);
    if dice.one_in(2) {
        world.call(c!(xco_notify_all(raw)), |world| line.fire_all(world, 0));
    } else {
        world.call(c!(xco_notify_one(raw)), |world| {
            if let Some(first) = line.pop() {
                first.fire(world, 0);
            }
        });
    }
}

struct Broadcast {
    raw: *mut ffi::Broadcast,
    signal: Rc<Signal>,
    latest: Cell<Option<usize>>,
}

impl Broadcast {
    fn new(world: &mut World, _: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        world.expect(c!(xco_broadcast_init(raw)), ());
        let line = Line::new(&storage, field!(raw->waiters));
        Self { raw, signal: Rc::new(Signal { raw: raw.cast(), line }), latest: Cell::new(None) }
    }
}

impl Object for Broadcast {
    fn storage(&self) -> &Rc<Storage> {
        &self.signal.line.storage
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.signal.clone()]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(raw->has_value), self.latest.get().is_some());
        world.expect(c!(raw->value), self.latest.get().unwrap_or(0));
    }
}

fn publish(world: &mut World, dice: &mut Dice) {
    let broadcast = world.pick_or_new(dice, 2, Broadcast::new);
    let (raw, value) = (broadcast.raw, dice.roll(100));
    if dice.one_in(2) {
        world.call(c!(xco_broadcast_publish(raw, value)), |world| {
            broadcast.latest.set(Some(value));
            broadcast.signal.line.fire_all(world, value);
        });
    }
}
