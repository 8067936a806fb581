//! The locks that lie inside libc and the C++ runtime: those of `pthread_once`, of a static's
//! initialiser, and of `flockfile`. The record of their holders is all there is to them.

use core::ffi::c_int;
use core::sync::atomic::AtomicI32;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::hook::locks::call_once::Saved;
use crate::hook::real;
use crate::sim::kernel::{Holder, LockKind, Process, Purpose, Until, with_process};

// The states of glibc's `pthread_once_t`.
const NEW: c_int = 0;
const RUNNING: c_int = 1;
const DONE: c_int = 2;

static PLAIN: LockKind = LockKind { abandon: |_| {}, is_robust: false };
/// If the initialiser is never to finish, the next caller runs it.
static ONCE: LockKind = LockKind {
    // SAFETY: the contract of `abandon`.
    abandon: |address| unsafe { end_once(address, NEW) },
    is_robust: true,
};

diverted! {
    fn flockfile(stream) {
        |process| {
            process.synchronise();
            Ok(take(process, "flockfile", stream.addr(), &PLAIN))
        }
    }
    fn ftrylockfile(stream) {
        |process| {
            process.synchronise();
            let is_busy = process.holder_of(stream.addr()) == Holder::Others;
            Ok(if is_busy { libc::EBUSY } else { (take(process, "", stream.addr(), &PLAIN), 0).1 })
        }
    }
    fn funlockfile(stream) {
        |process| {
            process.forget_hold(stream.addr());
            Ok(process.synchronise())
        }
    }
    fn pthread_once(once, initialiser) {
        |process| {
            if AtomicI32::from_ptr(once).load(Acquire) != DONE {
                run_once(process, once, initialiser);
            }
            Ok(process.synchronise())
        }
    }
}

/// Its holder may take it again.
///
/// # Safety
/// There is a lock of this kind at the address.
unsafe fn take(process: &Process, call: &'static str, address: usize, kind: &'static LockKind) {
    while process.holder_of(address) == Holder::Others {
        let _ = process.wait_at(call, (address, Purpose::Lock), Until::FOREVER);
    }
    // SAFETY: the caller's contract.
    unsafe { process.record_hold(address, kind, false) };
}

/// # Safety
/// There is a `pthread_once_t` at the address.
unsafe fn end_once(address: usize, state: c_int) {
    const WAKE: usize = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
    // SAFETY: the caller's contract. A real thread may be waiting for it in libc.
    unsafe {
        if AtomicI32::from_ptr(address as _)
            .compare_exchange(RUNNING, state, Release, Acquire)
            .is_ok()
        {
            real::syscall(libc::SYS_futex, address, WAKE, c_int::MAX as usize, 0, 0, 0);
        }
    }
}

/// `std::call_once` allows the initialiser to throw.
///
/// # Safety
/// As for `pthread_once`.
#[inline(never)]
unsafe fn run_once(
    process: &Process,
    once: *mut c_int,
    initialiser: Option<unsafe extern "C" fn()>,
) {
    fn give_up() {
        with_process(|process| {
            let Some(address) = process.newest_hold(&ONCE) else { return };
            // SAFETY: a call on it is in progress.
            unsafe { end_once(address, NEW) };
            process.forget_hold(address);
        });
    }
    on_unwind!(give_up);
    let will_wait = process.holder_of(once.addr()) == Holder::Others;
    let saved = if will_wait { Saved::new(initialiser) } else { Saved::default() };
    // SAFETY: the caller's contract.
    unsafe {
        take(process, "pthread_once", once.addr(), &ONCE);
        match AtomicI32::from_ptr(once).compare_exchange(NEW, RUNNING, AcqRel, Acquire) {
            Ok(_) => {
                saved.restore();
                initialiser.inspect(|initialiser| initialiser());
                end_once(once.addr(), DONE);
            }
            Err(DONE) => {}
            // A real thread is running it.
            Err(_) => _ = real::pthread_once(once, initialiser),
        }
    }
    process.forget_hold(core::hint::black_box(once.addr()));
    core::hint::black_box(());
}

// The compiler calls these around the initialiser of a C++ static. The guard's first byte says
// whether that has run.

/// # Safety
/// As for the C++ ABI's function.
pub unsafe fn __cxa_guard_acquire<T>(guard: *mut T) -> c_int {
    // SAFETY: the C++ ABI.
    unsafe {
        with_process(|process| take(process, "a static's initialiser", guard.addr(), &PLAIN));
        let is_done = *guard.cast::<u8>() != 0;
        if is_done {
            __cxa_guard_abort(guard);
        }
        (!is_done).into()
    }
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
/// As for `__cxa_guard_release`.
pub unsafe fn __cxa_guard_abort<T>(guard: *mut T) {
    with_process(|process| process.forget_hold(guard.addr()));
}
