//! Reports from which a stranger can find the line at fault.

pub(crate) mod dump;
pub(crate) mod output;
pub(crate) mod overflow;
mod spare_stack;
pub(crate) mod symbols;
pub(crate) mod trace;
