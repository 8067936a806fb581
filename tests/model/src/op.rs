//! Ops, and the runtime's list of those that are pending.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::event::Event;
use crate::ffi::{self, OpStatus};
use crate::latch::Latch;
use crate::memory::{Pin, Storage, field};
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[submit, submit, submit, cancel, complete, take];

struct Runtime {
    raw: *mut ffi::Runtime,
    storage: Rc<Storage>,
    pending: RefCell<Vec<*mut ffi::Op>>,
    epoch: Cell<u64>,
    _never_freed: Pin,
}

impl Runtime {
    fn new(world: &mut World, _: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        world.expect(c!(xco_rt_init(raw)), ());
        let pin = storage.pin();
        Self { raw, storage, pending: RefCell::default(), epoch: Cell::new(0), _never_freed: pin }
    }

    fn pick(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        world.pick_or_new(dice, 2, Self::new)
    }
}

impl Object for Runtime {
    fn storage(&self) -> &Rc<Storage> {
        &self.storage
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(pending_ops(raw)), self.pending.borrow().clone());
        world.expect(c!(raw->op_epoch), self.epoch.get());
    }
}

struct Op {
    raw: *mut ffi::Op,
    done: Rc<Latch>,
    /// From its submission until it is resolved.
    owner: RefCell<Option<(Rc<Runtime>, Pin)>>,
    cancel_requested: Cell<bool>,
}

impl Op {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let (raw, storage) = world.allocate::<ffi::Op>();
        let done = Rc::new(Latch::at(&storage, field!(raw->done)));
        let op = Self { raw, done, owner: RefCell::new(None), cancel_requested: Cell::new(false) };
        op.submit(world, dice);
        op
    }

    fn pick(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        world.pick_or_new(dice, 6, Self::new)
    }

    fn submit(&self, world: &mut World, dice: &mut Dice) {
        let runtime = Runtime::pick(world, dice);
        let (raw, target) = (self.raw, runtime.raw);
        world.expect(c!(xco_op_submit(target, raw)), ());
        runtime.pending.borrow_mut().push(raw);
        self.done.value.set(None);
        self.cancel_requested.set(false);
        self.owner.replace(Some((runtime, self.storage().pin())));
    }

    fn is_pending(&self) -> bool {
        let owner = self.owner.borrow();
        owner.as_ref().is_some_and(|(runtime, _)| runtime.pending.borrow().contains(&self.raw))
    }

    fn resolve(&self, world: &mut World, status: OpStatus) {
        if let Some((runtime, _)) = self.owner.take() {
            runtime.pending.borrow_mut().retain(|&op| op != self.raw);
        }
        self.done.set(world, status as usize);
    }
}

impl Object for Op {
    fn storage(&self) -> &Rc<Storage> {
        self.done.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.done.clone()]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(xco_op_is_pending(raw)), self.is_pending());
        world.expect(c!(raw->cancel_requested), self.cancel_requested.get());
    }
}

fn submit(world: &mut World, dice: &mut Dice) {
    let op = Op::pick(world, dice);
    if op.done.is_set() {
        op.submit(world, dice);
    }
}

fn cancel(world: &mut World, dice: &mut Dice) {
    let op = Op::pick(world, dice);
    let raw = op.raw;
    world.call(c!(xco_op_cancel(raw)), |world| {
        if op.is_pending() {
            op.resolve(world, OpStatus::Cancelled);
        } else if !op.done.is_set() {
            op.cancel_requested.set(true);
        }
    });
}

fn complete(world: &mut World, dice: &mut Dice) {
    let op = Op::pick(world, dice);
    let (raw, status) = (op.raw, [OpStatus::Completed, OpStatus::Cancelled][dice.roll(2)]);
    world.call(c!(xco_op_complete(raw, status)), |world| op.resolve(world, status));
}

fn take(world: &mut World, dice: &mut Dice) {
    let runtime = Runtime::pick(world, dice);
    let raw = runtime.raw;
    runtime.epoch.update(|epoch| epoch + 1);
    world.expect(c!(take_ops(raw)), runtime.pending.take());
}
