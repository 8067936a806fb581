//! Fibers
//!
//! A fiber is a cotask on a guarded stack that the scheduler owns, so every event, select and task
//! group works with it. It ends when its function returns. Handles are counted: one outlives its
//! fiber, but not the scheduler.
//!
//! Cancelling a fiber makes each of its blocking calls return `-ECANCELED`, now and from then on,
//! so that it cleans up and returns. One that is cancelled before its first step never runs.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;

use super::wait::{self, Chore, Wait};
use super::{Fiber, Fibers, Name, dispatch};
use crate::coro::{Coro, Cotask, CotaskFn};
use crate::event::{Latch, QueueSendWaiter};
use crate::ptr::{Ptr, store};
use crate::runtime::Waker;
use crate::sched::Sched;
use crate::sched::options::{FiberOptions, whole_pages};
use crate::sched::os::{Errno, Result, ToC, allocate, free};
use crate::task::Task;
use crate::wait::Waiter;

impl Fibers {
    const MOST_SPARE: usize = 64;

    fn allocate(&self) -> Result<Ptr<Fiber>> {
        self.take_spare().map_or_else(allocate, Ok)
    }

    fn take_spare(&self) -> Option<Ptr<Fiber>> {
        let fiber = self.spare.get()?;
        self.spare.set(fiber.next.get());
        self.spare_count.set(self.spare_count.get() - 1);
        Some(fiber)
    }

    /// Under a tool, or a seed, it is freed at once, so that a stale handle can be caught.
    ///
    /// # Safety
    /// Nothing refers to the fiber.
    unsafe fn recycle(&self, fiber: Ptr<Fiber>) {
        if self.hands_off && self.spare_count.get() < Self::MOST_SPARE {
            self.spare_count.set(self.spare_count.get() + 1);
            fiber.next.set(self.spare.replace(Some(fiber)));
        } else {
            // SAFETY: the caller's contract.
            unsafe { free(fiber) }
        }
    }
}

impl Ptr<Sched> {
    /// The result is borrowed.
    #[inline(always)]
    pub(crate) fn spawn(
        self,
        body: CotaskFn,
        arg: usize,
        options: &FiberOptions,
        name: Name,
    ) -> Result<Ptr<Fiber>> {
        body.ok_or(Errno::INVAL)?;
        let stacks = match options.stack_size {
            0 => self.default_stacks,
            size => self.stacks.class(whole_pages(size)?)?,
        };
        let fibers = &self.fibers;
        self.picker.make_room(fibers.count.get() + 1)?;
        self.stacks.reserve(&stacks)?;
        let fiber = fibers.allocate().inspect_err(|_| stacks.unreserve())?;

        fibers.last_id.set(fibers.last_id.get() + 1);
        let task = Task::new(Some(field!(fiber, cotask.co.base)));
        let turn = Waker::new(Some(field!(self, runtime)), Some(field!(self, fibers.dispatcher)));
        turn.resume_value.set(fiber.as_raw().expose_provenance());
        fiber.write(Fiber {
            cotask: Cotask { task, co: Coro::without_stack(dispatch::STEP), r#fn: body },
            sched: self,
            wait: Cell::new(Wait::Start),
            is_ready: Cell::new(true),
            chore: Cell::new(Chore::Start),
            is_timed: Cell::new(false),
            streak: Cell::new(0),
            shields: Cell::new(0),
            turn,
            outcome: Cell::new(0),
            out: Cell::new(None),
            waiter: QueueSendWaiter::new(Waker::calling(wait::DELIVERED)),
            timer: UnsafeCell::new(MaybeUninit::uninit()),
            cancel_watch: Waiter::new(Some(wait::cancelled)),
            errand: Cell::new(None),
            ended: Latch::new(),
            references: Cell::new(1),
            arg,
            discard: options.discard,
            stacks,
            stack: Cell::new(None),
            id: fibers.last_id.get(),
            name: Cell::new(name),
            next: Cell::new(None),
            prev: Cell::new(None),
        });
        fiber.cotask.task.cancel.waiters.park(Some(field!(fiber, cancel_watch)));
        fibers.live.push(fiber);
        fibers.count.set(fibers.count.get() + 1);
        self.runtime.enqueue(field!(fiber, turn.base));
        Ok(fiber)
    }

    /// Frees the stack of the fiber that ended last.
    #[inline]
    pub(crate) fn reap(self) {
        let Some(fiber) = self.fibers.corpse.take() else { return };
        if let Some(slot) = fiber.stack.get() {
            self.stacks.put(&fiber.stacks, slot);
        }
        fiber.release();
    }

    /// A `discard` may spawn, so this goes on to the list's last fiber, whichever that comes to be.
    pub(crate) fn discard_unstarted(self) {
        let mut kept: Option<Ptr<Fiber>> = None;
        while let Some(fiber) = kept.map_or(self.fibers.live.first(), |kept| kept.next.get()) {
            if fiber.stack.get().is_some() {
                kept = Some(fiber);
            } else {
                // Its `turn` stays in the ready queue, which a spawn may still append to.
                fiber.retain();
                fiber.discard();
            }
        }
    }

    pub(crate) fn free_fibers(self) {
        let Fibers { live, ended, .. } = &self.fibers;
        let next = || live.pop().or_else(|| ended.pop()).or_else(|| self.fibers.take_spare());
        while let Some(fiber) = next() {
            field!(fiber, cotask.co).abandon();
            // SAFETY: the scheduler is going, and takes all handles with it.
            unsafe { free(fiber) };
        }
    }
}

impl Ptr<Fiber> {
    pub(super) fn retain(self) {
        self.references.set(self.references.get() + 1);
    }

    pub(super) fn release(self) {
        self.references.set(self.references.get() - 1);
        if self.references.get() > 0 {
            return;
        }
        if !self.ended.set.get() {
            misuse!("xco_fiber_release", "the handle was borrowed, or released twice");
        }
        let sched = self.sched;
        sched.fibers.ended.remove(self);
        // SAFETY: that was the last reference.
        unsafe { sched.fibers.recycle(self) };
    }

    /// Ends a fiber that has not started.
    #[cold]
    pub(super) fn discard(self) {
        self.wait.set(Wait::Nothing);
        self.chore.set(Chore::None);
        self.stacks.unreserve();
        self.cotask.co.base.status.set(crate::mach::MachStatus::XCO_STEP_DEAD);
        if let Some(discard) = self.discard {
            // SAFETY: it accepts the argument that came with it.
            unsafe { discard(self.arg) }
        }
        field!(self, cotask.task.done).set(0);
        self.end(0);
    }

    pub(super) fn end(self, result: usize) {
        let sched = self.sched;
        sched.fibers.live.remove(self);
        sched.fibers.count.set(sched.fibers.count.get() - 1);
        sched.fibers.ended.push(self);
        field!(self, ended).set(result);
        sched.reap();
        sched.fibers.corpse.set(Some(self));
    }
}

#[inline]
fn hand_out(fiber: Result<Ptr<Fiber>>, out: Option<Ptr<Option<Ptr<Fiber>>>>) -> c_int {
    if let (Ok(fiber), Some(_)) = (fiber, out) {
        fiber.retain();
    }
    store(out, fiber.ok());
    fiber.map(drop).to_c()
}

/// Queues a fiber that runs `body(task, arg)`, and returns without switching to it. Stores a handle
/// in `out`, to be released; with a NULL `out` the fiber is detached. Fails with `-ENOMEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_spawn(
    sched: Ptr<Sched>,
    body: CotaskFn,
    arg: usize,
    out: Option<Ptr<Option<Ptr<Fiber>>>>,
) -> c_int {
    hand_out(sched.spawn(body, arg, &FiberOptions::default(), Name::default()), out)
}

/// `xco_sched_spawn` with options, which may be NULL. If it fails, `discard` is not called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_spawn_with(
    sched: Ptr<Sched>,
    body: CotaskFn,
    arg: usize,
    options: *const FiberOptions,
    out: Option<Ptr<Option<Ptr<Fiber>>>>,
) -> c_int {
    // SAFETY: the caller's contract.
    let fiber = unsafe {
        FiberOptions::read(options)
            .and_then(|options| sched.spawn(body, arg, &options, Name::new(options.name)))
    };
    hand_out(fiber, out)
}

/// The fiber whose own coroutine is running, or NULL. The handle is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_self() -> Option<Ptr<Fiber>> {
    Fiber::current()
}

/// The fiber's task, for selects and task groups. It lives as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_task(fiber: Ptr<Fiber>) -> Ptr<Task> {
    field!(fiber, cotask.task)
}

/// Names the fiber in reports. The first 31 bytes are copied. NULL clears the name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_set_name(fiber: Ptr<Fiber>, name: *const c_char) {
    // SAFETY: the caller's contract.
    fiber.name.set(unsafe { Name::new(name) });
}

/// Makes one more handle to the fiber.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_retain(fiber: Ptr<Fiber>) {
    fiber.retain();
}

/// Gives up a handle; the fiber runs on. NULL does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_release(fiber: Option<Ptr<Fiber>>) {
    if let Some(fiber) = fiber {
        fiber.release();
    }
}

/// Cancels the fiber, as setting its task's token does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_fiber_cancel(fiber: Ptr<Fiber>) {
    field!(fiber, cotask.task.cancel).set(0);
}

/// Cancels every fiber that exists now, the caller included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_cancel_all(sched: Ptr<Sched>) {
    let newest = sched.fibers.last_id.get();
    let mut next = sched.fibers.live.first();
    while let Some(fiber) = next.filter(|fiber| fiber.id <= newest) {
        // A callback may step any fiber to its end, which takes it off the list.
        fiber.retain();
        field!(fiber, cotask.task.cancel).set(0);
        next = if fiber.ended.set.get() { sched.fibers.live.first() } else { fiber.next.get() };
        fiber.release();
    }
}

/// Hides cancellation from the calling fiber until the matching `xco_fiber_unshield`, so that
/// clean-up code can block. Shields nest. Outside a fiber it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_shield() {
    if let Some(fiber) = Fiber::current() {
        fiber.shields.set(fiber.shields.get().saturating_add(1));
    }
}

/// Lowers one shield, if one is up.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_unshield() {
    if let Some(fiber) = Fiber::current() {
        fiber.shields.set(fiber.shields.get().saturating_sub(1));
    }
}
