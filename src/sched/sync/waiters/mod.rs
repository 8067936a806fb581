//! The table of waiters: for any address, the fibers and threads that wait on it, in order.
//!
//! It does for fibers what futexes do for threads. A lock is a word of the program's, and comes
//! here only when somebody has to wait. Waking needs just the address, so whoever unlocks never
//! touches a lock that another thread may already have freed.
//!
//! | File | Job |
//! |---|---|
//! | `line` | A bucket, and the line of waiters for each key in it |
//! | `protocol` | Waiting for a lock, and waiting for a signal |
//! | `place` | How a fiber or a thread sleeps, and is woken from any thread |
//! | `overtake` | Getting past a waiter whose thread does not run it |
//!
//! The first two know nothing of fibers, and tests/loom compiles them.

mod line;
mod overtake;
mod place;
mod protocol;

use core::cell::Cell;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence, fence};

use self::line::{BUCKET_BITS, Bucket, hash};
pub(crate) use self::line::{Line, Waiter};
pub(crate) use self::place::{Place, Subject};
pub(crate) use self::protocol::Attempt;
use self::protocol::MOST_TRIES;
use crate::sched::sys::{SpinLock, fork};

/// What `notify` is given if it may be running in a signal handler, and so must not touch its own
/// thread's scheduler.
const BY_POST: usize = 1;

struct Table([Bucket; 1 << BUCKET_BITS]);

// SAFETY: each bucket has its own lock.
unsafe impl Sync for Table {}

static TABLE: Table = Table(
    [const {
        let root = SpinLock::new(Cell::new(None));
        Bucket { root, waiting: AtomicUsize::new(0), starving: AtomicUsize::new(0) }
    }; _],
);

/// Keys that differ only in their lowest bit share a bucket, so one look covers a lock's two lines.
#[inline(always)]
fn index_of(key: usize) -> usize {
    (hash(key & !1) >> (u64::BITS - BUCKET_BITS)) as usize
}

/// Call it after releasing a lock with an atomic read-modify-write, to be sure that
/// `may_have_waiters` sees whoever has found the lock taken. On x86-64 that is a full barrier
/// already.
#[inline(always)]
pub(crate) fn fence_after_release() {
    if cfg!(target_arch = "x86_64") { compiler_fence(SeqCst) } else { fence(SeqCst) }
}

/// False if nobody waits on `key`.
#[inline(always)]
pub(crate) fn may_have_waiters(key: usize) -> bool {
    TABLE.0[index_of(key)].waiting.load(Relaxed) != 0
}

/// False if nobody is starving for the lock at `key`, so that the caller may go first.
#[inline(always)]
pub(crate) fn may_be_starving(key: usize) -> bool {
    TABLE.0[index_of(key)].starving.load(Relaxed) != 0
}

thread_local_word! {
    /// Whether this thread may hold a bucket's lock.
    static IS_INSIDE;
    fn is_inside_address;
}

thread_local_word! {
    /// Each bit stands for the buckets whose index leaves that remainder, in which a signal handler
    /// has had somebody to wake while the thread was inside.
    static MISSED;
    fn missed_address;
}

const GROUPS: usize = usize::BITS as usize;

fn own_word(address: *mut usize) -> &'static AtomicUsize {
    // SAFETY: only this thread and its signal handlers use these two words, during one call.
    unsafe { AtomicUsize::from_ptr(address) }
}

/// Runs `body`, which locks a bucket, and then does what signal handlers could not do meanwhile.
fn inside<R>(body: impl FnOnce() -> R) -> R {
    let (is_inside, missed) = (own_word(is_inside_address()), own_word(missed_address()));
    is_inside.store(1, Relaxed);
    compiler_fence(SeqCst);
    let result = body();
    compiler_fence(SeqCst);
    is_inside.store(0, Relaxed);
    compiler_fence(SeqCst);
    if missed.load(Relaxed) != 0 {
        wake_groups(missed.swap(0, Relaxed));
    }
    result
}

#[cold]
fn wake_groups(groups: usize) {
    for (index, bucket) in TABLE.0.iter().enumerate() {
        if groups >> (index % GROUPS) & 1 != 0 {
            inside(|| bucket.wake_all()).notify(BY_POST);
        }
    }
}

fn visit<R>(key: usize, how: usize, body: impl FnOnce(&Line) -> R) -> R {
    let (result, woken) = inside(|| TABLE.0[index_of(key)].with_line(key, body));
    woken.notify(how);
    result
}

/// Runs `body`, which must not block, with the line for `key` locked. It never switches.
pub(crate) fn with_line<R>(key: usize, body: impl FnOnce(&Line) -> R) -> R {
    visit(key, 0, body)
}

/// `with_line` for a call that is safe in a signal handler, on a line in which only fibers wait. If
/// the handler has interrupted a use of the table, it gives `None`, and the whole line is woken
/// when that use ends.
pub(crate) fn with_line_from_anywhere<R>(key: usize, body: impl FnOnce(&Line) -> R) -> Option<R> {
    if own_word(is_inside_address()).load(Relaxed) == 0 {
        return Some(visit(key, BY_POST, body));
    }
    own_word(missed_address()).fetch_or(1 << (index_of(key) % GROUPS), Relaxed);
    None
}

/// Lets the first waiter for a lock that has just been released try to take it.
#[inline(never)]
pub(crate) fn wake_first(key: usize) {
    with_line(key, |line| line.wake_first());
}

/// Whether the first waiter has lost so often that even a mere try must leave the lock to it. `now`
/// is the real time, if the caller knows it.
pub(crate) fn is_reserved(key: usize, now: Option<u64>) -> bool {
    may_be_starving(key)
        && with_line(key, |line| {
            now.and_then(|now| line.overtake_if_stalled(now));
            line.is_starving() && line.first().is_some_and(|it| it.tries.get() > MOST_TRIES)
        })
}

/// Empties the table, since those who wait in it do not run in a forked child.
///
/// # Safety
/// The process has one thread.
pub(crate) unsafe extern "C" fn forget_all() {
    for bucket in &TABLE.0 {
        // SAFETY: the caller's contract.
        if unsafe { bucket.root.unlock_for_lost_thread() } || bucket.waiting.load(Relaxed) != 0 {
            bucket.root.lock().set(None);
            bucket.waiting.store(0, Relaxed);
            bucket.starving.store(0, Relaxed);
        }
    }
}

fn watch_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.load(Relaxed) {
        IS_WATCHING.store(fork::call_in_each_child(forget_all).is_ok(), Relaxed);
    }
}
