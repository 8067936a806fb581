//! Semaphores.

use std::cell::Cell;
use std::rc::Rc;

use crate::event::{Event, Line};
use crate::ffi;
use crate::memory::{Storage, field};
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[release, release];

struct Semaphore {
    raw: *mut ffi::Semaphore,
    line: Line,
    permits: Cell<usize>,
}

impl Semaphore {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        let permits = dice.roll(3);
        world.expect(c!(xco_semaphore_init(raw, permits)), ());
        let line = Line::with_tail(&storage, field!(raw->head));
        Self { raw, line, permits: Cell::new(permits) }
    }
}

impl Event for Semaphore {
    fn raw(&self) -> *mut ffi::Event {
        self.raw.cast()
    }

    fn line(&self) -> &Line {
        &self.line
    }

    fn take(&self, _: &mut World) -> Option<usize> {
        self.permits.set(self.permits.get().checked_sub(1)?);
        Some(0)
    }
}

impl Object for Semaphore {
    fn storage(&self) -> &Rc<Storage> {
        &self.line.storage
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(raw->permits), self.permits.get());
    }
}

fn release(world: &mut World, dice: &mut Dice) {
    let semaphore = world.pick_or_new(dice, 2, Semaphore::new);
    let (raw, count) = (semaphore.raw, dice.roll(4));
    world.call(c!(xco_semaphore_release(raw, count)), |world| {
        for left in (0..count).rev() {
            // Only the one who gets the last permit may free the semaphore.
            let _pin = (left > 0).then(|| semaphore.storage().pin());
            match semaphore.line.pop() {
                Some(first) => first.fire(world, 0),
                None => semaphore.permits.set(semaphore.permits.get() + 1),
            }
        }
    });
}
