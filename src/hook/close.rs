//! Closing and replacing a descriptor. Wherever that is done, the scheduler has to hear of it, and
//! so do those who wait for a lock on the file.

use core::ffi::c_int;

use super::errno::{self, check};
use super::handlers::is_in_handler;
use super::{file_lock, fork, scheduler};

hooks! {
    fn close(fd: c_int) -> c_int { always close_real(fd) }
    fn dup2(from: c_int, to: c_int) -> c_int {
        always duplicate(from, to, || real::dup2(from, to))
    }
    fn dup3(from: c_int, to: c_int, flags: c_int) -> c_int {
        always match flags & !libc::O_CLOEXEC {
            0 => duplicate(from, to, || real::dup3(from, to, flags)),
            _ => real::dup3(from, to, flags),
        }
    }
}

/// Closes a descriptor of the kernel's, also in a simulation.
pub(super) fn close_real(fd: c_int) -> c_int {
    // SAFETY: the descriptor is the caller's to close.
    let close = || unsafe { real::close(fd) };
    if scheduler::is_simulated() {
        return close();
    }
    retire(fd, close, || scheduler::close(fd).map(|()| 0))
}

fn duplicate(from: c_int, to: c_int, call: impl Fn() -> c_int) -> c_int {
    // SAFETY: this command takes no argument.
    if from == to || unsafe { super::real::fcntl(from, libc::F_GETFD, 0) } == -1 {
        return call();
    }
    retire(to, &call, || scheduler::replace(to, || check(call())))
}

/// Calls `ending_waits` where the scheduler can be used, and otherwise `bare`.
fn retire(
    fd: c_int,
    bare: impl FnOnce() -> c_int,
    ending_waits: impl FnOnce() -> errno::Result<c_int>,
) -> c_int {
    if fork::is_vfork_child() {
        return bare();
    }
    file_lock::releasing(fd, || {
        if is_in_handler() {
            scheduler::forget(fd);
            bare()
        } else {
            errno::reply(ending_waits)
        }
    })
}
