//! Threads
//!
//! An `xco_thread_t` is the inbox of one OS thread. Any thread may post a waiter to it; only its
//! owner drains it. Events are not thread-safe: each is polled and signalled by one thread, and
//! only its waiters may live elsewhere. Creating, blocking and waking threads is up to the host:
//!
//! ```c
//! while (running) {
//!     xco_thread_drain(&thread);
//!     if (running && xco_thread_try_park(&thread))
//!         sem_wait(&bell);    // thread.wakeup calls sem_post(&bell)
//! }
//! ```

use core::cell::Cell;
use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use super::Waiter;
use super::inbox::{Inbox, Node};
use crate::ptr::{Link, Out, Ptr};
use crate::runtime::Runtime;
use crate::tools;

/// An inbox, and the hook that wakes its owner.
#[repr(C)]
pub struct Thread {
    /// Stands at the front of the inbox. Its `next` is the oldest waiter.
    pub inbox_stub: Waiter,
    pub inbox_tail: AtomicPtr<Waiter>,
    /// Always `&inbox_stub`.
    pub inbox_head: *mut Waiter,
    /// Set by the post that calls `wakeup`, so that later ones need not.
    pub wakeup_pending: AtomicBool,
    /// Wakes the owner, or NULL. Any thread may call it, at any time and more often than needed.
    pub wakeup: Option<unsafe extern "C" fn(thread: Ptr<Thread>)>,
    /// The host's own.
    pub wakeup_ud: Cell<*mut c_void>,
    /// The runtime that drains this inbox, or NULL.
    pub rt: Link<Runtime>,
}

thread_link! {
    #[cfg_attr(not(windows), unsafe(no_mangle))]
    static xco__thread_current;
    fn current() -> Thread;
}

/// A DLL cannot export a thread-local, so on Windows xco_platform.h declares this and reaches it
/// by a call. With `no_mangle`, xco.h would declare it on every system.
#[cfg(windows)]
#[unsafe(export_name = "xco__thread_current_address")]
extern "C" fn thread_current_address() -> Ptr<Link<Thread>> {
    current()
}

impl Node for Waiter {
    /// # Safety
    /// The waiter stays alive for `'a`.
    unsafe fn link<'a>(node: *mut Self) -> &'a AtomicPtr<Self> {
        // SAFETY: `next` is one pointer, and all access to it is atomic while it is in an inbox.
        unsafe { AtomicPtr::from_ptr((&raw mut (*node).next).cast()) }
    }
}

impl Thread {
    /// For a thread that has jumped out of `enter`, as `pthread_exit` does.
    pub(crate) fn forget_current() {
        current().set(None);
    }

    /// A number for the calling OS thread, which is not 0 and which no other live thread has.
    pub(crate) fn os_thread_id() -> usize {
        current().as_raw().addr()
    }

    /// An empty inbox that is to be stored at `place`.
    pub(crate) fn new(
        place: Ptr<Self>,
        wakeup: Option<unsafe extern "C" fn(Ptr<Self>)>,
        user_data: *mut c_void,
    ) -> Self {
        let stub = field!(place, inbox_stub).as_raw();
        Self {
            inbox_stub: Waiter::new(None),
            inbox_tail: AtomicPtr::new(stub),
            inbox_head: stub,
            wakeup_pending: AtomicBool::new(false),
            wakeup,
            wakeup_ud: Cell::new(user_data),
            rt: Cell::new(None),
        }
    }

    /// Runs `body` with no current thread.
    #[inline]
    pub(crate) fn aside<R>(body: impl FnOnce() -> R) -> R {
        let own = current().take();
        let result = body();
        current().set(own);
        result
    }
}

impl Ptr<Thread> {
    pub(crate) fn inbox(&self) -> Inbox<'_, Waiter> {
        Inbox {
            stub: field!(*self, inbox_stub).as_raw(),
            tail: &self.inbox_tail,
            pending: &self.wakeup_pending,
        }
    }

    pub(crate) fn is_current(self) -> bool {
        current().get() == Some(self)
    }

    /// Runs `body` with this as the current thread.
    pub(crate) fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        let outer = current().replace(Some(self));
        let result = body();
        current().set(outer);
        result
    }

    #[inline(never)]
    pub(crate) fn post(self, waiter: Ptr<Waiter>) {
        tools::release(waiter.as_raw());
        self.post_unobserved(waiter);
    }

    /// `post`, without telling ThreadSanitizer.
    #[inline(always)]
    pub(crate) fn post_unobserved(self, waiter: Ptr<Waiter>) {
        // SAFETY: a posted waiter is detached, and its owner keeps it until it fires.
        let first = unsafe { self.inbox().post(waiter.as_raw()) };
        if let Some(wakeup) = self.wakeup.filter(|_| first) {
            // SAFETY: the hook accepts the thread that holds it.
            unsafe { wakeup(self) }
        }
    }

    /// Takes the oldest waiter that has arrived.
    pub(crate) fn receive(self) -> Option<Ptr<Waiter>> {
        let node = self.inbox().receive()?;
        tools::acquire(node);
        // SAFETY: the inbox holds live waiters.
        let waiter = unsafe { Ptr::from_raw(node) };
        // `prev` is clear already, and the event's thread may be reading it to unpark.
        waiter.next.set(None);
        Some(waiter)
    }

    /// Fires what has arrived, but no more than `limit` waiters.
    pub(crate) fn drain(self, limit: usize) {
        for _ in 0..limit {
            let Some(waiter) = self.receive() else { return };
            match waiter.home.get() {
                Some(home) if home != self => home.post(waiter),
                _ => waiter.fire_here(waiter.value.get()),
            }
        }
    }
}

/// Makes `thread` an empty inbox. `wakeup` may be NULL if its owner never sleeps. The struct
/// points into itself, so it cannot be moved afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_thread_init(
    thread: Out<Thread>,
    wakeup: Option<unsafe extern "C" fn(thread: Ptr<Thread>)>,
    user_data: *mut c_void,
) {
    // SAFETY: `new` only takes addresses.
    let place = unsafe { thread.address() };
    thread.write(Thread::new(place, wakeup, user_data));
}

/// Sends `waiter` to `thread`, where it fires once with its `value`. Posts from one thread fire in
/// order. Lock-free, and safe in a signal handler if `wakeup` is.
///
/// # Safety
/// `waiter` is detached. `thread` outlives the call, which may still be using it after the waiter
/// has fired.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_thread_post(thread: Ptr<Thread>, waiter: Ptr<Waiter>) {
    thread.post(waiter);
}

/// Fires everything in the inbox, with `thread` as the current thread. One that belongs elsewhere
/// is sent on. NULL does nothing.
///
/// # Safety
/// Only the owner calls this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_thread_drain(thread: Option<Ptr<Thread>>) {
    if let Some(thread) = thread {
        thread.enter(|| thread.drain(usize::MAX));
    }
}

/// True if the owner may sleep: nothing has arrived, and the next post calls `wakeup`. False if it
/// must drain first. With a condition variable, call it under the mutex that `wakeup` takes.
///
/// # Safety
/// Only the owner calls this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_thread_try_park(thread: Ptr<Thread>) -> bool {
    thread.inbox().try_park()
}
