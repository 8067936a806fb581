//! Mutexes, read-write locks, spin locks and initialisers that run once. See `kernel::locks`.

use core::ffi::c_int;
use core::ptr::null;

use libc::{CLOCK_REALTIME, clockid_t, timespec};

use super::define::as_code;
use super::time::deadline_on;
use crate::hook::real;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Hold, Process, Release, with_process};
use crate::sim::model::clock::FOREVER;

/// How to take and release one kind of real lock, by its address.
pub struct Kind {
    is_shared: bool,
    /// Never waits.
    attempt: unsafe fn(usize) -> c_int,
    /// Waits for other real threads.
    take: unsafe fn(usize) -> c_int,
    release: unsafe fn(usize) -> c_int,
    /// What its holder gets for taking it again, if the attempt has failed.
    retake: unsafe fn(usize) -> c_int,
}

macro_rules! by_address {
    ($function:ident $(, $more:expr)?) => {
        // SAFETY: the address is that of a lock of this kind.
        |address| unsafe { real::$function(address as *mut _ $(, $more)?) }
    };
}

const LONG_AGO: timespec = timespec { tv_sec: 0, tv_nsec: 0 };

pub const MUTEX: Kind = Kind {
    is_shared: false,
    attempt: by_address!(pthread_mutex_trylock),
    take: by_address!(pthread_mutex_lock),
    release: by_address!(pthread_mutex_unlock),
    retake: by_address!(pthread_mutex_timedlock, &LONG_AGO),
};
const READING: Kind = Kind {
    is_shared: true,
    attempt: by_address!(pthread_rwlock_tryrdlock),
    take: by_address!(pthread_rwlock_rdlock),
    release: by_address!(pthread_rwlock_unlock),
    retake: by_address!(pthread_rwlock_timedrdlock, &LONG_AGO),
};
const WRITING: Kind = Kind {
    is_shared: false,
    attempt: by_address!(pthread_rwlock_trywrlock),
    take: by_address!(pthread_rwlock_wrlock),
    retake: by_address!(pthread_rwlock_timedwrlock, &LONG_AGO),
    ..READING
};
const SPIN: Kind = Kind {
    is_shared: false,
    attempt: by_address!(pthread_spin_trylock),
    take: by_address!(pthread_spin_lock),
    release: by_address!(pthread_spin_unlock),
    retake: |_| libc::ETIMEDOUT,
};

diverted! {
    fn pthread_mutex_lock(lock) {
        |process| as_code(take(process, &MUTEX, lock.addr(), CLOCK_REALTIME, null()))
    }
    fn pthread_mutex_timedlock(lock, until) {
        |process| as_code(take(process, &MUTEX, lock.addr(), CLOCK_REALTIME, until))
    }
    fn pthread_mutex_clocklock(lock, on, until) {
        |process| as_code(take(process, &MUTEX, lock.addr(), on, until))
    }
    fn pthread_mutex_trylock(lock) { |process| as_code(attempt(process, &MUTEX, lock.addr())) }
    fn pthread_mutex_unlock(lock) { |process| as_code(release(process, &MUTEX, lock.addr())) }

    fn pthread_rwlock_rdlock(lock) {
        |process| as_code(take(process, &READING, lock.addr(), CLOCK_REALTIME, null()))
    }
    fn pthread_rwlock_timedrdlock(lock, until) {
        |process| as_code(take(process, &READING, lock.addr(), CLOCK_REALTIME, until))
    }
    fn pthread_rwlock_clockrdlock(lock, on, until) {
        |process| as_code(take(process, &READING, lock.addr(), on, until))
    }
    fn pthread_rwlock_tryrdlock(lock) { |process| as_code(attempt(process, &READING, lock.addr())) }
    fn pthread_rwlock_wrlock(lock) {
        |process| as_code(take(process, &WRITING, lock.addr(), CLOCK_REALTIME, null()))
    }
    fn pthread_rwlock_timedwrlock(lock, until) {
        |process| as_code(take(process, &WRITING, lock.addr(), CLOCK_REALTIME, until))
    }
    fn pthread_rwlock_clockwrlock(lock, on, until) {
        |process| as_code(take(process, &WRITING, lock.addr(), on, until))
    }
    fn pthread_rwlock_trywrlock(lock) { |process| as_code(attempt(process, &WRITING, lock.addr())) }
    fn pthread_rwlock_unlock(lock) { |process| as_code(release(process, &WRITING, lock.addr())) }

    fn pthread_spin_lock(lock) {
        |process| as_code(take(process, &SPIN, lock.addr(), CLOCK_REALTIME, null()))
    }
    fn pthread_spin_trylock(lock) { |process| as_code(attempt(process, &SPIN, lock.addr())) }
    fn pthread_spin_unlock(lock) { |process| as_code(release(process, &SPIN, lock.addr())) }

    fn flockfile(stream) {
        |process| {
            process.lock(stream.addr());
            Ok(())
        }
    }
    fn ftrylockfile(stream) {
        |process| Ok(if process.try_lock(stream.addr()) { 0 } else { libc::EBUSY })
    }
    fn funlockfile(stream) {
        |process| {
            process.unlock(stream.addr());
            Ok(())
        }
    }

    fn pthread_once(once, initialiser) {
        |process| Ok(alone(process, once.addr(), || real::pthread_once(once, initialiser)))
    }
}

// The compiler calls these around the initialiser of a C++ static. The guard's first byte says
// whether that has run.

/// # Safety
/// As for the C++ ABI's function, and so for the next two.
pub unsafe fn __cxa_guard_acquire<T>(guard: *mut T) -> c_int {
    with_process(|process| process.lock(guard.addr()));
    // SAFETY: the C++ ABI.
    let is_done = unsafe { *guard.cast::<u8>() } != 0;
    if is_done {
        with_process(|process| process.unlock(guard.addr()));
    }
    (!is_done).into()
}

/// # Safety
/// `guard` is the guard of a C++ static, which the caller has acquired.
pub unsafe fn __cxa_guard_release<T>(guard: *mut T) {
    // SAFETY: the C++ ABI.
    unsafe {
        *guard.cast::<u8>() = 1;
        __cxa_guard_abort(guard);
    }
}

/// # Safety
/// `guard` is the guard of a C++ static, which the caller has acquired.
pub unsafe fn __cxa_guard_abort<T>(guard: *mut T) {
    with_process(|process| process.unlock(guard.addr()));
}

fn alone<T>(process: &Process, address: usize, body: impl FnOnce() -> T) -> T {
    process.lock(address);
    let result = body();
    process.unlock(address);
    result
}

impl Kind {
    /// # Safety
    /// There is a lock of this kind at the address, which POSIX forbids freeing while it is held.
    unsafe fn hold(&self, address: usize) -> Hold {
        // SAFETY: the caller's contract.
        unsafe { Hold::new(address, self.is_shared, self.release as Release) }
    }
}

/// Records the hold if `code`, from the real lock, says that it was taken.
fn settle(process: &Process, hold: Hold, code: c_int) -> Result<()> {
    if code == 0 || code == libc::EOWNERDEAD {
        process.record_hold(hold);
    }
    Errno::unless_zero(code)
}

/// # Safety
/// There is a lock of this kind at the address, and `until` is null or readable.
pub unsafe fn take(
    process: &Process,
    kind: &Kind,
    address: usize,
    clock: clockid_t,
    until: *const timespec,
) -> Result<()> {
    // SAFETY: the caller's contract.
    let (hold, locks) = (unsafe { kind.hold(address) }, &process.host.world.locks);
    // Real threads are switched at any moment, and their bugs are in the order of their locks.
    if process.pthread_self().is_some() {
        process.yield_now();
    }
    // SAFETY: the caller's contract.
    unsafe {
        let deadline = if until.is_null() { FOREVER } else { deadline_on(process, clock, until)? };
        process.await_turn(hold, deadline)?;
        if !locks.is_held_by(address, process.caller()) {
            return settle(process, hold, (kind.take)(address));
        }
        match Some((kind.attempt)(address))
            .filter(|&code| code != libc::EBUSY)
            .unwrap_or_else(|| (kind.retake)(address))
        {
            // It waits for itself, which the dump will show.
            libc::ETIMEDOUT => loop {
                process.await_release(deadline)?;
            },
            code => settle(process, hold, code),
        }
    }
}

/// # Safety
/// There is a lock of this kind at the address.
unsafe fn attempt(process: &Process, kind: &Kind, address: usize) -> Result<()> {
    // SAFETY: the caller's contract.
    let hold = unsafe { kind.hold(address) };
    process.await_turn(hold, 0).map_err(|_| Errno::BUSY)?;
    // SAFETY: the caller's contract.
    settle(process, hold, unsafe { (kind.attempt)(address) })
}

/// # Safety
/// As for `attempt`.
pub unsafe fn release(process: &Process, kind: &Kind, address: usize) -> Result<()> {
    // SAFETY: the caller's contract.
    Errno::unless_zero(unsafe { (kind.release)(address) }).map(|()| process.unlock(address))
}
