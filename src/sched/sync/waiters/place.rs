//! How a fiber or a thread sleeps while it is in a line, and how it is told to stop.

use core::cell::Cell;
use core::fmt;

use super::line::Waiter;
use super::{BY_POST, watch_forks, with_line};
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::driver::{System, system};
use crate::sched::fiber::{Executor, External, Fiber, Message};
use crate::sched::seam;
use crate::sched::sys::{Condition, Errno, Lock, Result};
use crate::sched::timer::XCO_FOREVER;

/// What somebody waits for.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    /// Its name in a dump, such as "mutex".
    pub(crate) kind: &'static str,
    pub(crate) address: usize,
    /// That of the line, which is the address unless one object has several.
    pub(crate) key: usize,
    /// What `Line::release` shows of the waiter.
    pub(crate) tag: u32,
    /// Gives the id of the thread that holds the lock at an address, or 0.
    pub(crate) holding_thread: Option<unsafe fn(usize) -> u32>,
}

impl Subject {
    pub(crate) fn new<T>(kind: &'static str, object: *const T) -> Self {
        let address = object.expose_provenance();
        Self { kind, address, key: address, tag: 0, holding_thread: None }
    }
}

/// The caller's place in a line. It lies in the frame of the call that waits.
pub(crate) struct Place {
    pub(super) waiter: Waiter,
    subject: Subject,
    sleeper: Sleeper,
    /// What to add to the system's clock, for a callback of a scheduler whose own is virtual.
    skew: u64,
    /// How long the caller is to sleep before it next looks ahead.
    pub(super) pause: Cell<u64>,
}

enum Sleeper {
    Fiber(FiberSleep),
    /// The lock guards whether it has been told.
    Thread(Lock<Cell<bool>>, Condition),
}

struct FiberSleep {
    fiber: Ptr<Fiber>,
    told: Latch,
    message: Message,
}

fn notify(place: Ptr<Place>, how: usize) {
    match (&place.sleeper, place.fiber_sleep()) {
        (_, Some(it)) if how != BY_POST && Executor::running() == Some(it.message.executor) => {
            field!(it, told).set(0);
        }
        (_, Some(it)) => field!(it, message).send(),
        (Sleeper::Thread(is_told, changed), _) => {
            let is_told = is_told.lock();
            is_told.set(true);
            changed.wake_one();
        }
        (Sleeper::Fiber(_), None) => {}
    }
}

impl Place {
    /// Shows `body` a place for `fiber`, which is running, or else for the calling thread.
    ///
    /// # Safety
    /// The subject's `holding_thread` accepts its address for as long as the call lasts.
    pub(crate) unsafe fn with<R>(
        subject: Subject,
        fiber: Option<Ptr<Fiber>>,
        body: impl FnOnce(Ptr<Self>) -> R,
    ) -> R {
        watch_forks();
        // SAFETY: each callback accepts its field. `acquire` and `wait` return only when nothing
        // refers to the place any more.
        unsafe {
            let on_arrival = callback!(FiberSleep, message, |it: Ptr<FiberSleep>, _| {
                field!(it, told).set(0)
            });
            let sleeper = match fiber {
                Some(fiber) => {
                    let message = Message::new(fiber.executor, on_arrival);
                    Sleeper::Fiber(FiberSleep { fiber, told: Latch::new(), message })
                }
                None => Sleeper::Thread(Lock::new(Cell::new(false)), Condition::new()),
            };
            let waiter = Waiter::new(subject.key, subject.tag, callback!(Place, waiter, notify));
            let stopped = Executor::running().filter(|it| fiber.is_none() && !it.keeps_real_time());
            let skew = stopped.map_or(0, |it| it.now().wrapping_sub(system().now()));
            let mut place = Self { waiter, subject, sleeper, skew, pause: Cell::new(0) };
            let own = (&raw const place).addr();
            place.waiter.runner.set(fiber.map_or(own, |it| it.executor.as_raw().addr()));
            body(Ptr::from_raw(&raw mut place))
        }
    }
}

impl Ptr<Place> {
    fn fiber_sleep(self) -> Option<Ptr<FiberSleep>> {
        let Sleeper::Fiber(sleep) = &self.sleeper else { return None };
        // SAFETY: it lies in the place, and changes only through its cells.
        Some(unsafe { Ptr::from_raw((&raw const *sleep).cast_mut()) })
    }

    /// The time on the caller's clock. That of a blocked thread runs even if it is virtual.
    pub(crate) fn now(self) -> u64 {
        match self.fiber_sleep() {
            Some(sleep) => sleep.fiber.executor.now(),
            None => system().now().wrapping_add(self.skew),
        }
    }

    pub(super) fn has_real_clock(self) -> bool {
        self.skew == 0 && self.fiber_sleep().is_none_or(|it| it.fiber.executor.keeps_real_time())
    }

    fn is_past(self, deadline: u64) -> bool {
        deadline != XCO_FOREVER && deadline <= self.now()
    }

    /// Sleeps until the caller is woken. It fails as every blocking call does, and may return
    /// early.
    pub(crate) fn sleep(self, deadline: u64) -> Result<()> {
        if self.fiber_sleep().is_none() {
            return self.sleep_regardless(deadline);
        }
        let fiber = Fiber::calling()?;
        self.sleep_by(deadline, |until| match fiber.wait_for(&self, until) {
            Err(Errno::TIMEDOUT) if until < deadline.min(fiber.pushed_deadline()) => Ok(()),
            slept => slept,
        })
    }

    /// `sleep`, but neither a cancel nor a pushed deadline makes it fail.
    pub(crate) fn sleep_regardless(self, deadline: u64) -> Result<()> {
        self.sleep_by(deadline, |until| {
            match self.fiber_sleep() {
                Some(sleep) => sleep.fiber.wait_for_regardless(&self, until),
                None => self.block_thread(until),
            }
            Ok(())
        })
    }

    fn sleep_by(self, deadline: u64, block: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        if self.is_past(deadline) {
            return Err(Errno::TIMEDOUT);
        }
        let Some(look) = self.look_ahead().filter(|&look| look < deadline) else {
            return block(deadline);
        };
        block(look).inspect(|()| self.waiter.is_looking.set(self.is_past(look)))
    }

    /// It may return early.
    fn block_thread(self, deadline: u64) {
        // A simulated thread can be killed at any switch, so it leaves the line and polls.
        if seam::is_simulated() {
            self.leave();
            seam::give_way();
            return;
        }
        let Sleeper::Thread(is_told, changed) = &self.sleeper else { return };
        let mut is_told = is_told.lock();
        match deadline {
            _ if is_told.get() => {}
            XCO_FOREVER => changed.wait(&mut is_told),
            _ => changed.wait_for(&mut is_told, deadline.saturating_sub(self.now())),
        }
    }

    /// Ends a sleep: sees to it that the waiter is woken and has been told, and forgets the notice.
    pub(super) fn settle(self) {
        match &self.sleeper {
            Sleeper::Fiber(FiberSleep { fiber, told, .. }) => {
                if !told.set.get() {
                    self.cancel();
                    fiber.wait_for_regardless(&self, XCO_FOREVER);
                }
                told.set.set(false);
            }
            Sleeper::Thread(..) if self.wake_itself() => {}
            Sleeper::Thread(is_told, changed) => {
                let mut is_told = is_told.lock();
                while !is_told.replace(false) {
                    changed.wait(&mut is_told);
                }
            }
        }
    }

    /// Leaves the line. If the caller was woken to take a lock, the next waiter does that.
    fn leave(self) {
        with_line(self.waiter.key, |line| {
            if self.waiter.is_in_line.get() {
                line.remove(field!(self, waiter));
                line.wake_first();
            }
        });
    }
}

/// Only a fiber's place is waited for in this way.
impl External for Ptr<Place> {
    fn done(&self) -> Ptr<Latch> {
        field!(self.fiber_sleep().expect("the sleeper is a fiber"), told)
    }

    fn cancel(&self) {
        if self.wake_itself() {
            self.done().set(0);
        }
    }

    fn release_result(&self) {
        self.leave();
    }
}

impl fmt::Display for Ptr<Place> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Subject { kind, address, holding_thread, .. } = self.subject;
        write!(out, "waiting for {kind} {address:#x}")?;
        let holder = self.fiber_sleep().and_then(|it| it.fiber.executor.holder_of(address));
        // SAFETY: the contract of `Place::with`.
        match (holder, holding_thread.map_or(0, |read| unsafe { read(address) })) {
            (Some(fiber), _) => {
                write!(out, ", held by fiber {} \"{}\"", fiber.id, fiber.name.get())
            }
            (None, 0) => Ok(()),
            (None, thread) => write!(out, ", held by thread {thread}"),
        }
    }
}
