//! Waiting for a lock on a file.
//!
//! The kernel does not announce that one is free, and on the pool the wait could not be cancelled.
//! So a waiter tries again after a pause, or as soon as this process may have released the lock.

use core::ffi::c_int;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use libc::off_t;

use super::call::{Call, Pauses, count_failed_try};
use super::descriptor::Descriptor;
use super::errno::{self, Errno, Result, check};
use super::handlers::OnSignal;
use super::scheduler::{Place, Subject, waiters};

hooks! {
    fn flock(fd: c_int, operation: c_int) -> c_int {
        always {
            let attempt = || real::flock(fd, operation | libc::LOCK_NB);
            if operation & (libc::LOCK_NB | libc::LOCK_UN) != 0 {
                return try_once(fd, attempt);
            }
            lock("flock", fd, || hash_of(operation), attempt, || real::flock(fd, operation))
        }
    }
    fn lockf(fd: c_int, command: c_int, length: off_t) -> c_int {
        always {
            let as_asked = || real::lockf(fd, command, length);
            if command != libc::F_LOCK {
                return try_once(fd, as_asked);
            }
            let request = || hash_of((libc::lseek(fd, 0, libc::SEEK_CUR), length));
            lock("lockf", fd, request, || real::lockf(fd, libc::F_TLOCK, length), as_asked)
        }
    }
    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int {
        always match command {
            libc::F_SETLKW => lock_record(fd, (command, libc::F_SETLK), argument),
            libc::F_OFD_SETLKW => lock_record(fd, (command, libc::F_OFD_SETLK), argument),
            libc::F_SETLK | libc::F_OFD_SETLK | libc::F_GETLK | libc::F_OFD_GETLK => {
                try_once(fd, || real::fcntl(fd, command, argument))
            }
            _ => real::fcntl(fd, command, argument),
        }
    }
}

/// How many fibers of the process wait. While none does, releasing a lock costs nothing more.
static WAITERS: AtomicUsize = AtomicUsize::new(0);

/// A release looks at this many waiters, and wakes one for each lock that they want.
const MOST_LOOKED_AT: usize = 64;

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// The key of the file's line. No address has its top bit set.
fn key_of(file: Descriptor) -> Result<usize> {
    file.status().map(|status| hash_of((status.st_dev, status.st_ino)) as usize | 1 << 63)
}

fn wake_waiters(key: usize) {
    let (mut seen, mut count) = ([0; MOST_LOOKED_AT], 0);
    waiters::with_line_from_anywhere(key, |line| {
        line.release(|request| {
            let is_new = !seen[..count].contains(&request);
            *seen.get_mut(count)? = request;
            count += 1;
            Some(is_new)
        })
    });
}

/// Makes a call that may release a lock on the file. It is safe in a signal handler.
#[inline]
pub(super) fn releasing(fd: c_int, call: impl FnOnce() -> c_int) -> c_int {
    if WAITERS.load(Relaxed) == 0 {
        return call();
    }
    errno::reply(|| {
        let key = key_of(Descriptor::new(fd));
        check(call()).inspect(|_| _ = key.map(wake_waiters))
    })
}

#[inline(never)]
fn try_once(fd: c_int, attempt: impl FnOnce() -> c_int) -> c_int {
    let result = releasing(fd, attempt);
    count_failed_try();
    result
}

/// # Safety
/// `record` is the address of a `struct flock`, as for `fcntl`.
#[inline(never)]
unsafe fn lock_record(fd: c_int, (waiting, trying): (c_int, c_int), record: usize) -> c_int {
    // SAFETY: the caller lends us the record, and it is read only once the kernel has accepted it.
    unsafe {
        let request = || {
            let record = &*(record as *const libc::flock);
            hash_of((record.l_type, record.l_whence, record.l_start, record.l_len))
        };
        let attempt = || real::fcntl(fd, trying, record);
        lock("fcntl", fd, request, attempt, || real::fcntl(fd, waiting, record))
    }
}

/// `request` tells apart the locks that can be wanted on one file.
fn lock(
    function: &'static str,
    fd: c_int,
    request: impl Fn() -> u64,
    attempt: impl Fn() -> c_int,
    block_thread: impl FnOnce() -> c_int,
) -> c_int {
    let Some(call) = Call::begin(function) else { return releasing(fd, block_thread) };
    let (file, mut pauses) = (Descriptor::new(fd), Pauses::new(call));
    call.run(|call| {
        loop {
            file.ensure_open()?;
            // Taking a lock wakes the next waiter, which may be able to share it.
            match check(releasing(fd, &attempt)) {
                Err(Errno::AGAIN | Errno(libc::EACCES)) => {}
                result => return result,
            }
            WAITERS.fetch_add(1, Relaxed);
            let paused = pause(call, file, request() as u32, pauses.next_length());
            WAITERS.fetch_sub(1, Relaxed);
            paused?;
        }
    })
}

/// The more fibers wait for the file, the longer each pauses, and no two for the same time. So
/// together they try about as often as a few would, and at even intervals.
fn pause(call: Call, file: Descriptor, tag: u32, length: u64) -> Result<()> {
    let key = key_of(file)?;
    let subject = Subject { key, tag, ..Subject::new("a lock on a file", core::ptr::null::<()>()) };
    let end = core::cell::Cell::new(0);
    let set_end = |line: &waiters::Line| {
        end.set(call.deadline(length + length * (line.length() as u64 - 1) / 4));
        true
    };
    // It ends the wait, also if nobody has taken this waiter out of the line.
    let sleep = |place: crate::ptr::Ptr<Place>| {
        call.wait(end.get(), OnSignal::MayRestart, |until| place.sleep(until))?;
        Err(Errno::AGAIN)
    };
    match call.caller.in_line(subject, |place| place.wait(set_end, sleep)) {
        Err(Errno::AGAIN) => Ok(()),
        result => result,
    }
}
