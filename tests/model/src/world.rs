//! The state of the model while it plays a list of moves.

use std::any::Any;
use std::fmt::Debug;
use std::rc::Rc;

use crate::event::Event;
use crate::memory::{Arena, Storage};
use crate::script::{Code, Observation, Script, Step};

/// One kind of move. It does nothing where the rules do not allow it.
pub type Action = fn(&mut World, &mut Dice);

/// The choices of one move.
#[derive(Clone, Debug)]
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self, sides: usize) -> usize {
        let face = self.0 % sides as u64;
        self.0 /= sides as u64;
        face as usize
    }

    pub fn one_in(&mut self, sides: usize) -> bool {
        self.roll(sides) == 0
    }

    pub fn choose<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        (!options.is_empty()).then(|| options[self.roll(options.len())].clone())
    }
}

/// The model of one C object.
pub trait Object: Any {
    fn storage(&self) -> &Rc<Storage>;

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        Vec::new()
    }

    /// Compares the public fields, beyond those of its events.
    fn inspect(&self, _: &mut World) {}

    /// What must precede a free. It may be repeated.
    fn deinit(&self, _: &mut World) {}
}

pub struct World {
    actions: Vec<Action>,
    moves: std::vec::IntoIter<Dice>,
    script: Script,
    objects: Vec<Rc<dyn Object>>,
    /// Storage to free at the first chance.
    retired: Vec<Rc<Storage>>,
}

pub const ACTIONS: &[Action] = &[inspect, deinit, free];

fn inspect(world: &mut World, dice: &mut Dice) {
    if let Some(object) = dice.choose(&world.objects) {
        world.inspect(object);
    }
}

fn deinit(world: &mut World, dice: &mut Dice) {
    if let Some(object) = dice.choose(&world.objects).filter(|_| dice.one_in(2)) {
        object.deinit(world);
    }
}

fn free(world: &mut World, dice: &mut Dice) {
    if let Some(object) = dice.choose(&world.objects) {
        world.try_free(object.storage());
    }
}

impl World {
    pub fn play(actions: Vec<Action>, moves: Vec<Dice>) -> Script {
        let mut world = World {
            actions,
            moves: moves.into_iter(),
            script: Script { steps: Vec::new(), arena: Arena::new() },
            objects: Vec::new(),
            retired: Vec::new(),
        };
        world.make_moves(usize::MAX);
        for object in world.objects.clone() {
            world.inspect(object);
        }
        world.script
    }

    pub fn next_dice(&mut self) -> Option<Dice> {
        self.moves.next()
    }

    pub fn make_moves(&mut self, count: usize) {
        for _ in 0..count {
            let Some(mut dice) = self.next_dice() else { return };
            let action = self.actions[dice.roll(self.actions.len())];
            action(self, &mut dice);
        }
    }

    /// Scripts a call. `model` plays its effects, and gives the result that it must have.
    pub fn call<R: Debug + 'static>(&mut self, code: Code<R>, model: impl FnOnce(&mut Self) -> R) {
        let run = Box::new(move || format!("{:?}", (code.run)()));
        self.script.steps.push(Step::Call(Code { text: code.text, run }));
        let result = model(self);
        self.script.steps.push(Step::Expect(Observation::Returns(format!("{result:?}"))));
        self.free_retired();
    }

    /// Scripts a call that fires nobody.
    pub fn expect<R: Debug + 'static>(&mut self, code: Code<R>, result: R) {
        self.call(code, |_| result);
    }

    /// Scripts a callback of one of our waiters, which does what `body` does.
    pub fn callback(&mut self, fires: Observation, body: impl FnOnce(&mut Self)) {
        self.script.steps.push(Step::Expect(fires));
        self.free_retired();
        body(self);
        self.script.steps.push(Step::Expect(Observation::CallbackEnds));
    }

    pub fn allocate<T>(&mut self) -> (*mut T, Rc<Storage>) {
        self.script.arena.allocate()
    }

    /// Offers an initialised object to later moves.
    pub fn add<T: Object>(&mut self, object: impl Into<Rc<T>>) -> Rc<T> {
        let object = object.into();
        self.objects.push(object.clone());
        object
    }

    pub fn all<T: Object>(&self) -> Vec<Rc<T>> {
        let objects = self.objects.iter().map(|object| object.clone() as Rc<dyn Any>);
        objects.filter_map(|object| object.downcast().ok()).collect()
    }

    /// One of at most `limit` objects, which is new if need be. Few objects make moves collide.
    pub fn pick_or_new<T: Object>(
        &mut self,
        dice: &mut Dice,
        limit: usize,
        new: fn(&mut Self, &mut Dice) -> T,
    ) -> Rc<T> {
        self.all().get(dice.roll(limit)).cloned().unwrap_or_else(|| {
            let object = new(self, dice);
            self.add(object)
        })
    }

    pub fn pick_event(&self, dice: &mut Dice) -> Option<Rc<dyn Event>> {
        let events: Vec<_> = self.objects.iter().cloned().flat_map(Object::events).collect();
        // Waiting for what has not happened yet is the more telling case.
        let unset: Vec<_> = events.iter().filter(|event| !event.is_set()).cloned().collect();
        if dice.one_in(6) { dice.choose(&events) } else { dice.choose(&unset) }
    }

    fn inspect(&mut self, object: Rc<dyn Object>) {
        object.inspect(self);
        for event in object.events() {
            event.inspect(self);
        }
    }

    /// Frees the object in `storage`, if the rules allow it now.
    pub fn try_free(&mut self, storage: &Rc<Storage>) {
        let index = self.objects.iter().position(|object| Rc::ptr_eq(object.storage(), storage));
        if let Some(index) = index.filter(|_| !storage.is_pinned()) {
            self.objects.remove(index).deinit(self);
            self.retire(storage.clone());
            self.free_retired();
        }
    }

    pub fn retire(&mut self, storage: Rc<Storage>) {
        self.retired.push(storage);
    }

    fn free_retired(&mut self) {
        if let Some(storage) = self.retired.pop() {
            storage.freed.set(true);
            let address = storage.address;
            self.expect(c!(free(address)), ());
        }
    }
}
