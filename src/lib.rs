//! xco: coroutines, events, timers and tasks behind a C ABI.
//!
//! `core/` is the drop-in for the original `xco.h`. Each of `sched/`, `hook/` and `sim/` is a
//! library that contains the one before it.
//!
//! The doc comments of `pub` items become the headers, so they speak to the C caller.
//! docs/architecture.md explains the layers, and the rules that the unsafe code relies on.

#![cfg_attr(all(standalone, not(test)), no_std)]
// Each layer has functions that only a later library calls, so dead code shows in the last one.
#![cfg_attr(not(feature = "sim"), allow(dead_code, unused_imports, unused_macros))]
// Enumerators and statics keep their C spelling.
#![allow(non_camel_case_types, non_upper_case_globals)]

// Cargo ignores our `panic = "abort"` when it builds us for another package.
#[cfg(all(panic = "unwind", standalone, not(test)))]
extern crate std;

// The core's modules lie at the crate's root, since `core` is the name of Rust's own library.

#[path = "core/hint.rs"]
mod hint;

#[macro_use]
#[path = "core/ptr.rs"]
mod ptr;

#[path = "core/mach.rs"]
mod mach;

#[macro_use]
#[path = "core/platform.rs"]
mod platform;

#[macro_use]
#[path = "core/misuse.rs"]
mod misuse;

#[macro_use]
#[path = "core/local.rs"]
mod local;

#[path = "core/tools/mod.rs"]
mod tools;

#[path = "core/wait/mod.rs"]
mod wait;

#[path = "core/event/mod.rs"]
mod event;

#[path = "core/time/mod.rs"]
mod time;

#[path = "core/runtime/mod.rs"]
mod runtime;

#[path = "core/task/mod.rs"]
mod task;

#[path = "core/coro/mod.rs"]
mod coro;

#[path = "core/version.rs"]
mod version;

#[cfg(feature = "sched")]
mod sched;

#[cfg(feature = "hook")]
#[macro_use]
mod hook;

#[cfg(feature = "sim")]
mod sim;

/// Whether a runtime can be asleep while other code runs on its thread, as in a simulation.
const HOSTS_SHARE_THREADS: bool = cfg!(feature = "sim");
