//! The front ends: the ways in which a program reaches the simulated kernel.

pub(crate) mod posix;
pub(crate) mod scheduler;
