//! The C library. Every call of it goes through this module.

pub(crate) use libc::*;

#[cfg(all(kqueue, target_os = "linux"))]
pub(crate) use super::kevent::*;
