//! Opening a file, on the pool.

use core::ffi::{CStr, c_char, c_int, c_uint};
use core::mem::MaybeUninit;

use libc::{AT_FDCWD, O_NONBLOCK};

use super::call::{Call, Pauses};
use super::descriptor::{Descriptor, Unclaimed};
use super::errno::{Errno, Result, check};
use super::real::fcntl;

hooks! {
    fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        on_fiber |call| open_at(call, AT_FDCWD, path, flags, mode)
    }
    fn openat(folder: c_int, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
        on_fiber |call| open_at(call, folder, path, flags, mode)
    }
}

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
            check(real::openat(folder, path, flags, mode)).map(Unclaimed)
        };
        // /proc needs no disk, and /proc/thread-self must mean the caller's thread.
        if path.is_null() || CStr::from_ptr(path).to_bytes().starts_with(b"/proc/thread-self") {
            return open(flags).map(Unclaimed::claim);
        }
        // Opening one end of a FIFO waits for the other, perhaps for ever: no job for the pool.
        let waits_for_peer =
            flags & (O_NONBLOCK | libc::O_PATH) == 0 && flags & libc::O_ACCMODE != libc::O_RDWR;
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
        opened.unwrap_or_else(|| open_fifo(call, flags, open)).map(Unclaimed::claim)
    }
}

unsafe fn is_fifo(folder: c_int, path: *const c_char) -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: the caller lends us the path, and `fstatat` fills in the status when it succeeds.
    unsafe {
        libc::fstatat(folder, path, status.as_mut_ptr(), 0) == 0
            && status.assume_init().st_mode & libc::S_IFMT == libc::S_IFIFO
    }
}

fn open_fifo(
    call: Call,
    flags: c_int,
    open: impl Fn(c_int) -> Result<Unclaimed>,
) -> Result<Unclaimed> {
    let fifo = Pauses::new(call).until(|| match open(flags | O_NONBLOCK) {
        Err(Errno(libc::ENXIO)) => None,
        result => Some(result),
    })?;
    let descriptor = Descriptor::new(fifo.0);
    if flags & libc::O_ACCMODE == libc::O_RDONLY {
        Pauses::new(call).until(|| has_had_writer(descriptor).then_some(Ok(())))?;
    }
    // SAFETY: this command takes an integer.
    check(unsafe { fcntl(fifo.0, libc::F_SETFL, (descriptor.flags()? & !O_NONBLOCK) as usize) })?;
    Ok(fifo)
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
