//! Mutexes, read-write locks and spin locks. See `kernel::locks`.

use core::ffi::c_int;
use core::ptr::null;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Release;

use libc::{CLOCK_REALTIME, EBUSY, EDEADLK, clockid_t, timespec};

use super::define::as_code;
use super::time::until_on;
use crate::hook::locks::{Mutex, RwLock};
use crate::hook::{allocator, real as hooked};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Holder, LockKind, Process, Purpose, as_real_thread};

/// One of libc's locks, and the way in which it is wanted.
///
/// # Invariants
/// The lock is alive.
#[derive(Clone, Copy)]
pub enum Lock {
    Mutex(*mut libc::pthread_mutex_t),
    Reading(*mut libc::pthread_rwlock_t),
    Writing(*mut libc::pthread_rwlock_t),
    Spin(*mut libc::pthread_spinlock_t),
}

macro_rules! ways_to_lock {
    ($($kind:ident: $plain:ident $trying:ident $(, $timed:ident $clocked:ident)?;)*) => {
        diverted! {$(
            fn $plain(lock) { |it| as_code(Lock::$kind(lock).take(it, CLOCK_REALTIME, null())) }
            fn $trying(lock) { |process| as_code(Lock::$kind(lock).try_take(process)) }
            $(
                fn $timed(lock, time) {
                    |process| as_code(Lock::$kind(lock).take(process, CLOCK_REALTIME, time))
                }
                fn $clocked(lock, clock, time) {
                    |process| as_code(Lock::$kind(lock).take(process, clock, time))
                }
            )?
        )*}
    };
}

ways_to_lock! {
    Mutex: pthread_mutex_lock pthread_mutex_trylock,
        pthread_mutex_timedlock pthread_mutex_clocklock;
    Reading: pthread_rwlock_rdlock pthread_rwlock_tryrdlock,
        pthread_rwlock_timedrdlock pthread_rwlock_clockrdlock;
    Writing: pthread_rwlock_wrlock pthread_rwlock_trywrlock,
        pthread_rwlock_timedwrlock pthread_rwlock_clockwrlock;
    Spin: pthread_spin_lock pthread_spin_trylock;
}

diverted! {
    fn pthread_mutex_unlock(lock) { |process| as_code(Lock::Mutex(lock).unlock(process)) }
    fn pthread_rwlock_unlock(lock) { |process| as_code(Lock::Writing(lock).unlock(process)) }
    fn pthread_spin_unlock(lock) { |process| as_code(Lock::Spin(lock).unlock(process)) }
}

simulated! {
    // It makes the caller the owner.
    fn pthread_mutex_consistent(mutex: usize) -> c_int {
        |_| Ok(as_real_thread(|| real::pthread_mutex_consistent(mutex)))
    }
}

static MUTEX: LockKind = LockKind { abandon: abandon_mutex, is_robust: false };
static ROBUST_MUTEX: LockKind = LockKind { abandon: abandon_mutex, is_robust: true };
static READ_WRITE: LockKind =
    LockKind { abandon: |it| _ = Lock::Writing(it as _).release_real(), is_robust: false };
static SPIN: LockKind =
    LockKind { abandon: |it| _ = Lock::Spin(it as _).release_real(), is_robust: false };

/// # Safety
/// As for `LockKind::abandon`.
unsafe fn abandon_mutex(address: usize) {
    // SAFETY: the caller's contract. Memory that names this thread as its owner is still a mutex.
    unsafe {
        let mutex = Mutex::new(address as _);
        // libc checks the owner of a robust one itself.
        if !mutex.is_taken() || !(mutex.is_robust() || mutex.is_held_on_this_thread()) {
            return;
        }
        real::pthread_mutex_consistent(address);
        if hooked::pthread_mutex_unlock(address as _) == 0 && mutex.is_robust() && !mutex.is_taken()
        {
            AtomicU32::from_ptr(address as _).store(libc::FUTEX_OWNER_DIED, Release);
        }
    }
}

/// What a try has come to.
enum Tried {
    /// libc has said this, and if that means success, whether the lock was free.
    Said(c_int, bool),
    Busy,
    /// A real thread has the lock.
    BusyOutside,
}

impl Lock {
    fn address(self) -> usize {
        match self {
            Self::Mutex(lock) => lock.addr(),
            Self::Reading(lock) | Self::Writing(lock) => lock.addr(),
            Self::Spin(lock) => lock.addr(),
        }
    }

    fn mutex(self) -> Option<Mutex> {
        // SAFETY: the invariant.
        if let Self::Mutex(lock) = self { Some(unsafe { Mutex::new(lock) }) } else { None }
    }

    fn take_real(self, may_block: bool) -> c_int {
        // SAFETY: the invariant.
        as_real_thread(|| unsafe {
            match (self, may_block) {
                (Self::Mutex(lock), false) => hooked::pthread_mutex_trylock(lock),
                (Self::Mutex(lock), true) => hooked::pthread_mutex_lock(lock),
                (Self::Reading(lock), false) => hooked::pthread_rwlock_tryrdlock(lock),
                (Self::Reading(lock), true) => hooked::pthread_rwlock_rdlock(lock),
                (Self::Writing(lock), false) => hooked::pthread_rwlock_trywrlock(lock),
                (Self::Writing(lock), true) => hooked::pthread_rwlock_wrlock(lock),
                (Self::Spin(lock), false) => hooked::pthread_spin_trylock(lock),
                (Self::Spin(lock), true) => hooked::pthread_spin_lock(lock),
            }
        })
    }

    fn release_real(self) -> c_int {
        // SAFETY: the invariant.
        as_real_thread(|| unsafe {
            match self {
                Self::Mutex(lock) => hooked::pthread_mutex_unlock(lock),
                Self::Reading(lock) | Self::Writing(lock) => hooked::pthread_rwlock_unlock(lock),
                Self::Spin(lock) => hooked::pthread_spin_unlock(lock),
            }
        })
    }

    /// To libc every simulated thread is the owner, so it is asked only if it cannot mistake one
    /// for another.
    fn try_once(self, process: &Process) -> Tried {
        let holder = process.holder_of(self.address());
        let by_libc = |is_exclusive| match self.take_real(false) {
            EBUSY if holder == Holder::Nobody => Tried::BusyOutside,
            EBUSY => Tried::Busy,
            code => Tried::Said(code, is_exclusive),
        };
        match (self, self.mutex().filter(|mutex| mutex.is_taken())) {
            (_, Some(mutex)) => {
                // The test has what its real thread has locked before the run.
                let is_inherited =
                    || process.host.is_the_test() && process.pthread().id == process.pid;
                let is_own = match holder {
                    Holder::Nobody if !as_real_thread(|| mutex.is_held_on_this_thread()) => {
                        return Tried::BusyOutside;
                    }
                    Holder::Nobody => is_inherited(),
                    holder => holder == Holder::Caller,
                };
                match is_own {
                    true if mutex.is_recursive() => by_libc(false),
                    true if mutex.checks_errors() => Tried::Said(EDEADLK, false),
                    _ => Tried::Busy,
                }
            }
            (Self::Reading(lock) | Self::Writing(lock), _) => {
                // SAFETY: the invariant.
                let (lock, world) = (unsafe { RwLock::new(lock) }, &process.host.world);
                match self {
                    _ if holder == Holder::Caller && lock.has_writer() => {
                        Tried::Said(EDEADLK, false)
                    }
                    Self::Writing(_) => by_libc(true),
                    _ if lock.prefers_writers() && world.waiters_at(self.address()) > 0 => {
                        Tried::Busy
                    }
                    _ => by_libc(false),
                }
            }
            _ => by_libc(true),
        }
    }

    /// Records the hold if `code`, from libc, says that the lock was taken.
    fn settle(self, process: &Process, code: c_int, was_free: bool) -> Result<()> {
        let kind = match self {
            Self::Mutex(_) if self.mutex().is_some_and(Mutex::is_robust) => &ROBUST_MUTEX,
            Self::Mutex(_) => &MUTEX,
            Self::Reading(_) | Self::Writing(_) => &READ_WRITE,
            Self::Spin(_) => &SPIN,
        };
        if code == 0 || code == libc::EOWNERDEAD {
            // SAFETY: the invariant.
            unsafe { process.record_hold(self.address(), kind, was_free) };
        }
        Errno::unless_zero(code)
    }

    /// # Safety
    /// The time is null or readable.
    pub unsafe fn take(
        self,
        process: &Process,
        clock: clockid_t,
        time: *const timespec,
    ) -> Result<()> {
        process.synchronise();
        let (call, line) = match self {
            Self::Mutex(_) => ("pthread_mutex_lock", self.address()),
            Self::Reading(_) => ("pthread_rwlock_rdlock", self.address() + 1),
            Self::Writing(_) => ("pthread_rwlock_wrlock", self.address()),
            Self::Spin(_) => ("pthread_spin_lock", self.address()),
        };
        loop {
            match self.try_once(process) {
                Tried::Said(code, was_free) => {
                    // It cannot be taken any more, and the next waiter must hear that too.
                    if code == libc::ENOTRECOVERABLE {
                        process.host.world.wake_for_lock(self.address());
                    }
                    return self.settle(process, code, was_free);
                }
                Tried::BusyOutside => return self.settle(process, self.take_real(true), false),
                Tried::Busy => {}
            }
            // SAFETY: the caller's contract.
            let until = unsafe { until_on(clock, time) }?;
            // Readers may have been waiting only because this caller was.
            process.wait_at(call, (line, Purpose::Lock), until).inspect_err(|_| {
                matches!(self, Self::Writing(_)).then(|| process.host.world.wake_for_lock(line));
            })?;
        }
    }

    /// An allocator that is linked into the program takes its locks by trying them, and may be
    /// working for the simulator. Nothing runs until it unlocks, so it needs no record.
    fn may_be_allocators(self) -> bool {
        allocator::is_in_program() && self.mutex().is_some_and(|mutex| !mutex.knows_owner())
    }

    fn try_take(self, process: &Process) -> Result<()> {
        if self.may_be_allocators() && self.take_real(false) == 0 {
            return Ok(());
        }
        process.synchronise();
        match self.try_once(process) {
            // The caller holds it, and what a try says of that depends on the kind.
            Tried::Said(EDEADLK, _) => Errno::unless_zero(self.take_real(false)),
            Tried::Busy | Tried::BusyOutside => Err(Errno::BUSY),
            Tried::Said(code, was_free) => self.settle(process, code, was_free),
        }
    }

    /// Unlocks, and lets nobody else run.
    pub fn release(self, process: &Process) -> Result<()> {
        let is_checked = self.mutex().is_some_and(Mutex::knows_owner);
        if is_checked && process.holder_of(self.address()) == Holder::Others {
            return Err(Errno::PERM);
        }
        Errno::unless_zero(self.release_real()).map(|()| process.forget_hold(self.address()))
    }

    fn unlock(self, process: &Process) -> Result<()> {
        if self.may_be_allocators() && process.holder_of(self.address()) == Holder::Nobody {
            let code = self.release_real();
            process.host.world.wake_for_lock(self.address());
            return Errno::unless_zero(code);
        }
        self.release(process).map(|()| process.synchronise())
    }
}
