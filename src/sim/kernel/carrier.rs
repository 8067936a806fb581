//! Thread-local storage for simulated pthreads.
//!
//! Only libc can make a thread's storage, with the variables of every library in it. So each thread
//! from `pthread_create` has a *carrier*: a real thread that only waits. While the simulated one
//! runs, the processor's thread pointer leads to the carrier's storage.

use core::ffi::c_void;
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::OnceLock;

use super::outside;
use super::simulation::share_simulation;
use crate::hook::real;
use crate::hook::state::keys::KeySet;
use crate::sched::sys::{Errno, Result};

thread_local_word! {
    /// In a carrier's storage, the thread pointer of the thread that runs the simulation.
    static BORROWER;
    fn borrower;
}

pub fn thread_pointer() -> usize {
    let pointer: usize;
    // SAFETY: it only reads.
    unsafe { thread_pointer!(pointer) };
    pointer
}

/// Runs `body` with the storage of another thread.
///
/// # Safety
/// That thread is alive, and does not use its storage meanwhile.
#[inline(never)]
pub unsafe fn with_storage<R>(pointer: usize, body: impl FnOnce() -> R) -> R {
    // The compiler takes the address of a thread-local to be the same throughout a function.
    #[inline(never)]
    fn apart<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
    /// # Safety
    /// As for `with_storage`.
    #[inline(always)]
    unsafe fn switch_to(pointer: usize) {
        // SAFETY: the caller's contract.
        unsafe { set_thread_pointer!(pointer) }
    }
    let own = thread_pointer();
    // SAFETY: the caller's contract, and our own storage has been left alone meanwhile.
    unsafe {
        switch_to(pointer);
        let result = apart(body);
        switch_to(own);
        result
    }
}

/// Runs `body`, which must not wait, as the real thread that runs the simulation.
#[inline]
pub fn as_real_thread<R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: the word is this thread's, and if it is set, `Carrier::enter` is in progress.
    unsafe {
        match borrower().read() {
            0 => outside(body),
            pointer => with_storage(pointer, body),
        }
    }
}

/// Where one real thread waits for another. Waiting leaves thread-local storage alone.
#[derive(Default)]
pub struct Gate(AtomicU32);

impl Gate {
    fn futex(&self, operation: libc::c_int, value: usize) {
        let operation = (operation | libc::FUTEX_PRIVATE_FLAG) as usize;
        // SAFETY: the word is alive. A wait fails, and so sets `errno`, only if the gate has opened
        // or a signal handler has run.
        unsafe {
            real::syscall(libc::SYS_futex, self.0.as_ptr().addr(), operation, value, 0, 0, 0)
        };
    }

    pub fn wait(&self) {
        while self.0.load(Acquire) == 0 {
            self.futex(libc::FUTEX_WAIT, 0);
        }
    }

    pub fn open(&self) {
        self.0.store(1, Release);
        self.futex(libc::FUTEX_WAKE, 1);
    }
}

/// Runs `body` with every signal blocked but the one by which an escape is reported.
pub fn without_signals<R>(body: impl FnOnce() -> R) -> R {
    // SAFETY: both sets are writable, and are filled in before they are read.
    outside(|| unsafe {
        let (mut all, mut own) = zeroed();
        libc::sigfillset(&mut all);
        libc::sigdelset(&mut all, libc::SIGSYS);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let result = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, null_mut());
        result
    })
}

#[derive(Default)]
struct Shared {
    has_started: Gate,
    may_end: Gate,
    pointer: AtomicUsize,
    /// The keys for which the allocator or a sanitizer has given the thread a value.
    runtime_keys: OnceLock<KeySet>,
}

pub struct Carrier {
    thread: libc::pthread_t,
    shared: Box<Shared>,
}

extern "C" fn carry(shared: *mut c_void) -> *mut c_void {
    // SAFETY: the carrier joins this thread before it frees what they share.
    let shared = unsafe { &*shared.cast::<Shared>() };
    drop(core::hint::black_box(Box::new(0u8)));
    shared.runtime_keys.get_or_init(KeySet::with_values);
    shared.pointer.store(thread_pointer(), Relaxed);
    shared.has_started.open();
    shared.may_end.wait();
    null_mut()
}

impl Carrier {
    pub fn new() -> Result<Self> {
        let (mut thread, shared) = (0, Box::<Shared>::default());
        let argument = (&raw const *shared).cast_mut().cast();
        // SAFETY: `carry` takes that argument.
        let start = || unsafe { libc::pthread_create(&mut thread, null(), carry, argument) };
        Errno::unless_zero(as_real_thread(|| without_signals(start)))?;
        as_real_thread(|| shared.has_started.wait());
        let (this, own) = (Self { thread, shared }, as_real_thread(thread_pointer));
        // SAFETY: the word is the carrier's.
        this.enter(|| unsafe { borrower().write(own) });
        share_simulation(|body| this.enter(body));
        Ok(this)
    }

    /// Runs `body` with this thread's storage.
    #[inline]
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        // SAFETY: the real thread waits until this is dropped.
        unsafe { with_storage(self.shared.pointer.load(Relaxed), body) }
    }

    /// The keys that are not the program's.
    pub fn runtime_keys(&self) -> &KeySet {
        self.shared.runtime_keys.get().expect("the thread has started")
    }
}

/// As the real thread ends, it runs no destructor of the program.
impl Drop for Carrier {
    fn drop(&mut self) {
        self.enter(|| self.runtime_keys().clear_others());
        as_real_thread(|| {
            self.shared.may_end.open();
            // SAFETY: the thread is joinable, and this is its only handle.
            unsafe { libc::pthread_join(self.thread, null_mut()) };
        });
    }
}
