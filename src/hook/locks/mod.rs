//! Locks, conditions, semaphores and futexes, on the scheduler's table of waiters.
//!
//! Each object stays libc's, so plain threads and other processes use it as ever. A fiber only ever
//! *tries* libc's lock. If that fails it waits in the table, and whoever unlocks, on any thread,
//! wakes it. Where the lock can be released without passing a hook, the fiber also tries again
//! after pauses.
//!
//! These files read a few fields of glibc's structs, which lie in the same places on all our ports.

mod barrier;
pub(crate) mod call_once;
mod clean_up;
mod condition;
pub(super) mod futex;
mod mutex;
mod once;
mod rwlock;
mod semaphore;
mod thread_bound;

use core::ffi::c_int;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use libc::{clockid_t, timespec};

pub(crate) use self::barrier::Barrier;
pub(crate) use self::condition::clock_of;
pub(crate) use self::mutex::Mutex;
pub(super) use self::once::Frame as OnceFrame;
pub(crate) use self::rwlock::Access as RwLock;
use super::allocator;
use super::call::{Call, Pauses};
use super::errno::{self, Errno, Result, as_c11};
use super::handlers::OnSignal;
use super::scheduler::{self, Attempt, Caller, FOREVER, Place, Subject, waiters};
use super::sleep::duration_on;
use crate::ptr::Ptr;

#[allow(unused_imports)] // the table is whole, whether or not a build needs all of it
pub(crate) mod real {
    pub(crate) use super::{
        barrier::real::*, clean_up::real::*, condition::real::*, mutex::real::*, once::real::*,
        rwlock::real::*, semaphore::real::*, thread_bound::real::*,
    };
}

/// The time at which a call gives up. With a null time it never does.
#[derive(Clone, Copy)]
pub(super) struct Until {
    pub(super) clock: clockid_t,
    pub(super) time: *const timespec,
}

impl Until {
    pub(super) const FOREVER: Self = Self::calendar(core::ptr::null());

    pub(super) const fn calendar(time: *const timespec) -> Self {
        Self { clock: libc::CLOCK_REALTIME, time }
    }

    fn is_forever(self) -> bool {
        self.time.is_null()
    }

    /// On the scheduler's clock.
    ///
    /// # Safety
    /// The time is null or readable.
    pub(super) unsafe fn deadline(self, call: Call) -> Result<u64> {
        // SAFETY: the caller's contract.
        let Some(&time) = (unsafe { self.time.as_ref() }) else { return Ok(FOREVER) };
        let is_valid = matches!(self.clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC);
        let time = timespec { tv_sec: time.tv_sec.max(0), ..time };
        let duration = duration_on(self.clock, &time, true).filter(|_| is_valid);
        duration.map(|duration| call.deadline(duration)).ok_or(Errno::INVAL)
    }
}

/// The `int` that lies this many bytes into one of glibc's structs.
///
/// # Safety
/// The struct is alive, and longer than that.
#[inline(always)]
unsafe fn int_at<T>(object: *mut T, offset: usize) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { AtomicI32::from_ptr(object.byte_add(offset).cast()) }.load(Relaxed)
}

/// Whether anybody may wait for what libc has just released.
#[inline(always)]
fn may_be_awaited(key: usize) -> bool {
    waiters::fence_after_release();
    waiters::may_have_waiters(key)
}

/// Call it before a lock is taken. A fiber that has taken thousands in one turn may be polling a
/// flag under one, so it yields.
#[inline(always)]
fn count_lock(caller: Caller) {
    #[cold]
    #[inline(never)]
    fn yield_if_polling(caller: Caller) {
        // An allocator that has just tried a lock may leave no frame to be found.
        if caller.is_in_same_turn() && !caller.holds_any() && caller.state().last_tried.get() == 0 {
            Call::begin_if_free(caller).inspect(|call| call.yield_now());
        }
    }
    if caller.count_lock() {
        yield_if_polling(caller);
    }
}

/// Makes a plain thread let a starving fiber go first. libc does not know that a fiber waits, and
/// passes some locks straight from thread to thread. The thread may already hold the lock for
/// reading, so it stands back only for a while.
fn stand_back(subject: Subject) {
    const LONGEST: u64 = 10_000_000;
    if waiters::may_be_starving(subject.key) && scheduler::running_state().is_none() {
        let attempt = |line: &waiters::Line, is_first| match is_first || !line.is_starving() {
            true => Attempt::TakenAndMore,
            false => Attempt::Failed,
        };
        let wait = |place: Ptr<Place>| {
            let deadline = place.now() + LONGEST;
            place.acquire(attempt, |place| place.sleep_regardless(deadline))
        };
        let _ = errno::keeping(|| scheduler::in_line(subject, None, wait));
    }
}

/// `Call::begin`, for a call that is about to wait for a lock.
fn begin_waiting(function: &'static str) -> Option<Call> {
    Call::begin(function).filter(|_| !allocator::is_calling())
}

/// How a fiber sleeps in a line whose caller expects no error, so that neither a cancel nor a
/// pushed deadline ends the wait. While `must_poll`, it sleeps for a pause at a time.
fn sleep_regardless(
    call: Call,
    deadline: u64,
    on_signal: OnSignal,
    must_poll: impl Fn() -> bool,
) -> impl FnMut(Ptr<Place>) -> Result<()> {
    let mut pauses = Pauses::new(call);
    move |place| {
        if call.is_past(deadline) {
            return Err(Errno::TIMEDOUT);
        }
        let until = if must_poll() { pauses.next_end(deadline) } else { deadline };
        call.caller.until_signal(on_signal, || place.sleep_regardless(until).or(Ok(())))
    }
}
