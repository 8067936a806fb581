//! A whole program
//!
//! ```c
//! int main(int argc, char **argv) {
//!     return xco_sched_main(serve, argv[1], 0, NULL) < 0;    // on every CPU
//! }
//! ```

use core::ffi::{c_int, c_void};

use crate::ptr::Size;
use crate::sched::scheduler::options::{self, FiberFn, SchedOptions};
use crate::sched::scheduler::{Sched, team};
use crate::sched::sys::{Errno, ToC};

/// Runs `body(arg)` as a fiber on each of `threads` new schedulers, or with 0, on one for each CPU
/// that the process may use. The calling thread runs the first. `options` may be NULL.
///
/// It returns when none of them has anything left to do, with everything freed. The first failure
/// of a `body` cancels every fiber on all of them, and is the result; a deadlock does the same with
/// `-EDEADLK`. Otherwise the result is 0. Every `body` runs, unless the schedulers and threads
/// cannot all be made, and then none does. A cancelled one that returns `-ECANCELED` has not failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_main(
    body: FiberFn,
    arg: *mut c_void,
    threads: Size,
    options: *const SchedOptions,
) -> c_int {
    let Some(body) = body else { return Errno::INVAL.to_c() };
    // SAFETY: the caller's contract.
    unsafe { options::read(options).and_then(|options| team::run(body, arg, threads, &options)) }
        .to_c()
}

/// Which thread of `xco_sched_main` this is, from 0. Anywhere else it is 0.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_index() -> Size {
    Sched::running().map_or(0, |sched| sched.place.get().index)
}

/// How many threads this `xco_sched_main` has. Anywhere else it is 1.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_count() -> Size {
    Sched::running().map_or(1, |sched| sched.place.get().count)
}
