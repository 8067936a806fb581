//! Closing and replacing a descriptor. Wherever that is done, the scheduler has to hear of it.

use core::ffi::c_int;

use super::errno::{self, check};
use super::{scheduler, signals};

hooks! {
    fn close(fd: c_int) -> c_int {
        always if signals::is_in_handler() {
            scheduler::forget(fd);
            real::close(fd)
        } else {
            errno::reply(|| scheduler::close(fd).map(|()| 0))
        }
    }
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

fn duplicate(from: c_int, to: c_int, call: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: this command takes no argument.
    let replaces = from != to && unsafe { super::real::fcntl(from, libc::F_GETFD, 0) } != -1;
    if replaces && !signals::is_in_handler() {
        return errno::reply(|| scheduler::replace(to, || check(call())));
    }
    if replaces {
        scheduler::forget(to);
    }
    call()
}
