//! Stacks that outlast a run, so that starting the next one makes no system call.

use core::cell::{OnceCell, RefCell};
use std::sync::LazyLock;

use super::{as_real_thread, with_process};
use crate::coro::Stack;
use crate::mach::MachStatus::XCO_STEP_DEAD;
use crate::ptr::Ptr;
use crate::sched::fiber::Executor;
use crate::sched::stack::{Class, Slot, Stacks, guard_kind};
use crate::sched::sys::process::with_setting;
use crate::sched::sys::{Errno, Result};

/// Callbacks and offloaded functions run on a thread's own stack.
const THREAD_STACK: usize = 1 << 20;
const THREAD_GUARD: usize = 64 << 10;
const MOST_SPARE: usize = 32;

std::thread_local! {
    static FOR_THREADS: OnceCell<Stacks> = const { OnceCell::new() };
    /// The stacks of schedulers that have been freed.
    static SPARE: RefCell<Vec<Stacks>> = const { RefCell::new(Vec::new()) };
}

/// The size of a pthread's stack by default, which is also the limit of the main thread's.
pub fn default_stack_size() -> usize {
    static SIZE: LazyLock<usize> = LazyLock::new(|| {
        let mut size = 0;
        // SAFETY: the attributes are initialised before they are read, and own no memory.
        unsafe {
            let mut attributes = core::mem::zeroed();
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_getstacksize(&attributes, &mut size);
        }
        size
    });
    as_real_thread(|| *SIZE)
}

/// The stacks of an earlier pthread's own scheduler, if this is to be another. Those all have the
/// same options.
pub fn spare_stacks() -> Option<Stacks> {
    with_process(|process| process.schedulers.is_next_own.get())?
        .then(|| as_real_thread(|| SPARE.with_borrow_mut(Vec::pop)))?
}

/// Takes over the stacks of a pthread's own scheduler.
///
/// # Safety
/// The executor is about to be freed, and nothing refers to its fibers' stacks any more.
pub unsafe fn keep_stacks(executor: Ptr<Executor>) {
    let (Ok(kind), ..MOST_SPARE) =
        (guard_kind(None), as_real_thread(|| SPARE.with_borrow(Vec::len)))
    else {
        return;
    };
    executor.reap();
    for fiber in executor.fibers.live.iter() {
        field!(fiber, cotask.co).abandon();
        // So that it is not abandoned again, when its stack may be gone.
        fiber.cotask.co.base.set_status(XCO_STEP_DEAD);
        match fiber.stack.get() {
            // SAFETY: the caller's contract.
            Some(slot) => unsafe { executor.stacks.put(&fiber.stacks, slot) },
            None => fiber.stacks.unreserve(),
        }
    }
    executor.stacks.begin_tidying(true);
    while executor.stacks.tidy_step() {}
    // SAFETY: nothing has a reference to the field, and the executor takes no stack again.
    let stacks = unsafe { field!(executor, stacks).as_raw().replace(Stacks::new(0, kind)) };
    as_real_thread(|| SPARE.with_borrow_mut(|spare| spare.push(stacks)));
}

/// It must not be dropped while anything runs on it.
pub struct ThreadStack(Ptr<Class>, Slot);

impl ThreadStack {
    pub fn new() -> Result<Self> {
        let take = |cell: &OnceCell<Stacks>| {
            let stacks = match cell.get() {
                Some(stacks) => stacks,
                None => {
                    let kind = with_setting(c"XCO_STACK_GUARD", guard_kind)?;
                    cell.get_or_init(|| Stacks::new(THREAD_GUARD, kind))
                }
            };
            let class = stacks.class(THREAD_STACK)?;
            stacks.reserve(&class)?;
            let slot =
                stacks.take(&class).ok_or(Errno::NOMEM).inspect_err(|_| class.unreserve())?;
            Ok(Self(class, slot))
        };
        as_real_thread(|| FOR_THREADS.with(take))
    }

    pub fn memory(&self) -> Stack {
        Stack::new(self.1.base().cast(), self.1.usable()).expect("it is large enough")
    }
}

impl Drop for ThreadStack {
    fn drop(&mut self) {
        // SAFETY: it came from `take` with this class.
        let give_back = |stacks: &Stacks| unsafe { stacks.put(&self.0, self.1) };
        as_real_thread(|| FOR_THREADS.with(|cell| cell.get().map(give_back)));
    }
}
