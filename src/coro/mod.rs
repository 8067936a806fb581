//! Stackful coroutines: the only caller of the switch.

mod awaiting;
mod coroutine;
mod cotask;
mod switch;

pub(crate) use coroutine::Coro;
pub(crate) use switch::Stack;
