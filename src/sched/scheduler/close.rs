//! Closing or giving back a descriptor that this thread's schedulers may be using.

use core::ffi::c_int;

use super::Sched;
use super::owner::with_first;
use crate::ptr::Ptr;
use crate::sched::driver::descriptor::register;
use crate::sched::driver::{Descriptor, Kind, System, signals, system};
use crate::sched::sys::{Errno, Result};

/// Closes the descriptor, and ends every request on it with `EBADF`.
pub(crate) fn close(fd: c_int) -> Result<()> {
    retire(fd, true, |is_deferred| if is_deferred { Ok(()) } else { system().close(fd) })
}

/// `close`, for when `call` closes the descriptor by giving its number to another file.
pub(crate) fn replace<R>(fd: c_int, call: impl FnOnce() -> R) -> R {
    retire(fd, false, |_| call())
}

/// `finish` is told whether a reactor has taken over closing the descriptor.
fn retire<R>(fd: c_int, may_defer: bool, finish: impl FnOnce(bool) -> R) -> R {
    if Descriptor::known(fd).kind == Kind::Signals {
        signals::unsubscribe(fd);
    }
    register(fd, Kind::Unknown);

    // A reactor whose pool is still using the number closes it later.
    let (mut was_in_use, mut is_deferred) = (false, false);
    let is_using = |sched: &Sched| sched.is_using(fd);
    while let Some(deferred) =
        with_first(is_using, |sched| sched.end_requests(fd, may_defer && !is_deferred))
    {
        (was_in_use, is_deferred) = (true, is_deferred || deferred);
    }
    let result = finish(is_deferred);

    // Callbacks come last: one may open another descriptor with this number.
    let deliver = |sched: Ptr<Sched>| sched.reactor().deliver();
    while was_in_use && with_first(|sched| sched.reactor.has_finished(), deliver).is_some() {}
    result
}

/// What `xco_io_disown` does.
pub(crate) fn disown(fd: c_int) -> Result<()> {
    match Descriptor::known(fd).kind {
        Kind::Unknown => system().kind_of(fd).map(drop),
        Kind::Signals => Err(Errno::INVAL),
        _ if with_first(|sched| sched.is_using(fd), drop).is_some() => Err(Errno::BUSY),
        _ => system().disown(fd),
    }
}

impl Sched {
    fn is_using(&self, fd: c_int) -> bool {
        self.reactor.is_using(fd) || self.ops.has_pending_on(fd)
    }
}

impl Ptr<Sched> {
    /// As `Reactor::cancel_descriptor`, and also for the ops that have not been started.
    fn end_requests(self, fd: c_int, may_defer: bool) -> bool {
        let is_deferred = self.reactor.cancel_descriptor(fd, may_defer);
        self.fail_pending_io(fd);
        is_deferred
    }
}
