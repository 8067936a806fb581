//! Select and all-of, over any events: nested, and with the same input twice.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::event::{Event, Parking};
use crate::ffi;
use crate::latch::Latch;
use crate::memory::{Pin, Storage, field};
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[combine, combine, combine, combine];

struct Select {
    raw: *mut ffi::Select,
    done: Rc<Latch>,
    inputs: Vec<Input>,
    needed: Cell<usize>,
}

struct Input {
    raw: *mut ffi::SelectInput,
    source: Rc<dyn Event>,
    /// Disarming needs the source, even while that is in a round.
    armed: RefCell<Option<(Rc<Parking>, Pin)>>,
    delivered: Cell<Option<usize>>,
}

impl Select {
    fn start_any(self: &Rc<Self>, world: &mut World) {
        for (index, input) in self.inputs.iter().enumerate() {
            if let Some(value) = input.source.take(world) {
                return self.accept(world, index, value);
            }
        }
        for index in 0..self.inputs.len() {
            self.arm(index);
        }
    }

    fn start_all(self: &Rc<Self>, world: &mut World) {
        if self.inputs.is_empty() {
            self.done.set(world, 0);
        }
        for (index, input) in self.inputs.iter().enumerate() {
            match input.source.take(world) {
                Some(value) => self.accept(world, index, value),
                None => self.arm(index),
            }
        }
    }

    fn arm(self: &Rc<Self>, index: usize) {
        let (select, input) = (self.clone(), &self.inputs[index]);
        let line = input.source.line();
        let parking =
            line.park(input.raw.cast(), move |world, value| select.accept(world, index, value));
        input.armed.replace(Some((parking, line.storage.pin())));
    }

    fn accept(&self, world: &mut World, index: usize, value: usize) {
        self.inputs[index].armed.take();
        self.inputs[index].delivered.set(Some(value));
        self.needed.set(self.needed.get() - 1);
        if self.needed.get() == 0 {
            self.disarm();
            self.done.set(world, index);
        }
    }

    fn disarm(&self) {
        for input in &self.inputs {
            if let Some((parking, _)) = input.armed.take() {
                input.source.line().unpark(&parking);
            }
        }
    }
}

impl Object for Select {
    fn storage(&self) -> &Rc<Storage> {
        self.done.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.done.clone()]
    }

    fn inspect(&self, world: &mut World) {
        for Input { raw, delivered, .. } in &self.inputs {
            if let (&raw, Some(value)) = (raw, delivered.get()) {
                world.expect(c!(raw->value), value);
            }
        }
    }

    fn deinit(&self, world: &mut World) {
        let raw = self.raw;
        world.call(c!(xco_select_event_deinit(raw)), |_| self.disarm());
    }
}

fn combine(world: &mut World, dice: &mut Dice) {
    if let Some(old) = world.all::<Select>().get(dice.roll(6)) {
        old.inspect(world);
        return world.try_free(old.storage());
    }
    let (memory, storage) = world.allocate::<ffi::SelectWithInputs>();
    let raw = field!(memory->select);
    let first: *mut ffi::SelectInput = field!(memory->inputs).cast();
    let sources: *mut *mut ffi::Event = field!(memory->sources).cast();

    let mut inputs = Vec::new();
    for index in 0..dice.roll(ffi::MOST_INPUTS + 1) {
        let Some(source) = world.pick_event(dice) else { break };
        unsafe { sources.add(index).write(source.raw()) };
        let raw = first.wrapping_add(index);
        inputs.push(Input { raw, source, armed: RefCell::new(None), delivered: Cell::new(None) });
    }
    // A ready poll can run callbacks, and the later inputs must survive them.
    let _pins: Vec<_> = inputs.iter().map(|input| input.source.line().storage.pin()).collect();

    let (count, all) = (inputs.len(), dice.one_in(3));
    let done = Rc::new(Latch::at(&storage, field!(raw->done)));
    let select = Rc::new(Select { raw, done, inputs, needed: Cell::new(1) });
    if all {
        select.needed.set(count);
        let code = c!(xco_allof_event_init(raw, first, count, sources));
        world.call(code, |world| select.start_all(world));
    } else {
        let code = c!(xco_select_event_init(raw, first, count, sources));
        world.call(code, |world| select.start_any(world));
    }
    world.add::<Select>(select);
}
