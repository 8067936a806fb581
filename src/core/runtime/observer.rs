//! Extension point: a host that is linked into the library can hear of each change to a runtime's
//! ops, so that it need not search the list for them.

use super::{Op, Runtime};
use crate::ptr::Ptr;

pub(crate) enum OpChange {
    /// The op is about to join the pending list.
    Submitted(Ptr<Op>),
    /// The op is about to leave the pending list, because it was cancelled or completed there.
    Withdrawn(Ptr<Op>),
    /// `xco_rt_take_ops` is about to empty the pending list.
    AllTaken,
    /// The op is in flight, and its `cancel_requested` has been set.
    CancelRequested(Ptr<Op>),
}

#[cfg(feature = "sched")]
pub(crate) static OBSERVER: std::sync::OnceLock<fn(Ptr<Runtime>, OpChange)> =
    std::sync::OnceLock::new();

#[inline(always)]
pub(super) fn report(_runtime: Option<Ptr<Runtime>>, _change: OpChange) {
    #[cfg(feature = "sched")]
    if let (Some(observer), Some(runtime)) = (OBSERVER.get(), _runtime) {
        observer(runtime, _change);
    }
}

/// A waker has been queued. Where several hosts take turns on one thread, one may do that to
/// another that is asleep.
#[inline(always)]
pub(super) fn report_ready(_runtime: &Runtime) {
    #[cfg(feature = "sched")]
    if crate::HOSTS_SHARE_THREADS
        && let Some(thread) = _runtime.thread.get().filter(|thread| !thread.is_current())
    {
        // SAFETY: the hook accepts the thread that holds it, and may be called at any time.
        thread.wakeup.inspect(|wakeup| unsafe { wakeup(thread) });
    }
}
