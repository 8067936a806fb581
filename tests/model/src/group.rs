//! Tasks and task groups.

use std::cell::{Cell, RefCell};
use std::ptr::null_mut;
use std::rc::Rc;

use crate::event::Event;
use crate::ffi;
use crate::latch::Latch;
use crate::memory::{Storage, field};
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[attach, attach, finish, finish, cancel];

struct Task {
    raw: *mut ffi::Task,
    done: Rc<Latch>,
    cancel: Rc<Latch>,
}

impl Task {
    fn new(world: &mut World, _: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        let machine = null_mut();
        world.expect(c!(xco_task_init(raw, machine)), ());
        let done = Rc::new(Latch::at(&storage, field!(raw->done)));
        Self { raw, done, cancel: Rc::new(Latch::at(&storage, field!(raw->cancel))) }
    }

    fn pick(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        world.pick_or_new(dice, 5, Self::new)
    }
}

impl Object for Task {
    fn storage(&self) -> &Rc<Storage> {
        self.done.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.done.clone(), self.cancel.clone()]
    }
}

struct Member {
    slot: *mut ffi::GroupAttach,
    task: Rc<Task>,
    has_left: Cell<bool>,
}

struct Group {
    raw: *mut ffi::Group,
    join: Rc<Latch>,
    cancel: Rc<Latch>,
    /// Without those that a cancel in progress has yet to reach.
    members: RefCell<Vec<Rc<Member>>>,
    attached: Cell<usize>,
    cancels_in_progress: Cell<usize>,
}

impl Group {
    fn new(world: &mut World, _: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        world.expect(c!(xco_task_group_init(raw)), ());
        Self {
            raw,
            join: Rc::new(Latch::at(&storage, field!(raw->pending.done))),
            cancel: Rc::new(Latch::at(&storage, field!(raw->cancel))),
            members: RefCell::default(),
            attached: Cell::new(0),
            cancels_in_progress: Cell::new(0),
        }
    }

    fn pick(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        world.pick_or_new(dice, 2, Self::new)
    }

    fn is_idle(&self) -> bool {
        self.attached.get() == 0 && self.cancels_in_progress.get() == 0
    }

    fn join_if_idle(&self, world: &mut World) {
        if self.is_idle() {
            self.join.set(world, 0);
        }
    }

    fn cancel_members(&self, world: &mut World) {
        let pin = self.storage().pin();
        self.cancels_in_progress.update(|count| count + 1);
        for member in self.members.take() {
            if !member.has_left.get() {
                self.members.borrow_mut().push(member.clone());
                member.task.cancel.set(world, 0);
            }
        }
        self.cancel.set(world, 0);
        self.cancels_in_progress.update(|count| count - 1);
        drop(pin);
        self.join_if_idle(world);
    }
}

impl Object for Group {
    fn storage(&self) -> &Rc<Storage> {
        self.join.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.join.clone(), self.cancel.clone()]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        if self.cancels_in_progress.get() == 0 {
            let slots = self.members.borrow().iter().map(|member| member.slot).collect();
            world.expect(c!(slots(raw)), slots);
            world.expect(c!(raw->pending.remaining), self.attached.get());
        }
    }
}

fn attach(world: &mut World, dice: &mut Dice) {
    let (group, task) = (Group::pick(world, dice), Task::pick(world, dice));
    let (slot, storage) = world.allocate();
    let (raw, raw_task) = (group.raw, task.raw);
    world.call(c!(xco_task_group_attach(raw, raw_task, slot)), |world| {
        let member = Rc::new(Member { slot, task: task.clone(), has_left: Cell::new(false) });
        let pins = (group.storage().pin(), task.storage().pin());
        group.join.value.set(None);
        group.members.borrow_mut().push(member.clone());
        group.attached.update(|count| count + 1);

        let leave = move |world: &mut World, _| {
            drop(pins);
            world.retire(storage);
            member.has_left.set(true);
            group.members.borrow_mut().retain(|member| !member.has_left.get());
            group.attached.update(|count| count - 1);
            group.join_if_idle(world);
        };
        match task.done.value.get() {
            Some(result) => leave(world, result),
            None => drop(task.done.line().park(slot.cast(), leave)),
        }
    });
}

fn finish(world: &mut World, dice: &mut Dice) {
    let task = Task::pick(world, dice);
    let (raw, result) = (task.raw, dice.roll(100));
    if dice.one_in(2) {
        world.call(c!(xco_task_done(raw, result)), |world| task.done.set(world, result));
    } else if task.done.is_set() {
        world.try_free(task.storage());
    }
}

fn cancel(world: &mut World, dice: &mut Dice) {
    let group = Group::pick(world, dice);
    let raw = group.raw;
    world.call(c!(xco_task_group_cancel(raw)), |world| {
        if group.is_idle() {
            group.cancel.set(world, 0);
        } else {
            group.cancel_members(world);
        }
    });
}
