//! What the simulator does with fibers.

use core::cell::RefCell;
use core::ffi::{c_int, c_void};

use super::{Process, Thread, with_process};
use crate::hook::call::Call as HookedCall;
use crate::ptr::Ptr;
use crate::runtime::Waker;
use crate::sched::fiber::{Body, Call, Executor, Fiber, Name, Phase, Spawn};
use crate::sched::scheduler::Sched;
use crate::sched::sys::Errno;
use crate::sched::timer::XCO_FOREVER;

/// Whoever makes a call: a fiber, or outside one, a simulated thread.
#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// With its id, since a lock can outlast its holder, whose memory a later fiber may get.
    Fiber(Ptr<Fiber>, u64),
    Thread(u64),
}

impl Caller {
    #[inline]
    pub fn of(fiber: Ptr<Fiber>) -> Self {
        Self::Fiber(fiber, fiber.id)
    }

    #[inline]
    pub fn on(thread: Option<&Thread>) -> Self {
        // The scheduler also makes callbacks on the stack of a fiber that is blocking or ending.
        let fiber =
            thread.and(Fiber::current()).filter(|fiber| fiber.state.phase() == Phase::Running);
        fiber.map_or_else(|| Self::Thread(thread.map_or(0, |thread| thread.id)), Self::of)
    }

    pub fn fiber(self) -> Option<Ptr<Fiber>> {
        if let Self::Fiber(fiber, _) = self { Some(fiber) } else { None }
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

/// Makes the process's first scheduler, and runs `main` on it. It returns only if that fails.
pub fn run_main_fiber(process: &Process) -> Errno {
    unsafe extern "C" fn start(_: *mut c_void) -> c_int {
        with_process(|process| process.main()).expect("it is a simulated fiber")
    }
    let run = || {
        // SAFETY: all zeros gives the default options.
        let sched = Sched::new(&unsafe { core::mem::zeroed() })?;
        // SAFETY: the name is a C string, and `start` ignores its argument.
        let (name, call) = unsafe {
            (Name::new(process.host.name.as_ptr()), Call::new(Body::Member(start), 0, None))
        };
        sched.executor().spawn(&Spawn { name, ..Spawn::new(call) })?;
        // The world decides whether there is a deadlock, since another host may yet wake a fiber.
        sched.executor.inbox.hold();
        sched.run(XCO_FOREVER)
    };
    run().err().unwrap_or(Errno::INVAL)
}

/// Takes the waker that is to have the next turn out of a scheduler's `candidates`, or gives `None`
/// if none is left. Other threads may run first.
#[inline]
pub fn next_turn(process: &Process, candidates: &RefCell<Vec<Ptr<Waker>>>) -> Option<Ptr<Waker>> {
    let (world, thread, executor) = (&process.host.world, process.thread()?, Executor::running()?);
    let fiber_of = |waker: &Ptr<Waker>| executor.fiber_of(field!(*waker, base));
    let key = |waker: &Ptr<Waker>| thread.id << 32 ^ fiber_of(waker).map_or(0, |fiber| fiber.id);
    process.charge();
    loop {
        let (mut wakers, was_dead) = (candidates.borrow_mut(), process.is_dead());
        if was_dead {
            wakers.retain(|it| {
                fiber_of(it).is_some_and(|it| world.locks.is_any_held_by(Caller::of(it)))
            });
        }
        if wakers.is_empty() {
            return None;
        }
        let index = world.order.choose(&world.random, &wakers, key);
        thread.key.set(key(&wakers[index]));
        // Another host may spawn a fiber here meanwhile, which makes room among the candidates.
        drop(wakers);
        thread.give_way();
        if process.is_dead() == was_dead {
            let waker = world.order.remove(&mut candidates.borrow_mut(), index);
            world.beat();
            world.journal.mix(thread.key.get() ^ world.now().rotate_left(20));
            if world.tracer.is_some() {
                match fiber_of(&waker) {
                    Some(it) => process.host.trace(format_args!(
                        "fiber {} \"{}\" runs",
                        it.id,
                        it.name.get()
                    )),
                    None => process.host.trace(format_args!("a machine runs")),
                }
            }
            return Some(waker);
        }
    }
}
