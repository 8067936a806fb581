//! Noticing that a thread has changed what Linux keeps for each thread: its user for the file
//! system, its capabilities, its directory or its namespaces. A pool thread that started earlier
//! does not share the change, and one that started meanwhile keeps it for good.

use core::cell::Cell;
use core::ffi::{c_int, c_long, c_void};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::call::Call;
use super::scheduler::threads_started;

macro_rules! changes {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        hooks! {$(
            fn $name($($argument: $type),*) -> c_int {
                always {
                    note_change();
                    real::$name($($argument),*)
                }
            }
        )*}
    };
}

changes! {
    setfsuid(user: libc::uid_t);
    setfsgid(group: libc::gid_t);
    capset(header: *mut c_void, data: *const c_void);
    unshare(flags: c_int);
    setns(fd: c_int, kind: c_int);
}

/// As system calls, these change only the calling thread. libc's `setuid` changes them all.
pub(super) const SYSTEM_CALLS: [c_long; 13] = [
    libc::SYS_setfsuid,
    libc::SYS_setfsgid,
    libc::SYS_capset,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_setuid,
    libc::SYS_setgid,
    libc::SYS_setreuid,
    libc::SYS_setregid,
    libc::SYS_setresuid,
    libc::SYS_setresgid,
    libc::SYS_setgroups,
    libc::SYS_landlock_restrict_self,
];

static CHANGES: AtomicU64 = AtomicU64::new(0);

pub(super) fn note_change() {
    CHANGES.fetch_add(1, Relaxed);
}

/// How many changes there had been, and how many pool threads in the process, at a time when a
/// scheduler had no such thread.
pub(super) struct Changes {
    count: Cell<u64>,
    pool_threads: u64,
}

impl Default for Changes {
    fn default() -> Self {
        Self { count: Cell::new(CHANGES.load(Relaxed)), pool_threads: threads_started() }
    }
}

impl Call {
    /// Whether the pool's threads are sure to have the caller's credentials. A server that changes
    /// them once, as it starts, keeps the use of its pool.
    pub(super) fn is_pool_alike(self) -> bool {
        let (changes, count) = (&self.caller.sched_state().changes, CHANGES.load(Relaxed));
        if changes.pool_threads == threads_started() {
            changes.count.set(count);
        }
        changes.count.get() == count
    }
}
