//! What the models of all events share: a line of waiters, and the rounds that fire them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use crate::ffi;
use crate::memory::{Pin, Storage};
use crate::world::World;

pub trait Event {
    fn raw(&self) -> *mut ffi::Event;

    fn line(&self) -> &Line;

    /// What a poll gives, if the event is ready.
    fn take(&self, _: &mut World) -> Option<usize> {
        None
    }

    /// Whether it is ready for good.
    fn is_set(&self) -> bool {
        false
    }

    fn inspect(&self, world: &mut World) {
        self.line().inspect(world);
    }
}

type Fire = Box<dyn FnOnce(&mut World, usize)>;

/// One stay of a waiter on an event.
pub struct Parking {
    pub waiter: *mut ffi::Waiter,
    /// Gone once the waiter has fired or was unparked.
    fire: RefCell<Option<Fire>>,
    /// An event cannot be freed with waiters in its line, but it can during their round.
    event: Cell<Option<Pin>>,
}

impl Parking {
    pub fn fire(&self, world: &mut World, value: usize) {
        if let Some(fire) = self.fire.take() {
            fire(world, value);
        }
    }
}

pub struct Line {
    pub storage: Rc<Storage>,
    head: *mut *mut ffi::Waiter,
    tail: Option<*mut *mut ffi::Waiter>,
    parked: RefCell<VecDeque<Rc<Parking>>>,
}

impl Line {
    pub fn new(storage: &Rc<Storage>, head: *mut *mut ffi::Waiter) -> Self {
        Self { storage: storage.clone(), head, tail: None, parked: RefCell::default() }
    }

    /// For an event whose `head` is followed by a `tail`.
    pub fn with_tail(storage: &Rc<Storage>, head: *mut *mut ffi::Waiter) -> Self {
        Self { tail: Some(head.wrapping_add(1)), ..Self::new(storage, head) }
    }

    pub fn park(
        &self,
        waiter: *mut ffi::Waiter,
        fire: impl FnOnce(&mut World, usize) + 'static,
    ) -> Rc<Parking> {
        let parking = Rc::new(Parking {
            waiter,
            fire: RefCell::new(Some(Box::new(fire))),
            event: Cell::new(Some(self.storage.pin())),
        });
        self.parked.borrow_mut().push_back(parking.clone());
        parking
    }

    pub fn unpark(&self, parking: &Rc<Parking>) {
        parking.fire.take();
        parking.event.take();
        self.parked.borrow_mut().retain(|other| !Rc::ptr_eq(other, parking));
    }

    pub fn pop(&self) -> Option<Rc<Parking>> {
        let first = self.parked.borrow_mut().pop_front()?;
        first.event.take();
        Some(first)
    }

    pub fn pop_all(&self) -> Vec<Rc<Parking>> {
        std::iter::from_fn(|| self.pop()).collect()
    }

    /// A round: those who are parked now, less any that are unparked before their turn.
    pub fn fire_all(&self, world: &mut World, value: usize) {
        for parking in self.pop_all() {
            parking.fire(world, value);
        }
    }

    pub fn inspect(&self, world: &mut World) {
        let waiters: Vec<_> = self.parked.borrow().iter().map(|parking| parking.waiter).collect();
        if let Some(tail) = self.tail {
            world.expect(c!(read(tail)), waiters.last().copied().unwrap_or_default());
        }
        let head = self.head;
        world.expect(c!(waiters(head)), waiters);
    }
}
