//! Stackful coroutines: the only caller of the switch.

mod awaiting;
mod coroutine;
pub(crate) mod cotask;
#[cfg(feature = "sched")]
mod handoff;
pub(crate) mod switch;

pub(crate) use coroutine::Coro;
pub(crate) use switch::Stack;
