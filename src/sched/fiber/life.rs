//! A fiber's life: spawning, ending, and the handles that keep its record afterwards.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::ptr::with_exposed_provenance_mut;

use super::records::Records;
use super::{
    Body, Deadlines, Executor, Fiber, Held, Locals, Membership, Phase, Spawn, State, current, wait,
};
use crate::coro::Coro;
use crate::coro::cotask::Cotask;
use crate::event::Latch;
use crate::event::queue::QueueSendWaiter;
use crate::mach::MachStatus::XCO_STEP_DEAD;
use crate::ptr::{Link, Out, Ptr};
use crate::runtime::Waker;
use crate::sched::seam;
use crate::sched::sys::{Errno, Result, allocate, free, whole_pages};
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::{List, unlikely};
use crate::task::Task;
use crate::wait::Waiter;

/// An executor's fibers.
#[derive(Default)]
pub(crate) struct Fibers {
    /// The fiber that ended last. It was still on its stack then, so `reap` frees that later.
    last_ended: Link<Fiber>,
    /// Oldest first.
    pub(crate) live: List<Fiber>,
    pub(crate) count: Cell<usize>,
    /// Those that have ended, and are kept by a handle.
    ended: List<Fiber>,
    /// The memory of a few that are gone, linked by `next`, for the next spawns.
    spare: Link<Fiber>,
    spare_count: Cell<usize>,
    records: Records,
    /// Under a tool, or a seed, each record comes from `malloc` and is freed at once, so that a
    /// stale handle can be caught.
    uses_malloc: bool,
    /// How far the present round of tidying has got in `live`.
    pub(super) next_to_trim: Link<Fiber>,
    /// Those that hold a lock, and some that did.
    pub(super) holders: List<Held>,
    pub(crate) last_id: Cell<u64>,
    /// How many are in `wait_for`.
    pub(crate) waiting_externally: Cell<usize>,
}

const MOST_SPARE: usize = 64;

impl Fibers {
    pub(super) fn new(uses_malloc: bool) -> Self {
        Self { uses_malloc, ..Self::default() }
    }

    #[inline(always)]
    fn allocate(&self) -> Result<Out<Fiber>> {
        match self.take_spare() {
            // SAFETY: nothing refers to a spare fiber.
            Some(fiber) => Ok(unsafe { Out::from_raw(fiber.as_raw()) }),
            None if self.uses_malloc => allocate(),
            None => self.records.take(),
        }
    }

    /// # Safety
    /// The fiber came from `allocate`, and nothing refers to it.
    #[inline(never)]
    unsafe fn free(&self, fiber: Ptr<Fiber>) {
        // SAFETY: the caller's contract.
        unsafe { if self.uses_malloc { free(fiber) } else { self.records.give_back(fiber) } }
    }

    /// Gives back a little of the memory of fibers that are gone. False if there is none to give.
    pub(super) fn tidy_step(&self) -> bool {
        if !self.records.has_many_chunks() {
            return false;
        }
        while let Some(fiber) = self.take_spare() {
            // SAFETY: nothing refers to a spare fiber.
            unsafe { self.free(fiber) };
        }
        self.records.unmap_one()
    }

    fn take_spare(&self) -> Option<Ptr<Fiber>> {
        let fiber = self.spare.get()?;
        self.spare.set(fiber.next.get());
        self.spare_count.set(self.spare_count.get() - 1);
        Some(fiber)
    }
}

impl Ptr<Executor> {
    /// The result is borrowed.
    #[inline(always)]
    pub(crate) fn spawn(self, spawn: &Spawn) -> Result<Ptr<Fiber>> {
        let (cotask_body, member_body) = match spawn.call.body {
            Body::Cotask(body) => (Some(body.ok_or(Errno::INVAL)?), None),
            Body::Member(body) => (None, Some(body)),
        };
        let stacks = match spawn.stack_size {
            0 => self.default_stacks,
            size => self.stacks.class(whole_pages(size)?)?,
        };
        let fibers = &self.fibers;
        self.order.make_room(fibers.count.get() + 1)?;
        self.stacks.reserve(&stacks)?;
        let memory = fibers.allocate().inspect_err(|_| stacks.unreserve())?;
        // SAFETY: only addresses are taken from it before it is written.
        let place = unsafe { memory.address() };

        fibers.last_id.set(fibers.last_id.get() + 1);
        let task = Task::new(Some(field!(place, cotask.co.base)));
        let turn = Waker::new(Some(field!(self, runtime)), Some(field!(self, dispatcher.mach)));
        turn.resume_value.set(place.as_raw().expose_provenance());
        let fiber = memory.write(Fiber {
            cotask: Cotask { task, co: Coro::without_stack(current::STEP), r#fn: cotask_body },
            executor: self,
            state: State::new(),
            streak: Cell::new(0),
            shields: Cell::new(0),
            turn,
            outcome: Cell::new(0),
            errno: Cell::new(0),
            pushed_deadline: Cell::new(XCO_FOREVER),
            out: Cell::new(None),
            waiter: QueueSendWaiter::new(Waker::calling(wait::DELIVERED)),
            alarm: UnsafeCell::new(MaybeUninit::uninit()),
            cancel_watch: Waiter::new(Some(wait::CANCELLED)),
            external: Cell::new(None),
            exceptions: Cell::default(),
            deadlines: Deadlines::new(),
            membership: Membership::default(),
            open_scopes: List::new(),
            locals: Locals::default(),
            held: Held::new(),
            member_body,
            ended: Latch::new(),
            references: Cell::new(1),
            arg: spawn.call.arg,
            discard: spawn.call.discard,
            stacks,
            stack: Cell::new(None),
            id: fibers.last_id.get(),
            name: Cell::new(spawn.name),
            readied: Cell::default(),
            hook: Default::default(),
            next: Cell::new(None),
            prev: Cell::new(None),
        });
        fiber.cotask.task.cancel.waiters.park(Some(field!(fiber, cancel_watch)));
        fibers.live.push(fiber);
        fibers.count.set(fibers.count.get() + 1);
        if unlikely(spawn.runs_at_once) {
            self.enqueue_after(None, fiber);
        } else {
            self.runtime.enqueue(field!(fiber, turn.base));
        }
        Ok(fiber)
    }

    /// Frees the stack of the fiber that ended last.
    #[inline]
    pub(crate) fn reap(self) {
        let Some(fiber) = self.fibers.last_ended.take() else { return };
        // SAFETY: the fiber has left its stack by now, and this is its own reference.
        unsafe {
            if let Some(slot) = fiber.stack.get() {
                self.stacks.put(&fiber.stacks, slot);
            }
            fiber.release();
        }
    }

    /// Visits the live fibers, oldest first, until `visit` returns false. It may run callbacks that
    /// spawn or end any fiber. If they end the one being visited, the walk starts again.
    pub(crate) fn visit_fibers(self, mut visit: impl FnMut(Ptr<Fiber>) -> bool) {
        let mut next = self.fibers.live.first();
        while let Some(fiber) = next {
            fiber.retain();
            next = match (visit(fiber), fiber.state.phase()) {
                (false, _) => None,
                (true, Phase::Ended) => self.fibers.live.first(),
                (true, _) => fiber.next.get(),
            };
            // SAFETY: that is the reference from above.
            unsafe { fiber.release() };
        }
    }

    /// Cancels every fiber that exists now.
    pub(crate) fn cancel_all(self) {
        let newest = self.fibers.last_id.get();
        self.visit_fibers(|fiber| {
            let is_due = fiber.id <= newest;
            if is_due {
                fiber.cancel();
            }
            is_due
        });
    }

    /// For an executor that will not run again. A `discard` may spawn, so this goes on to the last
    /// fiber, whichever that comes to be.
    pub(crate) fn discard_unstarted(self) {
        // The last fiber that was passed over. Each stays until the executor is freed, like those
        // that are discarded, whose `turn` is still in the ready queue.
        let mut kept: Option<Ptr<Fiber>> = None;
        while let Some(fiber) = kept.map_or(self.fibers.live.first(), |kept| kept.next.get()) {
            fiber.retain();
            if fiber.state.phase() == Phase::New {
                fiber.discard();
            } else {
                fiber.discard_queued_members();
                kept = Some(fiber);
            }
            // A callback may have stepped it to its end, which moves it to another list.
            kept = kept.filter(|kept| kept.state.phase() != Phase::Ended);
        }
    }

    /// # Safety
    /// The executor is going, and takes all handles with it.
    pub(crate) unsafe fn free_fibers(self) {
        let Fibers { live, ended, .. } = &self.fibers;
        let next = || live.pop().or_else(|| ended.pop()).or_else(|| self.fibers.take_spare());
        while let Some(fiber) = next() {
            field!(fiber, cotask.co).abandon();
            while fiber.locals.take_newest().is_some() {}
            // SAFETY: the caller's contract.
            unsafe {
                fiber.free_scopes();
                self.fibers.free(fiber);
            }
        }
    }
}

impl Fiber {
    /// The address of the fiber's function.
    pub(crate) fn body_address(&self) -> Option<usize> {
        self.member_body.map(|body| body as usize).or(self.cotask.r#fn.map(|body| body as usize))
    }
}

impl Ptr<Fiber> {
    pub(crate) fn cancel(self) {
        field!(self, cotask.task.cancel).set(0);
    }

    pub(crate) fn retain(self) {
        self.references.set(self.references.get() + 1);
    }

    /// # Safety
    /// The caller has a reference, and gives it up.
    pub(crate) unsafe fn release(self) {
        self.references.set(self.references.get() - 1);
        if self.references.get() > 0 {
            return;
        }
        if self.state.phase() != Phase::Ended {
            misuse!("xco_fiber_release", "the handle was borrowed, or released twice");
        }
        let executor = self.executor;
        let fibers = &executor.fibers;
        fibers.ended.remove(self);
        self.forget_locks();
        if !fibers.uses_malloc && fibers.spare_count.get() < MOST_SPARE {
            fibers.spare_count.set(fibers.spare_count.get() + 1);
            self.next.set(fibers.spare.replace(Some(self)));
        } else {
            // SAFETY: that was the last reference.
            unsafe { fibers.free(self) }
        }
    }

    /// Ends a fiber that has not started.
    #[cold]
    pub(super) fn discard(self) {
        self.stacks.unreserve();
        self.cotask.co.base.set_status(XCO_STEP_DEAD);
        // SAFETY: it accepts the argument that came with it.
        unsafe { super::spawn::discard_argument(self.discard, self.arg) };
        field!(self, cotask.task.done).set(0);
        self.end(0, Err(Errno::NOMEM));
    }

    /// Runs the fiber's function on its own stack, and ends the fiber. Returns the result.
    #[inline(always)]
    pub(super) fn live(self) -> usize {
        // SAFETY: the invariant of `Call`.
        let result = unsafe {
            match (self.member_body, self.cotask.r#fn) {
                (Some(body), _) => body(with_exposed_provenance_mut(self.arg)) as usize,
                (None, body) => body.map_or(0, |body| body(field!(self, cotask.task), self.arg)),
            }
        };
        let needs_clean_up =
            !self.locals.is_empty() | !self.open_scopes.is_empty() | self.hook.needs_clean_up();
        if unlikely(needs_clean_up) {
            self.clean_up();
        }
        field!(self, cotask.task.done).set(result);
        self.end(result, Errno::decode(result as isize).map(drop));
        result
    }

    /// Ends the running fiber where it is, as if its function had returned 0.
    pub(crate) fn exit(self) -> ! {
        self.clean_up();
        field!(self, cotask.task.done).set(0);
        self.end(0, Ok(()));
        field!(self, cotask.co).finish(0)
    }

    #[inline(never)]
    fn clean_up(self) {
        loop {
            if !self.open_scopes.is_empty() {
                misuse!("xco_fiber_scope_close", "a fiber has returned with a scope still open");
            }
            self.forget_frames();
            match self.locals.take_newest() {
                Some(value) => value.destroy(),
                None if self.hook.needs_clean_up() => seam::clean_up(),
                None => return,
            }
        }
    }

    /// `verdict` is what the end means to the fiber's scope, if it has one.
    #[inline]
    fn end(self, result: usize, verdict: Result<()>) {
        let executor = self.executor;
        self.state.enter(Phase::Ended);
        if executor.fibers.next_to_trim.get() == Some(self) {
            executor.fibers.next_to_trim.set(self.next.get());
        }
        executor.fibers.live.remove(self);
        executor.fibers.count.set(executor.fibers.count.get() - 1);
        executor.fibers.ended.push(self);
        field!(self, ended).set(result);
        self.leave_scope(verdict);
        executor.reap();
        executor.fibers.last_ended.set(Some(self));
    }
}
