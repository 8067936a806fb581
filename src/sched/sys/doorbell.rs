//! Waking a thread that sleeps in its poller.

use core::ffi::c_int;

/// Any thread, or a signal handler, may ring it for as long as the poller exists.
#[derive(Clone, Copy)]
pub(crate) struct Doorbell {
    pub(crate) fd: c_int,
    /// How this kind of poller is woken through that descriptor.
    pub(crate) ring: fn(c_int),
}

impl Doorbell {
    pub(crate) fn ring(self) {
        (self.ring)(self.fd);
    }
}
