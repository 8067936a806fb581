//! The pairing heap against a sorted list, with timers, timeouts and tickers on it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::event::{Event, Line};
use crate::ffi;
use crate::latch::Latch;
use crate::memory::{Pin, Storage, field};
use crate::signal::Signal;
use crate::world::{Action, Dice, Object, World};

pub const ACTIONS: &[Action] = &[timer, timer, timer, timer, timer, timeout, ticker, advance];

struct Alarm {
    timer: *mut ffi::Timer,
    deadline: u64,
    ring: Box<dyn FnOnce(&mut World)>,
}

struct Heap {
    raw: *mut ffi::Heap,
    storage: Rc<Storage>,
    now: Cell<u64>,
    /// In firing order.
    alarms: RefCell<Vec<Alarm>>,
    _never_freed: Pin,
}

impl Heap {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let (raw, storage) = world.allocate();
        let now = [0, u64::from(u32::MAX) - 20, u64::MAX - 50][dice.roll(3)];
        world.expect(c!(xco_pairing_heap_init(raw)), ());
        world.expect(c!(xco_timers_advance(raw, now)), ());
        let pin = storage.pin();
        Self { raw, storage, now: Cell::new(now), alarms: RefCell::default(), _never_freed: pin }
    }

    fn get(world: &mut World, dice: &mut Dice) -> Rc<Self> {
        world.pick_or_new(dice, 1, Self::new)
    }

    /// Often equal to another, and sometimes past.
    fn deadline(&self, dice: &mut Dice) -> u64 {
        let deadline = self.now.get().saturating_sub(4).saturating_add(dice.roll(24) as u64);
        if dice.one_in(2) { deadline & !7 } else { deadline }
    }

    fn insert(
        &self,
        timer: *mut ffi::Timer,
        deadline: u64,
        ring: impl FnOnce(&mut World) + 'static,
    ) {
        let mut alarms = self.alarms.borrow_mut();
        let index = alarms.partition_point(|alarm| alarm.deadline <= deadline);
        alarms.insert(index, Alarm { timer, deadline, ring: Box::new(ring) });
    }

    fn remove(&self, timer: *mut ffi::Timer) {
        self.alarms.borrow_mut().retain(|alarm| alarm.timer != timer);
    }

    fn contains(&self, timer: *mut ffi::Timer) -> bool {
        self.alarms.borrow().iter().any(|alarm| alarm.timer == timer)
    }

    fn earliest(&self) -> Option<u64> {
        self.alarms.borrow().first().map(|alarm| alarm.deadline)
    }
}

impl Object for Heap {
    fn storage(&self) -> &Rc<Storage> {
        &self.storage
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(xco_timers_peek(raw)), self.earliest().unwrap_or(u64::MAX));
        world.expect(c!(raw->now), self.now.get());
    }
}

fn advance(world: &mut World, dice: &mut Dice) {
    let heap = Heap::get(world, dice);
    let (raw, now) = (heap.raw, heap.now.get().saturating_add(dice.roll(6) as u64));
    heap.inspect(world);
    world.call(c!(xco_timers_advance(raw, now)), |world| {
        heap.now.set(now);
        while heap.earliest().is_some_and(|deadline| deadline <= now) {
            let alarm = heap.alarms.borrow_mut().remove(0);
            (alarm.ring)(world);
        }
    });
}

struct Timer {
    raw: *mut ffi::Timer,
    heap: Rc<Heap>,
    deadline: u64,
    done: Rc<Latch>,
}

impl Timer {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let heap = Heap::get(world, dice);
        let (raw, storage) = world.allocate::<ffi::Timer>();
        let (timers, deadline) = (heap.raw, heap.deadline(dice));
        let done = Rc::new(Latch::at(&storage, field!(raw->done)));
        let timer = Self { raw, heap, deadline, done };
        world.call(c!(xco_timer_init(raw, timers, deadline)), |_| timer.insert());
        timer
    }

    fn insert(&self) {
        let (done, deadline) = (self.done.clone(), self.deadline);
        self.heap.insert(self.raw, deadline, move |world| done.set(world, deadline as usize));
    }
}

impl Object for Timer {
    fn storage(&self) -> &Rc<Storage> {
        self.done.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.done.clone()]
    }

    fn inspect(&self, world: &mut World) {
        let raw = self.raw;
        world.expect(c!(raw->in_heap), self.heap.contains(raw));
        world.expect(c!(raw->deadline), self.deadline);
    }

    fn deinit(&self, world: &mut World) {
        let raw = self.raw;
        world.call(c!(xco_timer_deinit(raw)), |_| self.heap.remove(raw));
    }
}

fn timer(world: &mut World, dice: &mut Dice) {
    let timer = world.pick_or_new(dice, 32, Timer::new);
    let (raw, timers) = (timer.raw, timer.heap.raw);
    if timer.done.is_set() {
        timer.inspect(world);
        world.try_free(timer.storage());
    } else if !timer.heap.contains(raw) {
        world.call(c!(xco_timers_insert(timers, raw)), |_| timer.insert());
    } else if dice.one_in(4) {
        world.call(c!(xco_timers_cancel(timers, raw)), |_| timer.heap.remove(raw));
    }
}

struct Timeout {
    raw: *mut ffi::Timeout,
    heap: Rc<Heap>,
    cancel: Rc<Latch>,
}

impl Timeout {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let heap = Heap::get(world, dice);
        let (raw, storage) = world.allocate::<ffi::Timeout>();
        let (timers, deadline) = (heap.raw, heap.deadline(dice));
        let cancel = Rc::new(Latch::at(&storage, field!(raw->cancel)));
        let expires = cancel.clone();
        world.expect(c!(xco_timeout_init(raw, timers, deadline)), ());
        heap.insert(raw.cast(), deadline, move |world| expires.set(world, 0));
        Self { raw, heap, cancel }
    }
}

impl Object for Timeout {
    fn storage(&self) -> &Rc<Storage> {
        self.cancel.storage()
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.cancel.clone()]
    }

    fn deinit(&self, world: &mut World) {
        let raw = self.raw;
        world.call(c!(xco_timeout_deinit(raw)), |_| self.heap.remove(raw.cast()));
    }
}

fn timeout(world: &mut World, dice: &mut Dice) {
    let timeout = world.pick_or_new(dice, 4, Timeout::new);
    let cancel = timeout.cancel.raw;
    if timeout.cancel.is_set() {
        world.try_free(timeout.storage());
    } else if dice.one_in(4) {
        world.call(c!(xco_cancel_set(cancel)), |world| timeout.cancel.set(world, 0));
    }
}

#[derive(Clone)]
struct Ticker {
    raw: *mut ffi::Ticker,
    heap: Rc<Heap>,
    period: u64,
    ticks: Rc<Signal>,
}

impl Ticker {
    fn new(world: &mut World, dice: &mut Dice) -> Self {
        let heap = Heap::get(world, dice);
        let (raw, storage) = world.allocate::<ffi::Ticker>();
        let (timers, period, first) = (heap.raw, 1 + dice.roll(5) as u64, heap.deadline(dice));
        let line = Line::new(&storage, field!(raw->waiters));
        let ticks = Rc::new(Signal { raw: field!(raw->base), line });
        let ticker = Self { raw, heap, period, ticks };
        world.call(c!(xco_ticker_init(raw, timers, period, first)), |_| ticker.arm(first));
        ticker
    }

    fn arm(&self, deadline: u64) {
        let ticker = self.clone();
        self.heap.insert(self.raw.cast(), deadline, move |world| {
            let mut later = (deadline..=u64::MAX).step_by(ticker.period as usize);
            if let Some(next) = later.find(|&time| time > ticker.heap.now.get()) {
                ticker.arm(next);
            }
            ticker.ticks.line.fire_all(world, deadline as usize);
        });
    }
}

impl Object for Ticker {
    fn storage(&self) -> &Rc<Storage> {
        &self.ticks.line.storage
    }

    fn events(self: Rc<Self>) -> Vec<Rc<dyn Event>> {
        vec![self.ticks.clone()]
    }

    fn deinit(&self, world: &mut World) {
        let raw = self.raw;
        world.call(c!(xco_ticker_deinit(raw)), |_| self.heap.remove(raw.cast()));
    }
}

fn ticker(world: &mut World, dice: &mut Dice) {
    let ticker = world.pick_or_new(dice, 3, Ticker::new);
    if dice.one_in(4) {
        world.try_free(ticker.storage());
    }
}
