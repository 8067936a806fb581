//! The memory in which the process of a seed tells the explorer how it fares. What is written there
//! outlasts any crash.

use core::ffi::c_int;
use core::fmt::{self, Write};
use core::ops::Deref;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{
    AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize,
};
use std::collections::BTreeSet;

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::write_all;
use crate::sim::model::hash_of;

/// Later faults are left out when a failure is shrunk.
const MOST_FAULTS: usize = 1 << 18;
const MOST_CALLS: usize = 48;

/// All zeros is how it starts.
#[repr(C)]
pub struct Scoreboard {
    pub pulse: AtomicU64,
    is_done: AtomicBool,
    result: AtomicI32,
    pub digest: AtomicU64,
    kind: AtomicU64,
    calls: [AtomicUsize; MOST_CALLS],
    /// Where a child of the search writes its goals, or 0.
    pub goal_pipe: AtomicI32,
    /// Whether `xco_sim_copy_out` may copy, and whether it has been called.
    pub may_copy: AtomicBool,
    pub wants_copy: AtomicBool,
    reason_length: AtomicUsize,
    reason: [AtomicU8; 200],
    fault_count: AtomicUsize,
    faults: [AtomicU32; MOST_FAULTS],
}

/// How a run has failed.
#[derive(Clone)]
pub struct Symptom {
    /// The same for the same failure, on whichever host and at whatever time.
    pub kind: u64,
    pub reason: String,
    /// For a crash, the return addresses outside libc and its like, innermost first.
    pub calls: Vec<usize>,
}

static OWN: AtomicPtr<Scoreboard> = AtomicPtr::new(null_mut());

impl Scoreboard {
    /// Only the process of a seed has one.
    pub fn own() -> Option<&'static Self> {
        // SAFETY: `make_own` has leaked it.
        unsafe { OWN.load(Relaxed).as_ref() }
    }

    pub fn add_fault(number: u32) {
        if let Some(board) = Self::own()
            && let Some(slot) = board.faults.get(board.fault_count.load(Relaxed))
        {
            slot.store(number, Relaxed);
            board.fault_count.store(board.fault_count.load(Relaxed) + 1, Relaxed);
        }
    }

    /// In the order in which they have happened.
    pub fn faults(&self) -> Vec<u32> {
        let numbers = self.faults.iter().take(self.fault_count.load(Relaxed));
        numbers.map(|it| it.load(Relaxed)).collect()
    }

    /// A goal goes between two zeros, after a digit that says whether it is reached.
    pub fn add_goal(name: &[u8], is_reached: bool) {
        if let Some(pipe @ 1..) = Self::own().map(|board| board.goal_pipe.load(Relaxed)) {
            let _ = write_all(pipe, &[&[0, b'0' + u8::from(is_reached)], name, &[0]].concat());
        }
    }

    /// Failures are of one kind if `kind` has the same words. It does not allocate.
    pub fn fail(mut self: &Self, kind: fmt::Arguments, reason: fmt::Arguments) {
        struct Hash(u64);
        impl Write for Hash {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0 = self.0.rotate_left(5) ^ hash_of(text.as_bytes());
                Ok(())
            }
        }
        let mut hash = Hash(0);
        self.reason_length.store(0, Relaxed);
        let _ = (hash.write_fmt(kind), self.write_fmt(reason));
        self.kind.store(hash.0, Relaxed);
    }

    /// They are part of the failure's kind.
    pub fn set_calls(&self, calls: impl Iterator<Item = usize>) {
        self.calls.iter().zip(calls).for_each(|(slot, address)| slot.store(address, Relaxed));
    }

    pub fn symptom(&self) -> Option<Symptom> {
        let bytes = self.reason.iter().take(self.reason_length.load(Relaxed));
        let reason =
            String::from_utf8_lossy(&Vec::from_iter(bytes.map(|it| it.load(Relaxed)))).into_owned();
        let calls =
            Vec::from_iter(self.calls.iter().map(|it| it.load(Relaxed)).take_while(|&it| it != 0));
        // How deep a recursion has gone is no part of it.
        let places = BTreeSet::from_iter(&calls).into_iter().map(|it| hash_of(&it.to_ne_bytes()));
        let kind = places.fold(self.kind.load(Relaxed), u64::wrapping_add);
        (!reason.is_empty()).then_some(Symptom { kind, reason, calls })
    }

    pub fn finish(&self, result: c_int, digest: u64) {
        self.result.store(result, Relaxed);
        self.digest.store(digest, Relaxed);
        self.is_done.store(true, Relaxed);
    }

    /// `None` if the run did not come to its end.
    pub fn result(&self) -> Option<c_int> {
        self.is_done.load(Relaxed).then(|| self.result.load(Relaxed))
    }
}

impl Write for &Scoreboard {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let start = self.reason_length.load(Relaxed);
        self.reason.iter().skip(start).zip(text.bytes()).for_each(|(at, it)| at.store(it, Relaxed));
        self.reason_length.store(start + text.len(), Relaxed);
        Ok(())
    }
}

/// A scoreboard that is shared with the children which are forked while it exists.
pub struct Shared(NonNull<Scoreboard>);

impl Shared {
    pub fn new() -> Result<Self> {
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        );
        // SAFETY: a new mapping disturbs nothing.
        let memory =
            unsafe { libc::mmap(null_mut(), size_of::<Scoreboard>(), access, kind, -1, 0) };
        NonNull::new(memory.cast())
            .filter(|_| memory != libc::MAP_FAILED)
            .map(Self)
            .ok_or(Errno::NOMEM)
    }

    /// For the child.
    pub fn make_own(self) -> &'static Scoreboard {
        OWN.store(core::mem::ManuallyDrop::new(self).0.as_ptr(), Relaxed);
        Scoreboard::own().expect("it has just been set")
    }
}

impl Deref for Shared {
    type Target = Scoreboard;

    fn deref(&self) -> &Scoreboard {
        // SAFETY: it is mapped until this is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Scoreboard>()) };
    }
}
