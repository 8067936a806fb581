//! Stackful coroutines: the only caller of the switch.

mod awaiting;
mod coroutine;
pub(crate) mod cotask;
#[cfg(feature = "sched")]
mod handoff;
pub(crate) mod switch;
#[cfg(windows)]
mod windows;

pub(crate) use coroutine::Coro;
pub(crate) use switch::Stack;
