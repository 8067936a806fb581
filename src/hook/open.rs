//! Opening a file: at once if its path is cached and local, and otherwise on the pool.

use core::ffi::{CStr, c_char, c_int, c_uint};
use core::mem::MaybeUninit;

use libc::{AT_FDCWD, O_NONBLOCK};

use super::call::{Call, Pauses};
use super::descriptor::{Descriptor, Unclaimed};
use super::errno::{Errno, Result, check};
use super::real::fcntl;
use super::scheduler::{Status, open_now};

hooks! {
    fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        on_fiber |call| open_at(call, AT_FDCWD, path, flags, mode)
    }
    fn openat(folder: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        on_fiber |call| open_at(call, folder, path, flags, mode)
    }
}

/// # Safety
/// `path` is null or a C string.
unsafe fn open_at(
    call: Call,
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mode: c_uint,
) -> Result<c_int> {
    let base = Descriptor::new(folder);
    // SAFETY: the caller lends us the path.
    unsafe {
        let open = |flags| {
            base.ensure_open()?;
            let file = Unclaimed(check(real::openat(folder, path, flags, mode))?);
            // Later calls on that file system may then do without the pool.
            let _ = Status::of(file.0).map(|status| status.learn(file.0));
            Ok(file)
        };
        // /proc needs no disk, and /proc/thread-self must mean the caller's thread.
        if path.is_null() || CStr::from_ptr(path).to_bytes().starts_with(b"/proc/thread-self") {
            return open(flags).map(Unclaimed::claim);
        }
        // Opening one end of a FIFO waits for the other, perhaps for ever: no job for the pool.
        let waits_for_peer =
            flags & (O_NONBLOCK | libc::O_PATH) == 0 && flags & libc::O_ACCMODE != libc::O_RDWR;
        if let Some(opened) = open_now(folder, CStr::from_ptr(path), flags, mode) {
            if !call.is_pool_alike() {
                call.keep_the_thread();
            }
            let (file, kind) = opened?;
            let awaits_writer = waits_for_peer && kind == libc::S_IFIFO;
            return finish(call, Unclaimed(file.release()), flags, awaits_writer);
        }
        let work = || (!waits_for_peer || !is_fifo(folder, path)).then(|| open(flags));
        // gcc's sanitizers open the program's files like this in the middle of a report, when they
        // hold the lock that starting a pool thread needs.
        let may_be_report = crate::tools::present() && flags == libc::O_RDONLY | libc::O_CLOEXEC;
        let opened = if may_be_report || !call.is_pool_alike() {
            // Another fiber must not run with credentials that this one has taken for one call.
            call.keep_the_thread();
            work()
        } else {
            call.offload(work)
        };
        opened.map_or_else(|| open_fifo(call, flags, open), |it| it.map(Unclaimed::claim))
    }
}

/// # Safety
/// `path` is a C string.
unsafe fn is_fifo(folder: c_int, path: *const c_char) -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the caller lends us the path, and `fstatat` fills in the status when it succeeds.
    unsafe {
        libc::fstatat(folder, path, status.as_mut_ptr(), 0) == 0
            && status.assume_init().st_mode & libc::S_IFMT == libc::S_IFIFO
    }
}

fn open_fifo(call: Call, flags: c_int, open: impl Fn(c_int) -> Result<Unclaimed>) -> Result<c_int> {
    let fifo = Pauses::new(call).until(|| match open(flags | O_NONBLOCK) {
        Err(Errno(libc::ENXIO)) => None,
        result => Some(result),
    })?;
    finish(call, fifo, flags, true)
}

/// Makes a file that has been opened with `O_NONBLOCK` look as if it had been opened with `flags`.
fn finish(call: Call, file: Unclaimed, flags: c_int, is_waiting_fifo: bool) -> Result<c_int> {
    if is_waiting_fifo && flags & libc::O_ACCMODE == libc::O_RDONLY {
        let fifo = Descriptor::new(file.0);
        Pauses::new(call).until(|| has_had_writer(fifo).then_some(Ok(())))?;
    }
    if flags & (O_NONBLOCK | libc::O_PATH) == 0 {
        // SAFETY: this command takes an integer. `O_ASYNC` has no effect in `open`.
        check(unsafe { fcntl(file.0, libc::F_SETFL, (flags & !libc::O_ASYNC) as usize) })?;
    }
    Ok(file.claim())
}

/// `poll` shows a writer that has written or gone. A silent one is found by `tee`, which reads
/// without consuming, and gives 0 only if there is no writer.
fn has_had_writer(fifo: Descriptor) -> bool {
    let mut ends = [0; 2];
    // SAFETY: there is room for two descriptors.
    unsafe {
        fifo.ready(libc::POLLIN) != 0
            || libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC) == 0 && {
                let ends = ends.map(Unclaimed);
                libc::tee(fifo.fd, ends[1].0, 1, libc::SPLICE_F_NONBLOCK) != 0
            }
    }
}
