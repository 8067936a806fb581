//! The backtrace of another thread, taken without making any call of that thread fail.
//!
//! A signal would end a sleep or a poll with `EINTR`, whatever `SA_RESTART` says. So a thread that
//! is blocked gets none: the kernel tells where it stopped, and its stack is read from outside. A
//! thread that is busy gets one from a timer on its own CPU clock, which stands still while it is
//! blocked, and takes its own backtrace.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::sched::report::spare_stack::SpareStack;
use crate::sched::report::trace::Trace;
use crate::sched::sys::probe::{CpuAlarm, Place};
use crate::sched::sys::{Result, inspect, thread};

/// Each try is followed by a pause of a millisecond.
const MOST_TRIES: usize = 500;
/// The frame that a signal interrupted is no larger than this, or else is left out.
const FIRST_FRAME: usize = 16 << 10;

pub(super) struct Sample {
    pub(super) trace: Trace,
    pub(super) is_blocked: bool,
}

/// Where a handler leaves its backtrace. It is static because a signal may come at any later time.
struct Slot {
    /// The thread whose backtrace is wanted, or one of the values below.
    state: AtomicU64,
    trace: UnsafeCell<Option<Trace>>,
}

const FREE: u64 = 0;
const BEING_FILLED: u64 = u64::MAX;
const FULL: u64 = u64::MAX - 1;

// SAFETY: `trace` belongs to the handler while it is `BEING_FILLED`, and to the asker once `FULL`.
unsafe impl Sync for Slot {}

static SLOT: Slot = Slot { state: AtomicU64::new(FREE), trace: UnsafeCell::new(None) };

fn change(from: u64, to: u64) -> bool {
    SLOT.state.compare_exchange(from, to, AcqRel, Relaxed).is_ok()
}

fn on_alarm(stack_pointer: usize) {
    static STACK: SpareStack = SpareStack::new();
    if change(inspect::thread_id(), BEING_FILLED) {
        // SAFETY: the slot is ours, and the stack goes with it.
        unsafe {
            STACK.run(|| {
                let trace = (*SLOT.trace.get()).insert(Trace::new());
                trace.capture(stack_pointer..stack_pointer + FIRST_FRAME);
                trace.starts_at_fault();
            });
        }
        SLOT.state.store(FULL, Release);
    }
}

pub(super) fn prepare() -> Result<()> {
    // The unwinder sets itself up at its first use, which is not safe in a handler.
    Trace::new().capture(0..0);
    CpuAlarm::install(on_alarm)
}

/// The right to the slot, for the backtrace of one thread.
struct Claim {
    thread: u64,
    _alarm: Option<CpuAlarm>,
}

impl Claim {
    fn new(thread: u64) -> Option<Self> {
        change(FREE, thread).then(|| Self { thread, _alarm: CpuAlarm::set(thread).ok() })
    }

    fn answer(&self) -> Option<Trace> {
        // SAFETY: the handler has finished with it.
        (SLOT.state.load(Acquire) == FULL).then(|| unsafe { (*SLOT.trace.get()).take() })?
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        while !change(self.thread, FREE) && !change(FULL, FREE) {
            thread::yield_now();
        }
    }
}

fn of_blocked(blocked_at: impl Fn() -> Option<Place>) -> Option<Trace> {
    let (place, mut trace) = (blocked_at()?, Trace::new());
    trace.push(place.instruction);
    #[cfg(target_arch = "x86_64")]
    super::unwind::callers(place, &mut trace);
    (blocked_at() == Some(place)).then_some(trace)
}

/// `pause` waits a little, and returns whether to go on trying.
pub(super) fn take(
    thread: u64,
    blocked_at: impl Fn() -> Option<Place>,
    pause: impl Fn() -> bool,
) -> Option<Sample> {
    let mut claim = None;
    for _ in 0..MOST_TRIES {
        if let Some(trace) = claim.as_ref().and_then(Claim::answer) {
            return Some(Sample { trace, is_blocked: false });
        }
        if let Some(trace) = of_blocked(&blocked_at) {
            return Some(Sample { trace, is_blocked: true });
        }
        claim = claim.or_else(|| Claim::new(thread));
        if !pause() {
            break;
        }
    }
    None
}
