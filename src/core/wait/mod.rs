//! Waiting: who waits, on what, and how a wake-up finds its thread.

mod chain;
mod event;
#[cfg(feature = "XCO_MT")]
mod inbox;
mod list;
#[cfg(feature = "XCO_MT")]
mod thread;
mod waiter;

pub(crate) use chain::{Chain, Chained, chained};
pub(crate) use event::{Event, EventVtable};
pub(crate) use list::{Line, Tail, WaitList};
#[cfg(feature = "XCO_MT")]
pub(crate) use thread::Thread;
pub(crate) use waiter::Waiter;
