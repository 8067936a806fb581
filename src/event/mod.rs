//! The events that need no clock.

mod broadcast;
mod cancel;
mod chan;
mod countdown;
mod latch;
mod notify;
mod queue;
mod select;
mod semaphore;
mod send_op;

pub(crate) use cancel::{Cancel, XCO_WAIT_OK, xco_wait_or_cancel};
pub(crate) use countdown::Countdown;
pub(crate) use latch::Latch;
pub(crate) use select::{SelectEvent, SelectInput};
