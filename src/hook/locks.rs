//! Counting the locks that a fiber holds.
//!
//! These locks belong to the thread. If a fiber that holds one let another run, that one would
//! deadlock on the lock or, if it is recursive, walk in. So a holder's calls block the thread.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::Relaxed;

use libc::{FILE, clockid_t, pthread_mutex_t, pthread_rwlock_t, pthread_spinlock_t, timespec};

use super::scheduler::Caller;

/// Defines hooks that take a lock, and return 0 if they did.
macro_rules! locks {
    (
        take { $($take:ident($($argument:ident: $type:ty),*);)* }
        release { $($release:ident($lock:ty);)* }
        $($others:tt)*
    ) => {
        hooks! {
            $(fn $take($($argument: $type),*) -> c_int {
                always taking(move || real::$take($($argument),*))
            })*
            $(fn $release(lock: $lock) -> c_int { always releasing(move || real::$release(lock)) })*
            $($others)*
        }
    };
}

locks! {
    take {
        pthread_mutex_trylock(lock: *mut pthread_mutex_t);
        pthread_mutex_timedlock(lock: *mut pthread_mutex_t, until: *const timespec);
        pthread_mutex_clocklock(lock: *mut pthread_mutex_t, on: clockid_t, until: *const timespec);
        pthread_rwlock_rdlock(lock: *mut pthread_rwlock_t);
        pthread_rwlock_tryrdlock(lock: *mut pthread_rwlock_t);
        pthread_rwlock_timedrdlock(lock: *mut pthread_rwlock_t, until: *const timespec);
        pthread_rwlock_clockrdlock(lock: *mut pthread_rwlock_t, on: clockid_t, at: *const timespec);
        pthread_rwlock_wrlock(lock: *mut pthread_rwlock_t);
        pthread_rwlock_trywrlock(lock: *mut pthread_rwlock_t);
        pthread_rwlock_timedwrlock(lock: *mut pthread_rwlock_t, until: *const timespec);
        pthread_rwlock_clockwrlock(lock: *mut pthread_rwlock_t, on: clockid_t, at: *const timespec);
        pthread_spin_lock(lock: *mut pthread_spinlock_t);
        pthread_spin_trylock(lock: *mut pthread_spinlock_t);
        mtx_lock(lock: *mut c_void);
        mtx_trylock(lock: *mut c_void);
        mtx_timedlock(lock: *mut c_void, until: *const timespec);
        ftrylockfile(stream: *mut FILE);
    }
    release {
        pthread_rwlock_unlock(*mut pthread_rwlock_t);
        pthread_spin_unlock(*mut pthread_spinlock_t);
        mtx_unlock(*mut c_void);
    }
    fn pthread_mutex_lock(lock: *mut pthread_mutex_t) -> c_int {
        always match Caller::current() {
            Some(_) if !is_plain(lock) => lock_with_care(lock),
            caller => {
                caller.inspect(|caller| caller.state().locks.update(|count| count.wrapping_add(1)));
                real::pthread_mutex_lock(lock)
            }
        }
    }
    fn pthread_mutex_unlock(lock: *mut pthread_mutex_t) -> c_int {
        always match Caller::current() {
            Some(_) if !is_plain(lock) => unlock_with_care(lock),
            caller => {
                caller.inspect(|it| it.state().locks.update(|count| count.saturating_sub(1)));
                real::pthread_mutex_unlock(lock)
            }
        }
    }
    fn flockfile(stream: *mut FILE) -> () {
        always {
            real::flockfile(stream);
            count_taken();
        }
    }
    fn funlockfile(stream: *mut FILE) -> () {
        always {
            count_released();
            real::funlockfile(stream);
        }
    }
}

/// Whether the mutex has the default attributes. Locking and unlocking one cannot fail, so the hook
/// can count first and end in a jump. glibc's static initialisers fix where the kind lies.
#[inline(always)]
unsafe fn is_plain(lock: *mut pthread_mutex_t) -> bool {
    const KIND: usize = 4;
    // SAFETY: the caller's mutex begins with more ints than that.
    unsafe { AtomicI32::from_ptr(lock.cast::<c_int>().add(KIND)).load(Relaxed) == 0 }
}

#[inline(never)]
unsafe extern "C" fn lock_with_care(lock: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the caller's contract.
    taking(|| unsafe { real::pthread_mutex_lock(lock) })
}

#[inline(never)]
unsafe extern "C" fn unlock_with_care(lock: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the caller's contract.
    releasing(|| unsafe { real::pthread_mutex_unlock(lock) })
}

pub(super) fn count_taken() {
    if let Some(caller) = Caller::current() {
        caller.state().locks.update(|count| count.wrapping_add(1));
    }
}

/// The count stops at 0, since a fiber may release a lock that was taken outside it.
pub(super) fn count_released() {
    if let Some(caller) = Caller::current() {
        caller.state().locks.update(|count| count.saturating_sub(1));
    }
}

#[inline(always)]
fn taking(take: impl FnOnce() -> c_int) -> c_int {
    let Some(caller) = Caller::current() else { return take() };
    let code = take();
    // A robust mutex whose owner has died is taken too.
    if code == 0 || code == libc::EOWNERDEAD {
        caller.state().locks.update(|count| count.wrapping_add(1));
    }
    code
}

#[inline(always)]
fn releasing(release: impl FnOnce() -> c_int) -> c_int {
    let Some(caller) = Caller::current() else { return release() };
    let code = release();
    if code == 0 {
        caller.state().locks.update(|count| count.saturating_sub(1));
    }
    code
}
