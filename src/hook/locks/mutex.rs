//! Mutexes. To libc the owner of one is a thread, so each fiber records those that it holds.

use core::cell::Cell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicUsize, fence};

use libc::{EBUSY, clockid_t, pthread_mutex_t, timespec};

use super::{
    Until, as_c11, begin_waiting, count_lock, int_at, may_be_awaited, sleep_regardless, stand_back,
};
use crate::hook::allocator;
use crate::hook::call::{Call, count_failed_try};
use crate::hook::errno::Result;
use crate::hook::handlers::OnSignal;
use crate::hook::scheduler::{self, Attempt, Caller, Subject, waiters};

hooks! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int { always Mutex(mutex).lock() }
    fn pthread_mutex_timedlock(mutex: *mut pthread_mutex_t, time: *const timespec) -> c_int {
        always Mutex(mutex).wait(Until::calendar(time), &|| {
            real::pthread_mutex_timedlock(mutex, time)
        })
    }
    fn pthread_mutex_clocklock(
        mutex: *mut pthread_mutex_t, clock: clockid_t, time: *const timespec,
    ) -> c_int {
        always Mutex(mutex).wait(Until { clock, time }, &|| {
            real::pthread_mutex_clocklock(mutex, clock, time)
        })
    }
    fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t) -> c_int {
        always match Caller::current() {
            None if Mutex(mutex).is_free() => real::pthread_mutex_trylock(mutex),
            caller => Mutex(mutex).try_lock(caller),
        }
    }
    fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int { always Mutex(mutex).unlock() }

    // An `mtx_t` is a pthread mutex.
    fn mtx_lock(mutex: *mut pthread_mutex_t) -> c_int { forward as_c11(pthread_mutex_lock(mutex)) }
    fn mtx_timedlock(mutex: *mut pthread_mutex_t, time: *const timespec) -> c_int {
        forward as_c11(pthread_mutex_timedlock(mutex, time))
    }
    fn mtx_trylock(mutex: *mut pthread_mutex_t) -> c_int {
        forward as_c11(pthread_mutex_trylock(mutex))
    }
    fn mtx_unlock(mutex: *mut pthread_mutex_t) -> c_int {
        forward as_c11(pthread_mutex_unlock(mutex))
    }
}

// Where the fields lie.
const WORD: usize = 0;
const OWNER: usize = 8;
const USERS: usize = 12;
const KIND: usize = 16;
/// libc links a robust mutex into a list here. In any other, the hooks use it for `lend_to_libc`.
const LINK: usize = 24;

// The bits of the kind.
const RECURSIVE: c_int = 1;
const CHECKS_ERRORS: c_int = 2;
const ROBUST: c_int = 16;
const INHERITS_PRIORITY: c_int = 32;
const HAS_CEILING: c_int = 64;
const SHARED: c_int = 128;

/// # Invariants
/// It points to a mutex that is alive. Only `unlock` may be followed by its being freed.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Mutex(*mut pthread_mutex_t);

impl Mutex {
    /// # Safety
    /// The invariant holds.
    pub(crate) unsafe fn new(mutex: *mut pthread_mutex_t) -> Self {
        Self(mutex)
    }

    #[inline(always)]
    fn read(self, offset: usize) -> c_int {
        // SAFETY: the invariant.
        unsafe { int_at(self.0, offset) }
    }

    #[inline(always)]
    fn is_free(self) -> bool {
        self.read(WORD) == 0
    }

    /// The word of some kinds has other bits set while nobody holds it, as when its owner has died.
    pub(crate) fn is_taken(self) -> bool {
        let holder_bits = if self.read(KIND) & HAS_CEILING != 0 { 3 } else { libc::FUTEX_TID_MASK };
        self.read(WORD) as u32 & holder_bits != 0
    }

    /// Whether libc treats the owner differently from other threads.
    #[inline(always)]
    pub(crate) fn knows_owner(self) -> bool {
        let kind = self.read(KIND);
        kind != 0
            && (matches!(kind & 3, RECURSIVE | CHECKS_ERRORS)
                || kind & (ROBUST | INHERITS_PRIORITY) != 0)
    }

    pub(crate) fn is_recursive(self) -> bool {
        self.read(KIND) & 3 == RECURSIVE
    }

    pub(crate) fn checks_errors(self) -> bool {
        self.read(KIND) & 3 == CHECKS_ERRORS
    }

    pub(crate) fn is_robust(self) -> bool {
        self.read(KIND) & ROBUST != 0
    }

    fn subject(self) -> Subject {
        /// # Safety
        /// `address` is that of a live mutex.
        unsafe fn holding_thread(address: usize) -> u32 {
            Mutex(core::ptr::with_exposed_provenance_mut(address)).read(OWNER) as u32
        }
        Subject { holding_thread: Some(holding_thread), ..Subject::new("mutex", self.0) }
    }

    pub(crate) fn is_held_on_this_thread(self) -> bool {
        // The two ids differ in a forked child.
        let owner = self.read(OWNER) as u32;
        owner == scheduler::cached_id() || u64::from(owner) == scheduler::thread_id()
    }

    fn has_parked_holder(self) -> bool {
        scheduler::has_parked_holder(self.0.addr()) && self.is_held_on_this_thread()
    }

    /// Whether libc would take the caller for the owner although it is not.
    fn is_anothers(self, caller: Option<Caller>) -> bool {
        match caller {
            _ if !self.knows_owner() || !self.is_taken() => false,
            Some(caller) if caller.holds(self.0.addr()) => false,
            Some(caller) if caller.has_own_thread_state() => true,
            _ => self.has_parked_holder(),
        }
    }

    /// Passes on what libc has said. A robust mutex whose owner has died is taken too.
    #[inline(always)]
    fn record(self, caller: Option<Caller>, code: c_int) -> c_int {
        if let (Some(caller), 0 | libc::EOWNERDEAD) = (caller, code) {
            caller.hold(self.0.addr());
        }
        code
    }

    #[inline(always)]
    pub(super) fn lock(self) -> c_int {
        match Caller::current() {
            // SAFETY: the invariant. No fiber of this thread holds it, or can take it meanwhile.
            None if self.is_free() && self.read(KIND) & INHERITS_PRIORITY == 0 => unsafe {
                real::pthread_mutex_lock(self.0)
            },
            None => self.lock_slowly(),
            Some(caller) => self.lock_in_fiber(caller),
        }
    }

    /// The usual case makes no call, and so saves no register. ThreadSanitizer must see the call.
    #[inline(always)]
    fn lock_in_fiber(self, caller: Caller) -> c_int {
        if let (Some(slot), Some(thread)) = (caller.next_lock_slot(), scheduler::known_id())
            && self.read(KIND) == 0
            && !crate::tools::is_watching_locks()
            && !waiters::may_be_starving(self.0.addr())
            && caller.count_lock_unless_due()
            && self.take_plain(thread)
        {
            slot.fill(self.0.addr());
            return 0;
        }
        self.lock_by_libc(caller)
    }

    /// Does what libc's `trylock` does to a mutex of the default kind.
    #[inline(always)]
    fn take_plain(self, thread: u32) -> bool {
        // SAFETY: the invariant, and these fields are `int`s.
        let field = |offset| unsafe { AtomicU32::from_ptr(self.0.byte_add(offset).cast()) };
        let is_taken = if scheduler::is_alone() {
            self.is_free() && (field(WORD).store(1, Relaxed), true).1
        } else {
            field(WORD).compare_exchange(0, 1, Acquire, Relaxed).is_ok()
        };
        if is_taken {
            field(OWNER).store(thread, Relaxed);
            field(USERS).store(field(USERS).load(Relaxed) + 1, Relaxed);
        }
        is_taken
    }

    #[inline(never)]
    extern "C" fn lock_by_libc(self, caller: Caller) -> c_int {
        if self.read(KIND) == RECURSIVE && !self.is_free() && caller.holds(self.0.addr()) {
            // SAFETY: the invariant. libc only counts one more hold.
            return self.record(Some(caller), unsafe { real::pthread_mutex_lock(self.0) });
        }
        // The usual case needs it.
        scheduler::cached_id();
        count_lock(caller);
        if !self.is_free() || waiters::may_be_starving(self.0.addr()) {
            return self.lock_slowly();
        }
        // In a process with one thread, only libc's `lock` saves the atomic instruction.
        let cannot_block = scheduler::is_alone() && self.read(KIND) & SHARED == 0;
        let take =
            if cannot_block { real::pthread_mutex_lock } else { real::pthread_mutex_trylock };
        // SAFETY: the invariant.
        match unsafe { take(self.0) } {
            EBUSY => self.lock_slowly(),
            code => self.record(Some(caller), code),
        }
    }

    #[inline(never)]
    extern "C" fn lock_slowly(self) -> c_int {
        // SAFETY: the invariant.
        unsafe { self.wait(Until::FOREVER, &|| real::pthread_mutex_lock(self.0)) }
    }

    /// Unlike libc's, it does not let a second fiber into a recursive mutex.
    fn try_if_free(self) -> c_int {
        // SAFETY: the invariant.
        if self.is_taken() { EBUSY } else { unsafe { real::pthread_mutex_trylock(self.0) } }
    }

    /// # Safety
    /// The time is null or readable.
    unsafe fn wait(self, until: Until, block_thread: &dyn Fn() -> c_int) -> c_int {
        let caller = Caller::current();
        caller.filter(|_| !until.is_forever()).inspect(|&it| count_lock(it));
        if caller.is_some_and(|caller| self.knows_owner() && self.is_own(caller)) {
            // libc counts one more hold, or reports the deadlock.
            return self.record(caller, block_thread());
        }
        let code = if waiters::may_be_starving(self.0.addr()) { EBUSY } else { self.try_if_free() };
        if code != EBUSY {
            return self.record(caller, code);
        }
        if caller.is_some_and(|caller| self.take_for_allocator(caller)) {
            return self.record(caller, 0);
        }
        let Some(call) = begin_waiting("pthread_mutex_lock") else {
            if until.is_forever() && self.has_parked_holder() {
                scheduler::stop_if_holder_is_parked(self.subject());
            }
            if self.read(KIND) & INHERITS_PRIORITY != 0 {
                stand_back(self.subject());
            }
            return self.record(caller, block_thread());
        };
        // SAFETY: the caller's contract.
        let deadline = unsafe { until.deadline(call) };
        call.run(|call| match deadline.and_then(|deadline| self.wait_in_line(call, deadline)) {
            Ok(code) => (self.record(caller, code), None),
            Err(error) => (error.0, None),
        })
    }

    /// The first fiber also owns what its thread has locked outside any fiber.
    fn is_own(self, caller: Caller) -> bool {
        caller.holds(self.0.addr())
            || (self.is_taken() && !self.is_anothers(Some(caller)) && self.is_held_on_this_thread())
    }

    /// Gives what libc has said to the last try.
    fn wait_in_line(self, call: Call, deadline: u64) -> Result<c_int> {
        let (mut code, was_first) = (0, Cell::new(false));
        let attempt = |_: &waiters::Line, is_first| {
            was_first.set(is_first);
            code = self.try_if_free();
            match code {
                EBUSY => Attempt::Failed,
                0 | libc::EOWNERDEAD => Attempt::Taken,
                _ => Attempt::TakenAndMore,
            }
        };
        let must_poll = || self.must_be_polled(was_first.get());
        let sleep = sleep_regardless(call, deadline, OnSignal::GoesOn, must_poll);
        call.caller.in_line(self.subject(), |place| place.acquire(attempt, sleep)).map(|()| code)
    }

    /// jemalloc's `malloc` and `free` leave no frame of their own, so one that is linked into the
    /// program is known by its habit of trying a lock just before it waits. In case that was other
    /// code, which may be waiting for a fiber, the thread is blocked only for a second.
    fn take_for_allocator(self, caller: Caller) -> bool {
        if caller.state().last_tried.take() != self.0.addr() {
            return false;
        }
        let mut time = timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the invariant, and the time is writable.
        unsafe {
            libc::clock_gettime(libc::CLOCK_REALTIME, &mut time);
            real::pthread_mutex_timedlock(self.0, &timespec { tv_sec: time.tv_sec + 1, ..time })
                == 0
        }
    }

    #[inline(never)]
    fn try_lock(self, caller: Option<Caller>) -> c_int {
        // jemalloc takes its locks by trying them, and may leave no frame to be found.
        caller.filter(|_| !allocator::is_in_program()).inspect(|&it| count_lock(it));
        // SAFETY: the invariant.
        let attempt = || unsafe { real::pthread_mutex_trylock(self.0) };
        let code = if self.is_anothers(caller) { EBUSY } else { attempt() };
        match caller.filter(|_| code == EBUSY) {
            Some(caller)
                if allocator::is_in_program()
                    && !self.knows_owner()
                    && !scheduler::has_parked_holder(self.0.addr()) =>
            {
                caller.state().last_tried.set(self.0.addr());
            }
            Some(_) => count_failed_try(),
            None => _ = caller.inspect(|caller| caller.state().last_tried.set(0)),
        }
        self.record(caller, code)
    }

    #[inline(always)]
    pub(super) fn unlock(self) -> c_int {
        let key = self.0.addr();
        if Caller::current().is_some_and(|it| !it.let_go_if_newest(key) && !self.let_go(it)) {
            return libc::EPERM;
        }
        // SAFETY: the invariant.
        let code = unsafe { real::pthread_mutex_unlock(self.0) };
        if may_be_awaited(key) {
            waiters::wake_first(key);
        }
        code
    }

    /// False if the mutex is another fiber's, and checks that.
    #[inline(never)]
    fn let_go(self, caller: Caller) -> bool {
        let may_unlock = !self.is_anothers(Some(caller));
        if may_unlock {
            caller.let_go(self.0.addr());
        }
        may_unlock
    }

    fn link(&self) -> &AtomicUsize {
        // SAFETY: the invariant.
        unsafe { AtomicUsize::from_ptr(self.0.byte_add(LINK).cast()) }
    }

    /// Whether it may be released without passing a hook. While it is lent, it is enough that the
    /// first waiter looks, since the next is woken when that one unlocks or gives up.
    fn must_be_polled(self, is_first: bool) -> bool {
        self.read(KIND) & (SHARED | ROBUST) != 0 || (is_first && self.link().load(SeqCst) != 0)
    }

    /// Makes a call in which libc releases the mutex itself and takes it again, as in a wait on a
    /// condition. A waiting fiber is woken beforehand, to find the mutex marked for polling.
    pub(super) fn lend_to_libc(self, call: impl FnOnce() -> c_int) -> c_int {
        if self.read(KIND) & (SHARED | ROBUST) != 0 {
            return call();
        }
        self.link().store(1, Relaxed);
        fence(SeqCst);
        if waiters::may_have_waiters(self.0.addr()) {
            waiters::wake_first(self.0.addr());
        }
        let code = call();
        self.link().store(0, Relaxed);
        code
    }
}
