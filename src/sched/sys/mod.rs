//! The operating system, in forms that report failure and never abort.

mod address;
pub(crate) mod ambient;
pub(crate) mod c;
pub(crate) mod child;
mod clock;
mod doorbell;
mod errno;
pub(crate) mod fault;
pub(crate) mod fork;
pub(crate) mod guest;
pub(crate) mod inspect;
pub(crate) mod interrupted;
pub(crate) mod io;
#[cfg(all(kqueue, target_os = "linux"))]
mod kevent;
mod lock;
mod memory;
#[cfg_attr(not(kqueue), path = "linux.rs")]
#[cfg_attr(kqueue, path = "macos.rs")]
pub(crate) mod native;
mod patience;
pub(crate) mod plain;
#[cfg(target_os = "linux")]
pub(crate) mod probe;
pub(crate) mod process;
pub(crate) mod resolver;
pub(crate) mod signal;
pub(crate) mod socket;
mod spin;
#[cfg_attr(not(target_os = "linux"), path = "no_storage.rs")]
pub(crate) mod storage;
pub(crate) mod thread;

pub(crate) use address::{IoAddress, XCO_IO_ADDRESS_MAX};
pub(crate) use c::iovec;
pub(crate) use clock::{MILLISECOND, coarse, is_far_ahead, monotonic, timespec};
pub(crate) use doorbell::Doorbell;
pub(crate) use errno::{Errno, Result, ToC, check, despite_signals, keeping_errno};
pub(crate) use io::Owned;
pub(crate) use lock::{Condition, Lock};
pub(crate) use memory::{
    GuardKind, Mapping, allocate, find_byte, free, free_unwritten, page_size, whole_pages,
};
pub(crate) use patience::Patience;
pub(crate) use spin::{SpinGuard, SpinLock};

/// C's `ssize_t`.
pub type SignedSize = isize;
