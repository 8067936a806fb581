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

use crate::sched::sys::{Errno, Result};

/// Later faults are left out when a failure is shrunk.
const MOST_FAULTS: usize = 1 << 18;

/// All zeros is how it starts.
#[repr(C)]
pub struct Scoreboard {
    pub pulse: AtomicU64,
    is_done: AtomicBool,
    result: AtomicI32,
    pub digest: AtomicU64,
    kind: AtomicU64,
    place: AtomicUsize,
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
    /// For a crash, the return address in the program's innermost function. Otherwise 0.
    pub place: usize,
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

    /// It does not allocate.
    pub fn fail(mut self: &Self, kind: u64, place: usize, reason: fmt::Arguments) {
        self.kind.store(kind, Relaxed);
        self.place.store(place, Relaxed);
        self.reason_length.store(0, Relaxed);
        let _ = self.write_fmt(reason);
    }

    pub fn symptom(&self) -> Option<Symptom> {
        let bytes = self.reason.iter().take(self.reason_length.load(Relaxed));
        let reason =
            String::from_utf8_lossy(&Vec::from_iter(bytes.map(|it| it.load(Relaxed)))).into_owned();
        let (kind, place) = (self.kind.load(Relaxed), self.place.load(Relaxed));
        (!reason.is_empty()).then_some(Symptom { kind, reason, place })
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
