//! Reports from which a stranger can find the line at fault.

pub(crate) mod dump;
mod output;
pub(crate) mod overflow;
mod spare_stack;
mod symbols;
mod trace;
