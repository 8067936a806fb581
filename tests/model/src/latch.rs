//! Latches, which most other objects embed, and countdowns.

use std::cell::Cell;
use std::rc::Rc;

use crate::event::{Event, Line};
use crate::ffi;
use crate::memory::{Storage, field};
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[set, count];

pub struct Latch {
    pub raw: *mut ffi::Latch,
    pub value: Cell<Option<usize>>,
    line: Line,
}

impl Latch {
    pub fn at(storage: &Rc<Storage>, raw: *mut ffi::Latch) -> Self {
        Self { raw, value: Cell::new(None), line: Line::new(storage, field!(raw->waiters)) }
    }

    fn new(world: &mut World, _: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        world.expect(c!(xco_latch_init(raw)), ());
        Self::at(&storage, raw)
    }

    pub fn set(&self, world: &mut World, value: usize) {
        if !self.is_set() {
            self.value.set(Some(value));
            self.line.fire_all(world, value);
        }
    }
}

impl Event for Latch {
    fn raw(&self) -> *mut ffi::Event {
        self.raw.cast()
    }

    fn line(&self) -> &Line {
        &self.line
    }

    fn take(&self, _: &mut World) -> Option<usize> {
        self.value.get()
    }

    fn is_set(&self) -> bool {
        self.value.get().is_some()
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(raw->set), self.is_set());
        if let Some(value) = self.value.get() {
            world.expect(c!(raw->value), value);
        }
        self.line.inspect(world);
    }
}

impl Object for Latch {
    fn storage(&self) -> &Rc<Storage> {
        &self.line.storage
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self]
    }
}

fn set(world: &mut World, dice: &mut Dice) {
    let latch = world.pick_or_new(dice, 3, Latch::new);
    let (raw, value) = (latch.raw, dice.roll(100));
    match dice.roll(3) {
        0 => world.call(c!(xco_latch_set(raw, value)), |world| latch.set(world, value)),
        1 if latch.is_set() => world.call(c!(xco_latch_init(raw)), |_| latch.value.set(None)),
        _ => {}
    }
}

struct Countdown {
    raw: *mut ffi::Countdown,
    done: Rc<Latch>,
    remaining: Cell<usize>,
}

impl Countdown {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        let count = dice.roll(4);
        world.expect(c!(xco_countdown_init(raw, count)), ());
        let done = Rc::new(Latch::at(&storage, field!(raw->done)));
        done.value.set((count == 0).then_some(0));
        Self { raw, done, remaining: Cell::new(count) }
    }
}

impl Object for Countdown {
    fn storage(&self) -> &Rc<Storage> {
        self.done.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.done.clone()]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(raw->remaining), self.remaining.get());
    }
}

fn count(world: &mut World, dice: &mut Dice) {
    let countdown = world.pick_or_new(dice, 2, Countdown::new);
    let (raw, remaining) = (countdown.raw, countdown.remaining.get());
    if remaining == 0 {
        world.try_free(countdown.storage());
    } else if dice.one_in(4) {
        let more = dice.roll(3);
        world.call(c!(xco_countdown_add(raw, more)), |_| countdown.remaining.set(remaining + more));
    } else {
        world.call(c!(xco_countdown_done(raw)), |world| {
            countdown.remaining.set(remaining - 1);
            if remaining == 1 {
                countdown.done.set(world, 0);
            }
        });
    }
}
