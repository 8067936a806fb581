//! Reports from which a stranger can find the line at fault.

pub(super) mod dump;
mod output;
pub(super) mod overflow;
mod symbols;
mod trace;
