//! The C library. Every call of it goes through this module, and so past the hooks.

#[cfg(all(kqueue, target_os = "linux"))]
pub(crate) use super::kevent::*;
pub(crate) use crate::sched::seam::libc::*;
