//! Read-write locks. Readers and writers have a line each, since by default a reader may pass a
//! waiting writer, and programs rely on that. A lock that prefers writers has one line for all.

use core::ffi::c_int;

use libc::{EBUSY, clockid_t, pthread_rwlock_t, timespec};

use super::{
    Until, begin_waiting, count_lock, int_at, may_be_awaited, sleep_regardless, stand_back,
};
use crate::hook::call::{Call, as_code, count_failed_try};
use crate::hook::errno::{Errno, Result};
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{self, Attempt, Caller, Subject, waiters};

/// Defines the four ways to take the lock, for each kind of access.
macro_rules! rwlock_hooks {
    ($($is_writing:literal: $plain:ident $timed:ident $clocked:ident $trying:ident;)*) => {
        hooks! {
            $(
                fn $plain(lock: *mut pthread_rwlock_t) -> c_int {
                    always {
                        #[inline(never)]
                        unsafe extern "C" fn slowly(lock: *mut pthread_rwlock_t) -> c_int {
                            let access = Access(lock, $is_writing);
                            // SAFETY: as in the exported function.
                            unsafe { access.take(Until::FOREVER, &|| real::$plain(lock)) }
                        }
                        if Access(lock, $is_writing).take_quickly() { 0 } else { slowly(lock) }
                    }
                }
                fn $timed(lock: *mut pthread_rwlock_t, time: *const timespec) -> c_int {
                    always Access(lock, $is_writing)
                        .take(Until::calendar(time), &|| real::$timed(lock, time))
                }
                fn $clocked(
                    lock: *mut pthread_rwlock_t, clock: clockid_t, time: *const timespec,
                ) -> c_int {
                    always Access(lock, $is_writing)
                        .take(Until { clock, time }, &|| real::$clocked(lock, clock, time))
                }
                fn $trying(lock: *mut pthread_rwlock_t) -> c_int {
                    always Access(lock, $is_writing).try_take()
                }
            )*
            fn pthread_rwlock_unlock(lock: *mut pthread_rwlock_t) -> c_int { always unlock(lock) }
        }
    };
}

rwlock_hooks! {
    false: pthread_rwlock_rdlock pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock
        pthread_rwlock_tryrdlock;
    true: pthread_rwlock_wrlock pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock
        pthread_rwlock_trywrlock;
}

// Where the fields lie.
const WRITER: usize = 24;
const IS_SHARED: usize = 28;
const PREFERENCE: usize = 48;

const PREFERS_WRITERS: c_int = 2;

/// The keys of the readers' line and of the writers', which share a bucket.
#[inline(always)]
fn keys_of(lock: *mut pthread_rwlock_t) -> [usize; 2] {
    [lock.addr() + 1, lock.addr()]
}

/// # Safety
/// The caller holds the lock.
#[inline(always)]
unsafe fn unlock(lock: *mut pthread_rwlock_t) -> c_int {
    Caller::current().inspect(|caller| caller.let_go(lock.addr()));
    // SAFETY: the caller's contract.
    let code = unsafe { real::pthread_rwlock_unlock(lock) };
    if may_be_awaited(lock.addr()) {
        keys_of(lock).into_iter().for_each(waiters::wake_first);
    }
    code
}

/// A lock, and whether it is wanted for writing.
///
/// # Invariants
/// The lock is alive.
#[derive(Clone, Copy)]
pub(crate) struct Access(*mut pthread_rwlock_t, bool);

impl Access {
    /// # Safety
    /// The invariant holds.
    pub(crate) unsafe fn new(lock: *mut pthread_rwlock_t) -> Self {
        Self(lock, false)
    }

    pub(crate) fn has_writer(self) -> bool {
        self.read(WRITER) != 0
    }

    #[inline(always)]
    pub(crate) fn prefers_writers(self) -> bool {
        self.read(PREFERENCE) == PREFERS_WRITERS
    }

    #[inline(always)]
    fn read(self, offset: usize) -> c_int {
        // SAFETY: the invariant.
        unsafe { int_at(self.0, offset) }
    }

    #[inline(always)]
    fn attempt(self) -> c_int {
        let attempt =
            if self.1 { real::pthread_rwlock_trywrlock } else { real::pthread_rwlock_tryrdlock };
        // SAFETY: the invariant.
        unsafe { attempt(self.0) }
    }

    #[inline(always)]
    fn record(self, code: c_int) -> c_int {
        Caller::current().filter(|_| code == 0).inspect(|caller| caller.hold(self.0.addr()));
        code
    }

    fn try_take(self) -> c_int {
        Caller::current().inspect(|&it| count_lock(it));
        let code = self.attempt();
        if code == EBUSY {
            count_failed_try();
        }
        self.record(code)
    }

    /// False unless the lock is free, and nobody waits for it.
    #[inline(always)]
    fn take_quickly(self) -> bool {
        let caller = Caller::current();
        let is_taken = !waiters::may_have_waiters(self.0.addr())
            && caller.is_none_or(Caller::count_lock_unless_due)
            && self.attempt() == 0;
        caller.filter(|_| is_taken).inspect(|caller| caller.hold(self.0.addr()));
        is_taken
    }

    /// False if no waiter can have the right to go first.
    #[inline(always)]
    fn may_have_to_queue(self) -> bool {
        if self.prefers_writers() {
            return waiters::may_have_waiters(self.0.addr());
        }
        self.1 && waiters::may_be_starving(self.0.addr())
    }

    /// # Safety
    /// The time is null or readable.
    #[inline(always)]
    unsafe fn take(self, until: Until, block_thread: &dyn Fn() -> c_int) -> c_int {
        Caller::current().inspect(|&it| count_lock(it));
        let code = if self.may_have_to_queue() { EBUSY } else { self.attempt() };
        // SAFETY: the caller's contract.
        self.record(if code == EBUSY { unsafe { self.wait(until, block_thread) } } else { code })
    }

    fn subject(self, key: usize) -> Subject {
        /// # Safety
        /// `address` is that of a live lock.
        unsafe fn holding_thread(address: usize) -> u32 {
            Access(core::ptr::with_exposed_provenance_mut(address), true).read(WRITER) as u32
        }
        let subject = Subject::new("read-write lock", self.0);
        Subject { key, holding_thread: Some(holding_thread), ..subject }
    }

    /// # Safety
    /// As for `take`.
    #[inline(never)]
    unsafe fn wait(self, until: Until, block_thread: &dyn Fn() -> c_int) -> c_int {
        let is_own = Caller::current().is_some_and(|caller| caller.holds(self.0.addr()));
        if is_own && self.has_writer() {
            return libc::EDEADLK;
        }
        // A reader that stood in line to read again would wait for itself.
        let call = if is_own && !self.1 { None } else { begin_waiting("pthread_rwlock_lock") };
        match call {
            // SAFETY: the caller's contract.
            Some(call) => call.run(|call| match unsafe { until.deadline(call) } {
                Ok(deadline) => as_code(self.wait_in_line(call, deadline)),
                Err(error) => (error.0, None),
            }),
            None => {
                keys_of(self.0).into_iter().for_each(|key| stand_back(self.subject(key)));
                match self.attempt() {
                    EBUSY if until.is_forever() => {
                        scheduler::stop_if_holder_is_parked(self.subject(0));
                        block_thread()
                    }
                    EBUSY => block_thread(),
                    code => code,
                }
            }
        }
    }

    /// When it succeeds, `run` must not yield before the caller has recorded the lock.
    fn wait_in_line(self, call: Call, deadline: u64) -> Result<()> {
        let [readers, writers] = keys_of(self.0);
        let has_one_line = self.prefers_writers();
        let sleep = || {
            sleep_regardless(call, deadline, OnSignal::GoesOn, move || self.read(IS_SHARED) != 0)
        };
        let in_line = |key, attempt: &mut dyn FnMut(&waiters::Line, bool) -> Attempt| {
            call.caller.in_line(self.subject(key), |place| place.acquire(attempt, sleep()))
        };
        if self.1 && waiters::may_be_starving(readers) {
            // Passing through their line lets a reader that is starving go first.
            in_line(readers, &mut |_, _| Attempt::TakenAndMore)?;
        }
        let mut code = 0;
        in_line(if self.1 || has_one_line { writers } else { readers }, &mut |_, is_first| {
            code = if is_first || !has_one_line { self.attempt() } else { EBUSY };
            match code {
                EBUSY => Attempt::Failed,
                0 if self.1 => Attempt::Taken,
                _ => Attempt::TakenAndMore,
            }
        })?;
        call.keep_the_thread();
        Errno::unless_zero(code)
    }
}
