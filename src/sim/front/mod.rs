//! The front ends: the ways in which a program reaches the simulated kernel.

// A call that cannot fail is written as `Ok(call)`, like the others in its list.
#![allow(clippy::unit_arg)]

#[macro_use]
mod table;

pub(crate) mod posix;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_program.rs")]
pub(crate) mod program;
pub(crate) mod scheduler;
