//! The events that need no clock.

pub(crate) mod broadcast;
mod cancel;
mod chan;
mod countdown;
pub(crate) mod latch;
pub(crate) mod notify;
pub(crate) mod queue;
mod select;
pub(crate) mod semaphore;
mod send_op;

pub(crate) use cancel::{Cancel, XCO_WAIT_OK, xco_wait_or_cancel};
pub(crate) use countdown::Countdown;
pub(crate) use latch::Latch;
pub(crate) use select::{SelectEvent, SelectInput};
