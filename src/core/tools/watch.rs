//! The life of one coroutine under a tool.

use core::cell::Cell;

use super::sanitizers::{self, Flow};
use super::{Region, valgrind};
use crate::ptr::Ptr;

/// What the tools hold for a coroutine. It lies at the top of the coroutine's stack.
///
/// Nobody tells the core that a coroutine is abandoned. But the next coroutine on the same stack
/// finds this record, knows it by its seal, and gives back what it holds.
#[repr(C, align(16))]
pub(crate) struct StackRecord {
    /// For Valgrind's unwinder, which gives up within 256 bytes of a stack's end, and which takes
    /// the word above the outermost frame for a return address unless it is 0.
    gap: [Cell<usize>; 32],
    flow: Cell<Flow>,
    valgrind_id: Cell<usize>,
    /// Equal to `checksum` exactly while the record holds something.
    seal: Cell<usize>,
}

/// More than a switch and its caller put on the stack below one of that caller's locals.
const SWITCH_FRAMES: usize = 512;

impl StackRecord {
    #[inline(never)]
    fn checksum(&self) -> usize {
        let Flow { stack, fake_stack, fiber } = self.flow.get();
        let words = [stack.start, stack.length, fake_stack, fiber, self.valgrind_id.get()];
        let mix = |sum: usize, word: usize| (sum.rotate_left(13) ^ word).wrapping_mul(0x2545_f491);
        words.into_iter().fold((&raw const *self).addr(), mix)
    }
}

impl Ptr<StackRecord> {
    /// Runs `switch`, which suspends the coroutine from another that runs inside it. Its resumer
    /// expects to leave and enter the coroutine's own stack, so this announces the step between.
    #[cold]
    pub(crate) fn around_inner<R>(self, switch: impl FnOnce() -> R) -> R {
        let innermost = self.flow.get().enter();
        let result = switch();
        innermost.enter();
        result
    }

    /// Announces `stack`, which holds this record. Its bytes may be anything.
    #[inline]
    pub(crate) fn begin(self, stack: Region) {
        wipe(stack);
        valgrind::make_defined(Region {
            start: self.as_raw().addr(),
            length: size_of::<StackRecord>(),
        });
        self.give_back();
        sanitizers::add_root(stack);
        self.gap[0].set(0);
        self.flow.set(Flow { stack, fake_stack: 0, fiber: 0 });
        self.valgrind_id.set(valgrind::register_stack(stack));
        self.seal.set(self.checksum());
    }

    /// Calls `switch`, which runs the coroutine until it comes back.
    #[inline]
    pub(crate) fn around<R>(self, switch: impl FnOnce() -> R) -> R {
        let mut flow = self.flow.get();
        if flow.fiber == 0 {
            // Not before it runs: a fiber is large, and many coroutines may wait for a first step.
            flow.fiber = sanitizers::create_fiber();
        }
        let resumer = flow.enter();

        // LSan looks at the current stack only, and the coroutine may call `exit`.
        let top = resumer.stack.start + resumer.stack.length;
        let start = ((&raw const resumer).addr() - SWITCH_FRAMES).min(top).max(resumer.stack.start);
        let roots = [Region { start, length: top - start }, resumer.fake_frames()];
        roots.into_iter().for_each(sanitizers::add_root);
        let result = switch();
        roots.into_iter().for_each(sanitizers::remove_root);

        let fake_stack = resumer.enter().fake_stack;
        if flow.fake_stack == 0 {
            flow.fake_stack = fake_stack;
            sanitizers::add_root(flow.fake_frames());
        }
        self.flow.set(flow);
        self.seal.set(self.checksum());
        result
    }

    /// Leaves the stack as ordinary memory.
    #[inline]
    pub(crate) fn end(self) {
        self.give_back();
        wipe(self.flow.get().stack);
    }

    /// Gives back what the record holds, if anything.
    #[inline(never)]
    fn give_back(self) {
        if self.seal.get() != self.checksum() {
            return;
        }
        self.seal.set(!self.seal.get());
        let flow = self.flow.get();
        sanitizers::remove_root(flow.stack);
        sanitizers::remove_root(flow.fake_frames());
        flow.destroy();
        valgrind::deregister_stack(self.valgrind_id.get());
    }
}

/// Makes the tools forget the frames that were on `stack`.
#[inline(never)]
fn wipe(stack: Region) {
    sanitizers::unpoison(stack);
    valgrind::make_undefined(stack);
}
