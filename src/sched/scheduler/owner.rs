//! Which thread each scheduler belongs to.
//!
//! `xco_io_close` must find the schedulers of the calling thread, running or not. Another thread
//! takes a scheduler over by running it, freeing it or submitting an op to it, and the first thread
//! is not told. So each thread's list has a lock, which only such a move ever contends for. While
//! the first thread works on a scheduler that is not running, it *pins* it, and a move waits.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Sched;
use crate::ptr::{Link, Ptr};
use crate::sched::sys::{Lock, free, thread};
use crate::sched::util::{Apart, List};
use crate::tools;
use crate::wait::chained;

#[derive(Default)]
pub(super) struct Owner {
    /// The owner's number, or 0. It changes only while the scheduler is on no list.
    thread: AtomicUsize,
    pins: AtomicUsize,
    /// A callback has freed the scheduler while it was pinned, so the last pin frees the memory.
    is_freed: Cell<bool>,
    next: Link<Owner>,
    prev: Link<Owner>,
}

chained!(Owner);

// SAFETY: through the list, another thread uses only an owner's links and atomics, or pins it.
unsafe impl Send for List<Owner> {}

/// Threads take these in rotation. They are static, so that one can outlive its thread.
static LISTS: [Apart<Lock<List<Owner>>>; 256] = [const { Apart(Lock::new(List::new())) }; _];
static LAST_NUMBER: AtomicUsize = AtomicUsize::new(0);

std::thread_local! {
    /// 0 until the thread has owned a scheduler. No two threads ever have the same.
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

/// Runs `body` as the thread that has this number, which is 0 until it needs one. A simulated
/// process counts as a thread of its own.
#[inline]
pub(crate) fn as_thread<R>(number: &Cell<usize>, body: impl FnOnce() -> R) -> R {
    let own = NUMBER.replace(number.get());
    let result = body();
    number.set(NUMBER.replace(own));
    result
}

fn list_of(thread: usize) -> &'static Lock<List<Owner>> {
    &LISTS[thread % LISTS.len()].0
}

/// In a forked child, the schedulers of the parent belong to nobody.
///
/// # Safety
/// The process has one thread.
pub(super) unsafe fn forget_all() {
    for number in 1..=LAST_NUMBER.load(Relaxed).min(LISTS.len()) {
        // SAFETY: the caller's contract. No code of the program runs under these locks.
        unsafe { list_of(number).reset() };
        let _ = list_of(number).lock().take();
    }
}

/// The calling thread's number, or 0.
pub(super) fn this_thread() -> usize {
    NUMBER.get()
}

/// Calls `visit`, which runs no code of the program, for each scheduler that `thread` owns.
pub(super) fn for_each(thread: usize, visit: impl Fn(Ptr<Sched>)) {
    let list = list_of(thread).lock();
    for owner in list.iter().filter(|owner| owner.thread.load(Relaxed) == thread) {
        // SAFETY: every owner lies in a scheduler.
        visit(unsafe { container_of!(owner, Sched, owner) });
    }
}

/// Calls `visit` for the first of this thread's schedulers that passes `test`, if one does.
pub(super) fn with_first<R>(
    test: impl Fn(&Sched) -> bool,
    visit: impl FnOnce(Ptr<Sched>) -> R,
) -> Option<R> {
    let thread = Some(NUMBER.get()).filter(|&number| number != 0)?;
    let list = list_of(thread).lock();
    let ours = list.iter().filter(|owner| owner.thread.load(Relaxed) == thread);
    // SAFETY: every owner lies in a scheduler.
    let mut schedulers = ours.map(|owner| unsafe { container_of!(owner, Sched, owner) });
    let sched = schedulers.find(|sched| test(sched))?;
    Some(sched.pinned(|| {
        drop(list);
        visit(sched)
    }))
}

impl Ptr<Sched> {
    /// Makes the calling thread the owner.
    #[inline]
    pub(super) fn claim(self) {
        let thread = NUMBER.get();
        if thread == 0 || self.owner.thread.load(Relaxed) != thread {
            self.move_here();
        }
    }

    #[cold]
    fn move_here(self) {
        if self.reactor.is_inherited() {
            return;
        }
        self.leave_list();
        while self.owner.pins.load(Acquire) > 0 {
            thread::yield_now();
        }
        tools::acquire(field!(self, owner).as_raw());
        if NUMBER.get() == 0 {
            NUMBER.set(LAST_NUMBER.fetch_add(1, Relaxed) + 1);
        }
        self.channels.move_to(NUMBER.get());
        self.owner.thread.store(NUMBER.get(), Relaxed);
        list_of(NUMBER.get()).lock().push(field!(self, owner));
    }

    fn leave_list(self) {
        let thread = self.owner.thread.load(Relaxed);
        if thread != 0 && !self.reactor.is_inherited() {
            list_of(thread).lock().remove(field!(self, owner));
        }
    }

    /// Runs `body`, whose callbacks may free the scheduler, and keeps its memory until that ends.
    pub(super) fn pinned<R>(self, body: impl FnOnce() -> R) -> R {
        self.owner.pins.fetch_add(1, Relaxed);
        let result = body();
        let is_freed = self.owner.is_freed.get();
        tools::release(field!(self, owner).as_raw());
        if self.owner.pins.fetch_sub(1, Release) == 1 && is_freed {
            // SAFETY: the contract of `free_memory`.
            unsafe { free(self) };
        }
        result
    }

    /// # Safety
    /// The calling thread owns the scheduler, and nothing but its pins refers to it any more.
    pub(super) unsafe fn free_memory(self) {
        self.leave_list();
        self.pinned(|| self.owner.is_freed.set(true));
    }
}
