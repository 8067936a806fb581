//! The ready queue, the waker that feeds it, and the ops that a host serves.

mod op;
mod ready;
mod waker;

pub(crate) use op::Op;
pub(crate) use ready::Runtime;
pub(crate) use waker::Waker;
#[cfg(feature = "sched")]
pub(crate) use {
    op::{CANCEL_HOOK, OpStatus},
    ready::{Fifo, Order},
};
