//! Descriptors
//!
//! The I/O calls take plain descriptors, and follow the rules of the blocking calls. One that the
//! library made, or adopted, is non-blocking and close-on-exec, costs no system call per wait, and
//! may move between schedulers. It must be closed with `xco_io_close`.
//!
//! Any other descriptor works too, blocking or not, for a few more system calls each time. Its
//! flags are left as they were, and it may be closed with `close` while nobody waits on it.

use core::ffi::c_int;

use crate::sched::driver::{System, system};
use crate::sched::scheduler::{close, disown};
use crate::sched::sys::ToC;

/// Makes a descriptor the library's own, as if it had made it.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_adopt(fd: c_int) -> c_int {
    system().adopt(fd).to_c()
}

/// The reverse of `xco_io_adopt`, for a descriptor that other code will close with `close`. It
/// becomes blocking, and stays close-on-exec. One that is not the library's is left as it is. Fails
/// with `-EBUSY` while a call or an op on this thread is using it, and with `-EINVAL` for a
/// descriptor from `xco_io_catch_signals`.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_disown(fd: c_int) -> c_int {
    disown(fd).to_c()
}

/// Closes any descriptor, and ends with `-EBADF` all waits on it in this thread's schedulers. It
/// never switches, so it works outside a fiber, in a cancelled one and in a callback.
#[unsafe(no_mangle)]
pub extern "C" fn xco_io_close(fd: c_int) -> c_int {
    close(fd).to_c()
}

/// Makes a pipe, and stores its reading end in `fds[0]` and its writing end in `fds[1]`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_pipe(fds: *mut c_int) -> c_int {
    // SAFETY: the caller has room for two.
    system().pipe().map(|ends| unsafe { fds.cast::<[c_int; 2]>().write(ends) }).to_c()
}
