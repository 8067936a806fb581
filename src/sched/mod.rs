//! The fiber scheduler: a host for the core that owns stacks, the clock and blocking.
//!
//! The modules below are layers. Each uses only those that are declared before it, and
//! `.ci/layers.py` checks that. docs/architecture.md has a picture and a glossary.

/// What the hooks and the simulator change. It is no layer: any of them may call it.
pub(crate) mod seam;

/// A list, a hash table and compiler hints.
pub(crate) mod util;

/// System calls, as thin wrappers that return `Result`.
pub(crate) mod sys;

/// Guarded stacks.
pub(crate) mod stack;

/// The timer wheel.
pub(crate) mod timer;

/// Threads for work that blocks.
pub(crate) mod pool;

/// The interface to the operating system: requests go in, and completions come out.
pub(crate) mod driver;

/// The order of the requests on each descriptor, cancelling them, and delivering their results.
pub(crate) mod reactor;

/// Fibers, their states, and the one way to wait.
pub(crate) mod fiber;

/// Ways for fibers to work together that the core's events do not cover.
pub(crate) mod sync;

/// The dump and the report of a stack overflow.
pub(crate) mod report;

/// The timeline, the stall report, the counters and the use of stacks.
pub(crate) mod observe;

/// The scheduler and its loop.
pub(crate) mod scheduler;

/// The exported C functions, which convert, delegate and return.
pub(crate) mod calls;
