//! xco: coroutines, events, timers and tasks behind a C ABI.
//!
//! The doc comments of `pub` items become `include/xco.h`, so they speak to the C caller.
//! docs/architecture.md explains the layers, and the rules that the unsafe code relies on.

#![cfg_attr(all(standalone, not(test)), no_std)]
// Enumerators and statics keep their C spelling.
#![allow(non_camel_case_types, non_upper_case_globals)]

// Cargo ignores our `panic = "abort"` when it builds us for another package.
#[cfg(all(panic = "unwind", standalone, not(test)))]
extern crate std;

mod hint;

#[macro_use]
mod ptr;

mod mach;

#[macro_use]
mod platform;

#[macro_use]
mod misuse;

#[macro_use]
mod local;

mod tools;

mod wait;

mod event;

mod time;

mod runtime;

mod task;

mod coro;

mod version;

#[cfg(feature = "sched")]
mod sched;

#[cfg(feature = "hook")]
#[macro_use]
mod hook;

#[cfg(feature = "sim")]
mod sim;
