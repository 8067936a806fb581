//! The C library. Every call of it goes through this module.

pub(crate) use libc::*;
