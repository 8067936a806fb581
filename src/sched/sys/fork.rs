//! Noticing that this process is a forked copy, and the one lock that is safe to take in one.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::{Errno, Lock, Result, c};

type CleanUp = unsafe fn();

/// Guards all process-wide state that is not atomic. Its own value is what `watch` was given.
static PROCESS: Lock<Cell<Option<CleanUp>>> = Lock::new(Cell::new(None));

static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// Identifies the process without a system call. It changes in a child, once `watch` has run.
pub(crate) fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// Has `clean_up` called in each new child, while that has one thread. Only the first call counts.
pub(crate) fn watch(clean_up: CleanUp) -> Result<()> {
    extern "C" fn before() {
        core::mem::forget(PROCESS.lock());
    }
    extern "C" fn in_parent() {
        // SAFETY: `before` locked it.
        unsafe { PROCESS.unlock() }
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        in_parent();
        clean_up_child();
    }

    let watching = PROCESS.lock();
    if watching.get().is_none() {
        // SAFETY: the handlers are never unloaded before libc forgets them.
        let code = unsafe { c::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        Errno::unless_zero(code)?;
        watching.set(Some(clean_up));
    }
    Ok(())
}

/// Has `function` called in each new child, while that has one thread.
pub(crate) fn call_in_each_child(function: unsafe extern "C" fn()) -> Result<()> {
    // SAFETY: the handler is never unloaded before libc forgets it.
    Errno::unless_zero(unsafe { c::pthread_atfork(None, None, Some(function)) })
}

/// For a new child that was made without the handlers of `pthread_atfork`.
pub(crate) fn note_bare_child() {
    GENERATION.fetch_add(1, Relaxed);
    // SAFETY: the child has one thread, and no code of the program runs under this lock.
    unsafe { PROCESS.reset() };
    clean_up_child();
}

fn clean_up_child() {
    let clean_up = PROCESS.lock().get();
    // SAFETY: this is a new child.
    clean_up.inspect(|clean_up| unsafe { clean_up() });
}

/// Process-wide `Cell`s, to be used only while `PROCESS` is locked.
#[repr(transparent)]
pub(crate) struct ProcessWide<T>(T);

// SAFETY: `with` is the only way in, and it locks.
unsafe impl<T: Send> Sync for ProcessWide<T> {}

impl<T> ProcessWide<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(value)
    }

    /// `body` must not call back into C, nor into `with`.
    pub(crate) fn with<R>(&self, body: impl FnOnce(&T) -> R) -> R {
        let _locked = PROCESS.lock();
        body(&self.0)
    }
}
