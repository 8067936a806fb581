//! Locks for any thread
//!
//! A mutex, a condition variable and a semaphore that fibers of any schedulers, and plain threads,
//! may share. Each is ready when it is zeroed, allocates nothing, and needs no clean-up. It must
//! not be moved while it is held or waited for.
//!
//! In a fiber the waits follow the rules of the blocking calls, and one that fails has taken
//! nothing. Elsewhere they block the thread. A fiber that waits is idle, never deadlocked, and
//! needs no hold. Unlocking, signalling and releasing never fail and never switch, also in a
//! cancelled fiber.
//!
//! Waiters are served in order. A caller that finds the lock free may go first, but not once the
//! oldest waiter has been passed over after a millisecond, so no waiter starves. A deadline of 0
//! still takes a free lock, until that waiter has been passed over 64 times. Fibers whose thread
//! does not run them for 10 ms after their turn has come may be overtaken by other threads'
//! waiters.

use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;

use crate::ptr::{Ptr, Size};
use crate::sched::driver::{System, system};
use crate::sched::fiber::{Executor, Fiber, Phase};
use crate::sched::report::dump::report_running;
use crate::sched::scheduler::holders::stop_if_holder_is_parked;
use crate::sched::seam;
use crate::sched::sync::locks::{self, Mutex, Semaphore};
use crate::sched::sync::waiters::{self, Place, Subject};
use crate::sched::sys::thread::{cached_id, known_id};
use crate::sched::sys::{Errno, Result, ToC, keeping_errno};
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::unlikely;
use crate::tools;

#[repr(C)]
pub struct SchedMutex {
    pub reserved: MaybeUninit<[u32; 2]>,
}

#[repr(C)]
pub struct SchedCond {
    pub reserved: MaybeUninit<[u32; 2]>,
}

/// It starts with no permits.
#[repr(C)]
pub struct SchedSemaphore {
    pub reserved: MaybeUninit<[usize; 1]>,
}

const _: () = assert!(size_of::<Mutex>() == size_of::<SchedMutex>());
const _: () = assert!(size_of::<Semaphore>() == size_of::<SchedSemaphore>());

/// The scheduler also makes callbacks on the stack of a fiber that is blocking or ending.
#[inline(always)]
fn running_fiber() -> Option<Ptr<Fiber>> {
    Fiber::current().filter(|fiber| fiber.state.phase() == Phase::Running)
}

fn in_line(subject: Subject, body: impl FnOnce(Ptr<Place>) -> Result<()>) -> Result<()> {
    // SAFETY: a lock is alive while somebody waits for it.
    let result = keeping_errno(|| unsafe { Place::with(subject, running_fiber(), body) });
    running_fiber().map_or(result, |fiber| fiber.conclude(result))
}

/// Fails a call that only tries, if it would keep a waiter from the lock for good. Clean-up after a
/// cancel or a pushed deadline is let through.
fn stand_back(key: usize, deadline: u64) -> Result<()> {
    if deadline != 0 || running_fiber().is_some_and(|fiber| fiber.interruption().is_some()) {
        return Ok(());
    }
    let is_real = Executor::running().is_none_or(|it| it.keeps_real_time());
    let is_reserved = waiters::is_reserved(key, is_real.then(|| system().now()));
    if is_reserved { Err(Errno::TIMEDOUT) } else { Ok(()) }
}

/// Tries again after a few pauses, while the holder is on another thread and nobody else waits. The
/// first is long, so that the holder gets many turns while the mutex is in its cache.
fn spin_for(mutex: Ptr<Mutex>) -> bool {
    const PAUSES: [u32; 12] = [192, 4, 4, 4, 8, 8, 8, 16, 16, 16, 32, 32];
    let is_worth_it = |_: &u32| {
        mutex.thread.load(Relaxed) != cached_id() && !waiters::may_have_waiters(mutex.key())
    };
    PAUSES.into_iter().take_while(is_worth_it).any(|count| {
        (0..count).for_each(|_| core::hint::spin_loop());
        mutex.is_free() && mutex.try_lock()
    })
}

/// Stops the program, or warns, if a wait for the mutex could never end by itself.
fn check_holder(mutex: Ptr<Mutex>, subject: Subject) {
    match running_fiber() {
        Some(fiber) if fiber.held.contains(mutex.key()) && !fiber.may_be_refused() => {
            let key = mutex.key();
            let line = format_args!("waits for mutex {key:#x}, which it holds itself");
            report_running(fiber, line, |_| true);
        }
        // A simulated pool thread belongs to its host as the scheduler's thread does.
        None if seam::is_simulated() && Executor::running().is_none() => {}
        None => stop_if_holder_is_parked(subject),
        Some(_) => {}
    }
}

#[inline(always)]
fn record_holder(mutex: Ptr<Mutex>, fiber: Option<Ptr<Fiber>>) {
    mutex.thread.store(cached_id(), Relaxed);
    fiber.inspect(|fiber| fiber.hold(mutex.key()));
}

/// `sleep` is `Place::sleep`, or the form that no cancel ends.
#[inline(never)]
fn wait_for_mutex(
    mutex: Ptr<Mutex>,
    deadline: u64,
    sleep: fn(Ptr<Place>, u64) -> Result<()>,
) -> Result<()> {
    /// # Safety
    /// `address` is that of a live mutex.
    unsafe fn holding_thread(address: usize) -> u32 {
        // SAFETY: the address is that of the mutex.
        let mutex =
            unsafe { Ptr::<Mutex>::from_raw(core::ptr::with_exposed_provenance_mut(address)) };
        if mutex.is_free() { 0 } else { mutex.thread.load(Relaxed) }
    }
    let fiber = running_fiber();
    let subject =
        Subject { holding_thread: Some(holding_thread), ..Subject::new("mutex", mutex.as_raw()) };
    let is_taken = mutex.is_free() && mutex.try_lock();
    if !(is_taken || deadline != 0 && spin_for(mutex)) {
        stand_back(mutex.key(), deadline)?;
        if deadline == XCO_FOREVER && mutex.thread.load(Relaxed) == cached_id() {
            check_holder(mutex, subject);
        }
        in_line(subject, |place| mutex.lock(place, |place| sleep(place, deadline)))?;
    }
    record_holder(mutex, fiber);
    Ok(())
}

/// Locks the mutex, which is not recursive. One that is free is always taken, also by a fiber that
/// is cancelled or past a deadline, so that clean-up can give things back. A fiber does not yield
/// for fairness while it holds one.
///
/// If code that cannot be parked, such as a callback, would wait for ever for a mutex that a fiber
/// of its own thread holds, the program stops with a message that names both.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_mutex_lock(mutex: Ptr<SchedMutex>, deadline: u64) -> c_int {
    // SAFETY: the struct is storage for one.
    let mutex = unsafe { mutex.cast::<Mutex>() };
    // This path makes no call, and so saves no register.
    if let Some(fiber) = running_fiber()
        && let (Some(slot), Some(thread)) = (fiber.held.next_slot(), known_id())
        && !fiber.is_yield_due()
        && !tools::is_watching_locks()
        && mutex.take()
    {
        mutex.thread.store(thread, Relaxed);
        slot.fill(mutex.key());
        fiber.add_to_streak();
        return 0;
    }
    lock_slowly(mutex, deadline)
}

#[inline(never)]
extern "C" fn lock_slowly(mutex: Ptr<Mutex>, deadline: u64) -> c_int {
    if let Some(fiber) =
        running_fiber().filter(|it| !it.may_be_refused() || it.interruption().is_none())
    {
        fiber.be_fair_regardless(deadline);
    }
    if unlikely(!mutex.is_free() || !mutex.try_lock()) {
        return wait_for_mutex(mutex, deadline, Ptr::<Place>::sleep).to_c();
    }
    record_holder(mutex, running_fiber());
    0
}

/// Unlocks the mutex. One that is not locked stops the program.
///
/// # Safety
/// The caller has locked it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_mutex_unlock(mutex: Ptr<SchedMutex>) {
    // SAFETY: the struct is storage for one.
    let mutex = unsafe { mutex.cast::<Mutex>() };
    Fiber::current().inspect(|fiber| fiber.let_go(mutex.key()));
    if unlikely(!mutex.unlock()) {
        misuse!("xco_sched_mutex_unlock", "the mutex is not locked");
    }
}

/// Unlocks the mutex, waits for a signal, and locks the mutex again. Whatever the result, it
/// returns with the mutex held, however long that takes. A wait that fails has used up no signal.
/// What was signalled may no longer hold by then, so test it in a loop.
///
/// # Safety
/// The caller has locked the mutex.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_cond_wait(
    cond: Ptr<SchedCond>,
    mutex: Ptr<SchedMutex>,
    deadline: u64,
) -> c_int {
    if let Some(error) = running_fiber().and_then(|fiber| fiber.refusal()) {
        return error.to_c();
    }
    // SAFETY: the caller's contract, and the struct is storage for a mutex.
    let (unlock, mutex) = unsafe { (|| xco_sched_mutex_unlock(mutex), mutex.cast::<Mutex>()) };
    if mutex.is_free() {
        misuse!("xco_sched_cond_wait", "the mutex is not locked");
    }
    let waited = in_line(Subject::new("condition", cond.as_raw()), |place| {
        locks::wait_for_signal(place, unlock, |place| place.sleep(deadline))
    });
    // A deadline that has passed must not let a loop of these keep the thread.
    running_fiber().inspect(|fiber| fiber.be_fair_regardless(deadline));
    wait_for_mutex(mutex, XCO_FOREVER, Ptr::sleep_regardless).and(waited).to_c()
}

/// Wakes the waiter that has waited longest, if there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_cond_signal(cond: Ptr<SchedCond>) {
    locks::signal(cond.as_raw().addr(), 1);
}

/// Wakes every waiter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_cond_broadcast(cond: Ptr<SchedCond>) {
    locks::signal(cond.as_raw().addr(), usize::MAX);
}

/// Takes one permit, and waits until there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_semaphore_acquire(
    semaphore: Ptr<SchedSemaphore>,
    deadline: u64,
) -> c_int {
    // SAFETY: the struct is storage for one.
    let semaphore = unsafe { semaphore.cast::<Semaphore>() };
    if let Some(Err(error)) = running_fiber().map(|_| Fiber::calling_fairly(deadline)) {
        return error.to_c();
    }
    if semaphore.try_acquire() {
        return 0;
    }
    let subject = Subject::new("semaphore", semaphore.as_raw());
    let acquire = |place| semaphore.acquire(place, |place| place.sleep(deadline));
    stand_back(subject.key, deadline).and_then(|()| in_line(subject, acquire)).to_c()
}

/// Adds `permits`. The count stops at `SIZE_MAX`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_semaphore_release(
    semaphore: Ptr<SchedSemaphore>,
    permits: Size,
) {
    // SAFETY: the struct is storage for one.
    unsafe { semaphore.cast::<Semaphore>() }.release(permits);
}
