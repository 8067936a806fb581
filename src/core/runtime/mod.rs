//! The ready queue, the waker that feeds it, and the ops that a host serves.

pub(crate) mod observer;
pub(crate) mod op;
pub(crate) mod ready;
mod waker;

pub(crate) use op::Op;
pub(crate) use ready::Runtime;
pub(crate) use waker::Waker;
