//! Reports from which a stranger can find the line at fault.

pub(crate) mod allocator;
pub(crate) mod dump;
pub(crate) mod output;
pub(crate) mod overflow;
pub(crate) mod spare_stack;
pub(crate) mod symbols;
pub(crate) mod trace;
