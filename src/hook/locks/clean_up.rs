//! Keeping fibers' frames off libc's two chains of clean-up handlers.
//!
//! Each chain belongs to the thread, and runs through the frames that pushed the handlers. Fibers
//! would pop them in any order, and leave a dead frame for `pthread_exit` or `longjmp` to find.

use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use crate::hook::scheduler::Caller;

/// What `pthread_cleanup_push` and `pthread_cleanup_pop` call in C. The first fiber stands for the
/// thread, and so may use the chain.
macro_rules! chain_hooks {
    ($($name:ident)*) => {
        hooks! {$(
            fn $name(frame: *mut c_void) -> () {
                always if Caller::current().is_none_or(Caller::is_first) {
                    real::$name(frame)
                }
            }
        )*}
    };
}

chain_hooks! {
    __pthread_register_cancel __pthread_unregister_cancel
    __pthread_register_cancel_defer __pthread_unregister_cancel_restore
}

/// The head of the other chain, which libc's own functions use.
#[derive(Clone, Copy)]
pub(super) struct Head(*mut Entry);

/// glibc's `_pthread_cleanup_buffer`.
#[repr(C)]
struct Entry {
    handler: [usize; 3],
    older: *mut Entry,
}

unsafe extern "C" {
    fn _pthread_cleanup_push(entry: *mut Entry, function: *const (), argument: *const ());
    fn _pthread_cleanup_pop(entry: *mut Entry, execute: c_int);
}

impl Head {
    pub(super) fn current() -> Self {
        let mut entry = Entry { handler: [0; 3], older: null_mut() };
        // SAFETY: the entry is popped before anything could run it.
        unsafe {
            _pthread_cleanup_push(&raw mut entry, null_mut(), null_mut());
            _pthread_cleanup_pop(&raw mut entry, 0);
        }
        Self(entry.older)
    }

    /// Drops the entries that have been pushed since.
    ///
    /// # Safety
    /// Those that were on the chain then are still alive.
    pub(super) unsafe fn restore(self) {
        // SAFETY: a pop only makes the entry's older one the head.
        unsafe { _pthread_cleanup_pop(&mut Entry { handler: [0; 3], older: self.0 }, 0) };
    }
}
