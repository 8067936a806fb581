//! The deepest use of a stack, for each fiber name.
//!
//! A stack is committed as it is touched, so the kernel knows how deep it has been: down to its
//! lowest page that is in memory. For that to hold, a fiber must start on a stack that has no pages
//! from an earlier one, and must lose none to tidying.

use core::cell::{Cell, RefCell};

use crate::mach::MachStatus::XCO_STEP_SUSPENDED;
use crate::sched::fiber::{Executor, Fiber, Name};
use crate::sched::report::output::Output;
use crate::sched::report::symbols::Symbols;
use crate::sched::sys::{Result, inspect};

/// A program may give each fiber a name of its own. Those beyond this many share one entry.
const MOST_NAMES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) name: Name,
    /// Fibers with no name are told apart by the address of their function. For others this is 0.
    pub(crate) function: usize,
    pub(crate) deepest: usize,
    /// The size of the stack that went deepest.
    pub(crate) stack_size: usize,
}

#[derive(Default)]
pub(crate) struct StackUse {
    is_on: Cell<bool>,
    /// From when it is first on, it has room for all.
    entries: RefCell<Vec<Entry>>,
}

impl StackUse {
    pub(super) fn make_room(&self) -> Result<()> {
        let mut entries = self.entries.borrow_mut();
        let missing = MOST_NAMES + 1 - entries.len();
        Ok(entries.try_reserve_exact(missing)?)
    }

    /// Turning it on takes `make_room` first.
    pub(super) fn switch(&self, executor: &Executor, is_on: bool) {
        if !is_on {
            self.note_live(executor);
        } else if !self.is_on.get() {
            executor.stacks.cool_all();
            for fiber in executor.fibers.live.iter() {
                let coro = field!(fiber, cotask.co);
                let is_stopped = coro.base.status.get() == XCO_STEP_SUSPENDED;
                if let Some(slot) = fiber.stack.get().filter(|_| is_stopped) {
                    // SAFETY: that is the fiber's stack, and it is suspended.
                    unsafe { slot.trim(coro) };
                }
            }
        }
        self.is_on.set(is_on);
        executor.set_trimming(!is_on);
    }

    fn note(&self, fiber: &Fiber) {
        let Some(slot) = fiber.stack.get() else { return };
        let stack_size = fiber.stacks.size();
        // If the kernel cannot say, all of it may have been used.
        let deepest = stack_size - inspect::untouched(slot.base(), stack_size).unwrap_or(0);
        let name = fiber.name.get();
        let function = fiber.body_address().filter(|_| name == Name::default()).unwrap_or(0);
        let mut entries = self.entries.borrow_mut();
        let known = entries.iter().position(|it| (it.name, it.function) == (name, function));
        let index = known.unwrap_or(entries.len().min(MOST_NAMES));
        if index == entries.len() {
            // SAFETY: that is a C string.
            let others = (unsafe { Name::new(c"(all others)".as_ptr()) }, 0);
            let (name, function) = if index == MOST_NAMES { others } else { (name, function) };
            entries.push(Entry { name, function, deepest, stack_size });
        } else if deepest > entries[index].deepest {
            (entries[index].deepest, entries[index].stack_size) = (deepest, stack_size);
        }
    }

    /// The fiber has left its stack, and has not been reaped.
    #[inline]
    pub(super) fn note_end(&self, fiber: &Fiber) {
        if let Some(slot) = fiber.stack.get().filter(|_| self.is_on.get()) {
            self.note(fiber);
            // SAFETY: nothing runs on the stack. The top page stays, since every fiber uses that.
            unsafe { slot.give_back_below(slot.base().wrapping_add(fiber.stacks.size() - 1)) };
        }
    }

    pub(crate) fn note_live(&self, executor: &Executor) {
        if self.is_on.get() {
            executor.fibers.live.iter().for_each(|fiber| self.note(&fiber));
        }
    }

    pub(crate) fn entry(&self, index: usize) -> Option<Entry> {
        self.entries.borrow().get(index).copied()
    }

    pub(super) fn write(&self, out: &mut Output) {
        let symbols = Symbols::new();
        writeln!(out, "xco: deepest stack use");
        for Entry { name, function, deepest, stack_size } in self.entries.borrow().iter() {
            writeln!(out, "{:8} of {} KiB in \"{name}\"", deepest >> 10, stack_size >> 10);
            if *function != 0 {
                symbols.describe(out, "         spawned as", function + 1);
            }
        }
    }
}
