//! What the sanitizers and Valgrind must be told about stacks, switches and threads.
//!
//! The library is not instrumented and is not rebuilt for them: it finds them at run time. Since
//! they cannot see its own frames, a switch may be announced a little before or after it happens.
//! So the resumer announces both the way in and the way out, and a suspend knows nothing of tools.

mod sanitizers;
pub(crate) mod valgrind;
mod watch;

#[allow(unused_imports)] // not every library runs code on such a stack
pub(crate) use sanitizers::on_other_stack;
#[cfg(feature = "XCO_MT")]
pub(crate) use sanitizers::{acquire, is_watching_locks, release};
pub(crate) use watch::StackRecord;

/// A range of memory.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) start: usize,
    pub(crate) length: usize,
}

/// Whether the program runs under any of the tools.
#[inline]
pub(crate) fn present() -> bool {
    sanitizers::present() | valgrind::present()
}
