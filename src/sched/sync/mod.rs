//! Ways for fibers to work together that the core's events do not cover.

pub(crate) mod channel;
pub(crate) mod events;
pub(crate) mod locks;
pub(crate) mod poll;
pub(crate) mod select;
pub(crate) mod waiters;
