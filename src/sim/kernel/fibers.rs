//! What the simulator does with fibers.

use core::cell::RefCell;
use core::ffi::{CStr, c_int, c_void};

use super::schedulers::Schedulers;
use super::{Process, Thread};
use crate::hook::call::Call as HookedCall;
use crate::ptr::Ptr;
use crate::runtime::Waker;
use crate::sched::fiber::{Body, Call, Executor, Fiber, Name, Phase, Spawn};
use crate::sched::scheduler::Sched;
use crate::sched::sys::Result;
use crate::sched::timer::XCO_FOREVER;

/// Whoever makes a call: a fiber, or outside one, the running thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    Fiber(Ptr<Fiber>),
    Thread,
}

impl Caller {
    #[inline]
    pub fn on(thread: Option<&Thread>) -> Self {
        // The scheduler also makes callbacks on the stack of a fiber that is blocking or ending.
        let fiber =
            thread.and(Fiber::current()).filter(|fiber| fiber.state.phase() == Phase::Running);
        fiber.map_or(Self::Thread, Self::Fiber)
    }

    #[inline]
    pub fn fiber(self) -> Option<Ptr<Fiber>> {
        if let Self::Fiber(fiber) = self { Some(fiber) } else { None }
    }

    /// As with xco-hook, a scheduler's first fiber has the thread's locks, signals and clean-up.
    #[inline]
    pub fn stands_for_thread(self) -> bool {
        self.fiber().is_none_or(|fiber| fiber.id == 1)
    }

    /// Whether it is a fiber whose scheduler has nothing else to run or to wait for.
    #[inline]
    pub fn is_alone(self) -> bool {
        self.fiber().map(|fiber| fiber.executor).is_some_and(|it| {
            it.fibers.count.get() == 1
                && it.timers.is_empty()
                && !it.reactor.is_busy()
                && !field!(it, runtime).has_waiters()
        })
    }

    /// False if it is no fiber.
    pub fn yield_fiber(self) -> bool {
        self.fiber().map(|fiber| fiber.yield_now()).is_some()
    }

    pub fn be_fair(self) {
        self.fiber().map(|fiber| fiber.be_fair(XCO_FOREVER));
    }

    /// The call in progress, to which a fiber applies xco-hook's rules for cancels and deadlines.
    #[inline]
    pub fn call(self) -> Option<HookedCall> {
        self.fiber().map(|fiber| HookedCall { caller: crate::hook::scheduler::Caller(fiber) })
    }
}

pub fn was_cancelled() -> bool {
    Fiber::current().is_some_and(|fiber| fiber.cotask.task.cancel.set.get())
}

/// Makes a scheduler for the running pthread, and runs `body` as its first fiber. It returns once
/// that has called `Schedulers::let_own_end`.
pub fn run_first_fiber(
    process: &Process,
    name: &CStr,
    body: unsafe extern "C" fn(*mut c_void) -> c_int,
    stack_size: usize,
) -> Result<()> {
    process.schedulers.is_next_own.set(true);
    // SAFETY: all zeros gives the default options.
    let sched = Sched::new(&unsafe { core::mem::zeroed() });
    process.schedulers.is_next_own.set(false);
    let sched = sched?;
    // SAFETY: the name is a C string, and `body` ignores its argument.
    let (name, call) =
        unsafe { (Name::new(name.as_ptr()), Call::new(Body::Member(body), 0, None)) };
    let fiber = sched.executor().spawn(&Spawn { name, stack_size, ..Spawn::new(call) })?;
    process.pthread().first_fiber.set(Some(fiber));
    // The world decides whether there is a deadlock, since another host may yet wake a fiber.
    sched.executor.inbox.hold();
    sched.run(XCO_FOREVER)?;
    // SAFETY: its only fiber has ended.
    unsafe { Schedulers::free_own(sched) };
    Ok(())
}

/// Takes the waker that is to have the next turn out of a scheduler's `candidates`, or gives `None`
/// if none is left. Other threads may run first.
#[inline]
pub fn next_turn(process: &Process, candidates: &RefCell<Vec<Ptr<Waker>>>) -> Option<Ptr<Waker>> {
    let (world, thread, executor) = (&process.host.world, process.thread()?, Executor::running()?);
    let fiber_of = |waker: &Ptr<Waker>| executor.fiber_of(field!(*waker, base));
    let key = |waker: &Ptr<Waker>| thread.id << 32 ^ fiber_of(waker).map_or(0, |fiber| fiber.id);
    process.charge();
    process.take_signals();
    let wakers = candidates.borrow();
    if wakers.is_empty() {
        return None;
    }
    let index = world.order.choose(&wakers, key);
    thread.key.set(key(&wakers[index]));
    // Another host may spawn a fiber here meanwhile, which makes room among the candidates.
    drop(wakers);
    thread.give_way();
    let waker = world.order.remove(&mut candidates.borrow_mut(), index);
    world.beat();
    world.digest.mix(thread.key.get() ^ world.now().rotate_left(20));
    if world.tracer.is_some() {
        match fiber_of(&waker) {
            Some(it) => {
                process.host.trace(format_args!("fiber {} \"{}\" runs", it.id, it.name.get()))
            }
            None => process.host.trace(format_args!("a machine runs")),
        }
    }
    Some(waker)
}
