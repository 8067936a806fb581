//! Fibers, and the executor that takes them in turn.
//!
//! | File | Job |
//! |---|---|
//! | `state` | The states of a fiber, and the table of their transitions |
//! | `current` | Finding the running fiber |
//! | `spawn`, `life` | What a new fiber is to do; spawning, ending and counting handles |
//! | `wait`, `external` | The one way to block, and its form for what cannot be taken back at once |
//! | `alarm`, `clock` | The timer of a wait; telling cheaply whether a deadline has passed |
//! | `scope`, `deadline`, `local` | Scopes; pushed deadlines and shields; fiber-local values |
//! | `held` | The locks that a fiber holds |
//! | `spread` | Members that other threads may take |
//! | `dispatch`, `order`, `pass` | Which fiber runs next, the switch to it, and when a pass ends |
//! | `at_once` | Fibers that run as soon as they are spawned |
//! | `stepwise` | Taking one step at a time, for an observer |
//! | `records`, `tidy`, `schedule` | The memory of fibers, giving it back, and when to do so |
//! | `executor`, `inbox` | What the fibers of one scheduler share, and how other threads reach it |

mod alarm;
mod at_once;
mod callers;
mod clock;
mod current;
mod deadline;
mod dispatch;
mod executor;
mod external;
mod held;
mod inbox;
mod life;
mod local;
mod name;
mod order;
mod pass;
mod records;
mod schedule;
mod scope;
mod spawn;
mod spread;
mod state;
mod stepwise;
mod tidy;
mod wait;

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_int;
use core::mem::MaybeUninit;

use self::alarm::Alarm;
use self::deadline::Deadlines;
pub(crate) use self::deadline::Frame;
pub(crate) use self::executor::{Executor, ExecutorOptions};
pub(crate) use self::external::External;
use self::held::Held;
pub(crate) use self::held::Vacancy;
pub(crate) use self::inbox::Message;
use self::local::Locals;
pub(crate) use self::local::Value;
pub(crate) use self::name::Name;
pub(crate) use self::order::next_stride;
pub(crate) use self::scope::FiberScope;
use self::scope::Membership;
pub(crate) use self::spawn::{Body, Call, MemberFn, Spawn};
pub(crate) use self::spread::{Search, Workers};
pub(crate) use self::state::{Phase, State, Wait};
use super::seam;
use super::stack::{Class, Slot};
use super::sys::ambient::Exceptions;
use super::util::List;
use crate::coro::cotask::Cotask;
use crate::event::Latch;
use crate::event::queue::QueueSendWaiter;
use crate::ptr::{Link, Out, Ptr};
use crate::runtime::Waker;
use crate::wait::{Waiter, chained};

/// The fields that a switch uses come first, so that they share few cache lines.
#[repr(C)]
pub struct Fiber {
    pub(crate) cotask: Cotask,
    pub(crate) executor: Ptr<Executor>,
    pub(crate) state: State,
    /// How many calls in a row have not had to block.
    streak: Cell<u8>,
    /// How many shields are up.
    shields: Cell<u32>,
    /// Once it is queued: what the blocking call returns. While it is blocked, `tidy` uses it.
    outcome: Cell<c_int>,
    /// Its `errno`, while it is not running.
    errno: Cell<c_int>,
    /// The earliest of `deadlines` that no shield hides.
    pushed_deadline: Cell<u64>,
    /// Where the blocking call wants its payload, which waits in `waiter.value` until then.
    out: Cell<Option<Out<usize>>>,
    /// Its place in the ready queue. It steps the dispatcher, with this fiber as the value.
    turn: Waker,

    /// Its place on the event or queue that it waits for.
    pub(crate) waiter: QueueSendWaiter,

    /// The timer for the deadline of a wait. It is written when it is first armed.
    alarm: UnsafeCell<MaybeUninit<Alarm>>,
    /// Waits on the task's cancel token, for life.
    cancel_watch: Waiter,
    /// Set while it is in `wait_for`.
    external: Cell<Option<*const dyn External>>,

    /// Its C++ exceptions, while it is suspended through the core.
    exceptions: Cell<Exceptions>,

    deadlines: Deadlines,
    pub(crate) membership: Membership,
    pub(crate) open_scopes: List<FiberScope>,
    pub(crate) locals: Locals,
    pub(crate) held: Held,
    /// The function of a member, whose cotask has none.
    member_body: Option<MemberFn>,

    /// Set, to the function's result, when that returns or is discarded.
    pub(crate) ended: Latch,
    /// One for each handle and join, and one until it has ended and left its stack.
    references: Cell<usize>,
    arg: usize,
    discard: Option<unsafe extern "C" fn(usize)>,
    pub(crate) stacks: Ptr<Class>,
    /// `None` until its first step, and so for ever if it is discarded.
    pub(crate) stack: Cell<Option<Slot>>,
    pub(crate) id: u64,
    pub(crate) name: Cell<Name>,
    /// While it is queued and observed: since when, and because of which step. Otherwise zeros.
    pub(crate) readied: Cell<(u64, u64)>,
    pub(crate) hook: seam::FiberState,
    pub(crate) next: Link<Fiber>,
    prev: Link<Fiber>,
}

chained!(Fiber);
