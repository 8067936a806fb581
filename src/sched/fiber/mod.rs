//! Fibers: their lives, their turns and their waits.

mod blocking;
mod dispatch;
mod errand;
mod handle;
mod name;
mod queue;
mod wait;

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_int;
use core::mem::MaybeUninit;

pub(super) use self::errand::Errand;
pub(super) use self::name::Name;
pub(super) use self::wait::Wait;
use self::wait::{Alarm, Chore};
use super::Sched;
use super::stack::{Class, Slot};
use crate::coro::Cotask;
use crate::event::{Latch, QueueSendWaiter};
use crate::mach::Mach;
use crate::ptr::{Link, Ptr};
use crate::runtime::Waker;
use crate::wait::{List, Waiter, chained};

/// The fields that a switch uses come first, so that they share few cache lines.
#[repr(C)]
pub struct Fiber {
    pub(super) cotask: Cotask,
    pub(super) sched: Ptr<Sched>,
    /// What it is blocked in, until it runs again. `Wait::Nothing` while it runs, while it is
    /// suspended by a call of the core, and after its end.
    pub(super) wait: Cell<Wait>,
    /// Whether `turn` is in the ready queue.
    pub(super) is_ready: Cell<bool>,
    /// What must be done before it can run.
    chore: Cell<Chore>,
    /// Whether `timer` is armed.
    is_timed: Cell<bool>,
    /// How many calls in a row have not had to block.
    streak: Cell<u8>,
    /// How many shields are up.
    shields: Cell<u32>,
    /// Once ready: what the blocking call returns.
    outcome: Cell<c_int>,
    /// Where the blocking call wants its payload, which waits in `waiter.value` until then.
    out: Link<usize>,
    /// Its place in the ready queue. It steps the dispatcher, with this fiber as the value.
    turn: Waker,

    /// Its place on the event or queue that it waits for.
    waiter: QueueSendWaiter,

    /// Written when it is armed.
    timer: UnsafeCell<MaybeUninit<Alarm>>,
    /// Waits on the task's cancel token, for life.
    cancel_watch: Waiter,
    /// While it is in `attend`.
    pub(super) errand: Cell<Option<*const dyn Errand>>,

    /// Set, to the function's result, when that returns or is discarded.
    ended: Latch,
    /// One for each handle and join, and one until it has ended and left its stack.
    references: Cell<usize>,
    arg: usize,
    discard: Option<unsafe extern "C" fn(usize)>,
    pub(super) stacks: Ptr<Class>,
    /// `None` until its first step, and so for ever if it is discarded.
    pub(super) stack: Cell<Option<Slot>>,
    pub(super) id: u64,
    pub(super) name: Cell<Name>,
    pub(super) next: Link<Fiber>,
    prev: Link<Fiber>,
}

chained!(Fiber);

/// A scheduler's fibers.
pub(super) struct Fibers {
    /// The machine that every fiber's `turn` steps.
    dispatcher: Mach,
    /// Whether the running fiber may switch straight to the next.
    may_hand_off: Cell<bool>,
    /// What `may_hand_off` is for a fiber that the dispatcher resumed.
    hands_off: bool,
    /// The fiber that ended last, whose stack was still in use at the time.
    corpse: Link<Fiber>,
    pub(super) live: List<Fiber>,
    pub(super) count: Cell<usize>,
    /// Those that have ended, and are kept by a handle.
    ended: List<Fiber>,
    /// The memory of a few that are gone, linked by `next`, for the next spawns.
    spare: Link<Fiber>,
    spare_count: Cell<usize>,
    last_id: Cell<u64>,
    /// How many are in `attend`.
    pub(super) errands: Cell<usize>,
}

impl Fibers {
    pub(super) fn new(is_fifo: bool) -> Self {
        Self {
            dispatcher: Mach::new(dispatch::dispatch),
            may_hand_off: Cell::new(false),
            hands_off: is_fifo && crate::coro::Coro::can_hand_off(),
            corpse: Cell::new(None),
            live: List::new(),
            count: Cell::new(0),
            ended: List::new(),
            spare: Cell::new(None),
            spare_count: Cell::new(0),
            last_id: Cell::new(0),
            errands: Cell::new(0),
        }
    }
}
