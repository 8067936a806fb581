//! Stackful coroutines: the only caller of the switch.

mod awaiting;
mod coroutine;
mod cotask;
#[cfg(feature = "sched")]
mod handoff;
mod switch;

pub(crate) use coroutine::Coro;
pub(crate) use switch::Stack;
#[cfg(feature = "sched")]
pub(crate) use {
    cotask::{Cotask, CotaskFn},
    switch::step_fn,
};
