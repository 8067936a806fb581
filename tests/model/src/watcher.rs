//! The tests' own waiters, whose callbacks make further moves.

use std::cell::RefCell;
use std::ptr::null_mut;
use std::rc::Rc;

use crate::event::{Event, Line, Parking};
use crate::ffi;
use crate::memory::Storage;
use crate::script::Observation;
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[wait, wait, wait, wait, try_once, unpark];

type Unpark = Rc<dyn Fn(&mut World)>;

/// A waiter with room to be a queue's sender.
pub struct Watcher {
    pub raw: *mut ffi::SendWaiter,
    storage: Rc<Storage>,
    /// How to leave the place where it last parked.
    unpark: RefCell<Option<Unpark>>,
}

impl Object for Watcher {
    fn storage(&self) -> &Rc<Storage> {
        &self.storage
    }
}

impl Watcher {
    /// One that is not parked. It may be inside its own callback.
    pub fn idle(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        let mut idle = world.all::<Self>();
        idle.retain(|watcher| !watcher.storage.is_pinned());
        dice.choose(&idle).unwrap_or_else(|| {
            let (raw, storage) = world.allocate();
            world.expect(c!(watcher_init(raw)), ());
            world.add(Self { raw, storage, unpark: RefCell::new(None) })
        })
    }

    /// Parks in `line`. The callback begins with `first`, and may then free itself or the event.
    pub fn park(
        &self,
        line: &Line,
        dice: &mut Dice,
        first: impl FnOnce(&mut World, usize) + 'static,
    ) -> Rc<Parking> {
        let waiter = self.raw.cast();
        let pin = self.storage.pin();
        let doomed = [self.storage.clone(), line.storage.clone()].get(dice.roll(5)).cloned();
        let moves = dice.roll(5);
        line.park(waiter, move |world, value| {
            drop(pin);
            world.callback(Observation::Fires { waiter, value, detached: true }, |world| {
                first(world, value);
                if let Some(storage) = doomed {
                    world.try_free(&storage);
                }
                world.make_moves(moves);
            });
        })
    }

    pub fn set_unpark(&self, unpark: impl Fn(&mut World) + 'static) {
        self.unpark.replace(Some(Rc::new(unpark)));
    }

    fn wait_for(self: Rc<Self>, world: &mut World, dice: &mut Dice, event: Rc<dyn Event>) {
        let (raw, waiter) = (event.raw(), self.raw.cast());
        world.call(c!(poll(raw, waiter)), |world| {
            let ready = event.take(world);
            if ready.is_none() {
                self.park_on(dice, event);
            }
            ready
        });
    }

    fn park_on(self: Rc<Self>, dice: &mut Dice, event: Rc<dyn Event>) {
        let again = dice.one_in(4).then(|| (self.clone(), event.clone()));
        let parking = self.park(event.line(), dice, |world, _| {
            if let Some((watcher, event)) = again
                && !event.line().storage.freed.get()
                && let Some(mut dice) = world.next_dice()
            {
                watcher.wait_for(world, &mut dice, event);
            }
        });
        let (raw, waiter) = (event.raw(), self.raw.cast());
        self.set_unpark(move |world| {
            if !event.line().storage.freed.get() {
                world.call(c!(xco_event_unpark(raw, waiter)), |_| event.line().unpark(&parking));
            }
        });
    }
}

fn wait(world: &mut World, dice: &mut Dice) {
    if let Some(event) = world.pick_event(dice) {
        Watcher::idle(world, dice).wait_for(world, dice, event);
    }
}

fn try_once(world: &mut World, dice: &mut Dice) {
    let Some(event) = world.pick_event(dice) else { return };
    let (raw, out, waiter) = (event.raw(), null_mut(), null_mut());
    if dice.one_in(2) {
        world.call(c!(poll(raw, waiter)), |world| event.take(world));
    } else {
        world.call(c!(xco_event_poll(raw, out, waiter)), |world| event.take(world).is_some());
    }
}

/// The watcher may be in a line, in a round, fired or unparked already.
fn unpark(world: &mut World, dice: &mut Dice) {
    let watcher = dice.choose(&world.all::<Watcher>());
    if let Some(unpark) = watcher.and_then(|watcher| watcher.unpark.borrow().clone()) {
        unpark(world);
    }
}
