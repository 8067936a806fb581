//! storage.rs for macOS, which cannot tell whether a call would wait. Every file counts as remote.

use core::ffi::{CStr, c_int, c_uint};

use super::{Owned, Result, c, io};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Storage {
    Memory,
    Remote,
}

pub(crate) struct Status {
    pub(crate) kind: c::mode_t,
    pub(crate) size: u64,
}

impl Status {
    pub(crate) fn of(fd: c_int) -> Result<Self> {
        io::status(fd).map(|it| Self { kind: it.st_mode & c::S_IFMT, size: it.st_size as u64 })
    }

    pub(crate) fn storage(&self) -> Option<Storage> {
        Some(Storage::Remote)
    }

    pub(crate) fn learn(&self, _: c_int) -> Storage {
        Storage::Remote
    }
}

pub(crate) fn open_now(
    _: c_int,
    _: &CStr,
    _: c_int,
    _: c_uint,
) -> Option<Result<(Owned, c::mode_t)>> {
    None
}
