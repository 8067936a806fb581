//! What the process knows about each descriptor number.
//!
//! A descriptor is *ours* if the library made or adopted it, and otherwise *foreign*. Each of ours
//! has a tag in a process-wide table, which is read and written without a lock. A scheduler notes
//! the tag when it starts to watch a number, and so can tell when that has come to mean something
//! else.

use crate::sched::seam;
use core::ffi::c_int;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Not looked at: it is only waited for.
    Unknown,
    Tcp,
    Socket,
    /// A pipe, a terminal, or another device that can be polled.
    Stream,
    /// A pipe from the signal handler.
    Signals,
    /// Always ready, and may block all the same.
    File,
    /// A socket whose input `xco_io_shutdown` has ended although the kernel would not, on macOS.
    ShutDown,
}

const KINDS: [Kind; 7] = {
    use Kind::*;
    [Unknown, Tcp, Socket, Stream, Signals, File, ShutDown]
};

// A tag holds, from the top down: the number's generation, which counts how often the library has
// opened or closed it; how often it has been adopted in this generation; and its kind, which is
// `Unknown` while it is foreign.
const KIND_MASK: u32 = 7;
const ONE_ADOPTION: u32 = 1 << 3;
const ONE_GENERATION: u32 = 1 << 8;

/// Only the pages for numbers in use are ever touched. Higher numbers are never ours.
static TAGS: [AtomicU32; 1 << 20] = [const { AtomicU32::new(0) }; _];

/// Neighbouring numbers often belong to different threads, so their tags lie 128 bytes apart.
#[inline(always)]
fn with_tag<R>(fd: c_int, action: impl Fn(&AtomicU32) -> R) -> Option<R> {
    if let Some(tag) = seam::with_tag(fd, &action) {
        return tag;
    }
    let number = fd as usize;
    TAGS.get(number & !1023 | (number & 31) << 5 | number >> 5 & 31).map(action)
}

#[derive(Clone, Copy)]
pub(crate) struct Descriptor {
    pub(crate) fd: c_int,
    /// Zero unless it is ours.
    pub(crate) tag: u32,
    pub(crate) kind: Kind,
}

impl Descriptor {
    /// For a request that has no descriptor.
    pub(crate) const NONE: Self = Self { fd: -1, tag: 0, kind: Kind::Unknown };

    /// What is known without a system call.
    #[inline]
    pub(crate) fn known(fd: c_int) -> Self {
        let tag = with_tag(fd, |tag| tag.load(Relaxed)).unwrap_or(0);
        match KINDS.get((tag & KIND_MASK) as usize) {
            None | Some(Kind::Unknown) => Self { fd, ..Self::NONE },
            Some(&kind) => Self { fd, tag, kind },
        }
    }

    pub(crate) fn is_ours(self) -> bool {
        self.tag != 0
    }

    pub(crate) fn is_socket(self) -> bool {
        matches!(self.kind, Kind::Tcp | Kind::Socket | Kind::ShutDown)
    }

    /// Whether it was ours and has been closed since, which another thread can do unseen.
    #[inline]
    pub(crate) fn is_stale(self) -> bool {
        has_been_closed(self.tag, Self::known(self.fd).tag)
    }
}

/// Whether a descriptor that had the tag `before` was ours, and is gone now that it has `after`.
#[inline]
pub(crate) fn has_been_closed(before: u32, after: u32) -> bool {
    before != 0 && (after == 0 || before / ONE_GENERATION != after / ONE_GENERATION)
}

/// Changes when the library closes or reuses the number.
#[inline]
pub(crate) fn generation(fd: c_int) -> u32 {
    with_tag(fd, |tag| tag.load(Relaxed) / ONE_GENERATION).unwrap_or(0)
}

/// Records that the number means a new file from now on, or with `Kind::Unknown`, none of ours.
pub(crate) fn register(fd: c_int, kind: Kind) -> c_int {
    with_tag(fd, |tag| {
        let next = (tag.load(Relaxed) | (ONE_GENERATION - 1)).wrapping_add(1);
        tag.store(next | kind as u32, Relaxed);
    });
    fd
}

/// Records that the file is ours. Calls that are under way carry on, but every scheduler starts to
/// watch it afresh.
pub(crate) fn register_adoption(fd: c_int, kind: Kind) {
    with_tag(fd, |tag| {
        let old = tag.load(Relaxed);
        let adoptions = (old & !KIND_MASK).wrapping_add(ONE_ADOPTION) % ONE_GENERATION;
        tag.store(old & !(ONE_GENERATION - 1) | adoptions | kind as u32, Relaxed);
    });
}
