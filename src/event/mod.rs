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
#[cfg(feature = "sched")]
pub(crate) use queue::{Queue, QueuePolicy, QueueSendStatus, QueueSendWaiter, RecvStatus};
pub(crate) use select::{SelectEvent, SelectInput};

/// What a report calls an event.
#[cfg(feature = "sched")]
pub(crate) fn event_kind(event: &crate::wait::Event) -> &'static str {
    let kinds = [
        (&latch::xco__latch_vt, "latch"),
        (&notify::xco__notify_vt, "notify"),
        (&semaphore::xco__semaphore_acquire_vt, "semaphore"),
        (&queue::xco__queue_recv_vt, "queue"),
        (&broadcast::xco__broadcast_vt, "broadcast"),
    ];
    let kind = kinds.into_iter().find(|&(vtable, _)| core::ptr::eq(vtable, event.vt.get()));
    kind.map_or("event", |(_, name)| name)
}
