//! The locks that belong to the thread: spin locks, `flockfile`, and the guards of C++ statics.
//!
//! If a fiber that holds one let another run, that one would spin on the lock for ever, walk in, or
//! abort. So they are counted, and a holder's calls block the thread.

use core::ffi::c_int;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::{FILE, pthread_spinlock_t};

use crate::hook::call::count_failed_try;
use crate::hook::scheduler::{Caller, Subject, stop_if_holder_is_parked};

hooks! {
    fn pthread_spin_lock(lock: *mut pthread_spinlock_t) -> c_int {
        always record_spin_lock(lock, match real::pthread_spin_trylock(lock) {
            0 => 0,
            _ => {
                stop_if_holder_is_parked(Subject::new("spin lock", lock));
                real::pthread_spin_lock(lock)
            }
        })
    }
    fn pthread_spin_trylock(lock: *mut pthread_spinlock_t) -> c_int {
        always record_spin_lock(lock, real::pthread_spin_trylock(lock))
    }
    fn pthread_spin_unlock(lock: *mut pthread_spinlock_t) -> c_int {
        always {
            count_released();
            Caller::current().inspect(|caller| caller.let_go(lock.addr()));
            real::pthread_spin_unlock(lock)
        }
    }
    fn flockfile(stream: *mut FILE) -> () {
        always {
            count_taken();
            real::flockfile(stream)
        }
    }
    fn ftrylockfile(stream: *mut FILE) -> c_int {
        always count_if_taken(real::ftrylockfile(stream))
    }
    fn funlockfile(stream: *mut FILE) -> () {
        always {
            count_released();
            real::funlockfile(stream)
        }
    }

    // The compiler calls these around the initialiser of a C++ static.
    fn __cxa_guard_acquire(guard: *mut Guard) -> c_int {
        always {
            let must_initialise =
                if has_runtime() { real::__cxa_guard_acquire(guard) } else { (*guard).acquire() };
            if must_initialise != 0 {
                count_taken();
            }
            must_initialise
        }
    }
    fn __cxa_guard_release(guard: *mut Guard) -> () {
        always {
            count_released();
            if has_runtime() { real::__cxa_guard_release(guard) } else { (*guard).finish(true) }
        }
    }
    fn __cxa_guard_abort(guard: *mut Guard) -> () {
        always {
            count_released();
            if has_runtime() { real::__cxa_guard_abort(guard) } else { (*guard).finish(false) }
        }
    }
}

fn count_taken() {
    Caller::current().inspect(|it| it.state().thread_locks.update(|count| count.wrapping_add(1)));
}

/// The count stops at 0, since a fiber may release a lock that was taken outside it.
fn count_released() {
    Caller::current().inspect(|it| it.state().thread_locks.update(|count| count.saturating_sub(1)));
}

fn count_if_taken(code: c_int) -> c_int {
    if code == 0 {
        count_taken()
    } else {
        count_failed_try()
    }
    code
}

/// A fiber can still park while it holds one, in a call of xco's own.
fn record_spin_lock(lock: *mut pthread_spinlock_t, code: c_int) -> c_int {
    Caller::current().filter(|_| code == 0).inspect(|caller| caller.hold(lock.addr()));
    count_if_taken(code)
}

/// Whether a C++ runtime comes after us in the loader's order. None does if it is linked
/// statically, or was loaded for a plug-in alone. The answer must never change, since a guard has
/// to be released by the code that acquired it.
fn has_runtime() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let is_found = real::pointers::__cxa_guard_acquire::find();
        let _ = ANSWER.compare_exchange(UNKNOWN, is_found.into(), Relaxed, Relaxed);
    }
    ANSWER.load(Relaxed) != 0
}

/// The first bytes of a static's guard variable, for a process with no runtime to forward to. The
/// C++ ABI fixes the first, which the compiler's own code reads.
#[repr(C)]
pub(crate) struct Guard {
    is_done: AtomicU8,
    is_running: AtomicU8,
}

impl Guard {
    /// 1 if the caller is to run the initialiser.
    fn acquire(&self) -> c_int {
        while self.is_running.swap(1, Acquire) != 0 {
            // SAFETY: no preconditions.
            unsafe { crate::hook::real::usleep(100) };
        }
        let is_done = self.is_done.load(Acquire) != 0;
        if is_done {
            self.is_running.store(0, Release);
        }
        (!is_done).into()
    }

    fn finish(&self, is_done: bool) {
        self.is_done.store(is_done.into(), Release);
        self.is_running.store(0, Release);
    }
}
