//! Child processes
//!
//! A child is started with no shell, and with no signal blocked or ignored. The library installs
//! no `SIGCHLD` handler, and waits for no child but its own. Only `xco_io_process_wait` needs a
//! fiber.

mod child;
mod options;
mod stdio;

use core::ffi::{c_char, c_int};

use self::child::IoProcess;
use self::options::IoProcessOptions;
use crate::ptr::{Out, Ptr, store};
use crate::sched::scheduler::options::read;
use crate::sched::sys::child::pid_t;
use crate::sched::sys::{Errno, ToC, free, keeping_errno};

/// Runs the program `arguments[0]` with those arguments, which end with NULL. A name with no slash
/// is looked for in the parent's `PATH`. Stores the child in `out`, or NULL if it cannot be run.
/// `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_process_start(
    out: Option<Out<Option<Ptr<IoProcess>>>>,
    arguments: *const *const c_char,
    options: *const IoProcessOptions,
) -> c_int {
    let process = match out {
        // SAFETY: the caller's contract.
        Some(_) => unsafe { read(options).and_then(|it| IoProcess::start(arguments, &it)) },
        None => Err(Errno::INVAL),
    };
    store(out, process.ok());
    process.map(drop).to_c()
}

/// The child's process id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_process_id(process: Ptr<IoProcess>) -> pid_t {
    process.id
}

/// Waits for the child to end, and stores in `status`, which may be NULL, what `waitpid` would.
/// Any number of fibers may wait, any number of times. A deadline or a cancel leaves the child
/// running. Returns `-ECHILD` if the program has reaped the child itself, or ignores `SIGCHLD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_process_wait(
    process: Ptr<IoProcess>,
    status: Option<Out<c_int>>,
    deadline: u64,
) -> c_int {
    keeping_errno(|| process.wait(deadline)).map(|value| store(status, value)).to_c()
}

/// Sends the signal `number`. Once a wait has seen the child end, it returns `-ESRCH` instead,
/// since the id may then be another process's. With `XCO_IO_NEW_GROUP` the id is kept until
/// `xco_io_process_free`, so the signal still reaches whatever is left of the group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_process_signal(process: Ptr<IoProcess>, number: c_int) -> c_int {
    process.signal(number).to_c()
}

/// Unless a wait has seen the child end, sends it `SIGKILL` and waits until it has gone, even in a
/// cancelled fiber. Outside a fiber that blocks the thread. With `XCO_IO_NEW_GROUP` the rest of the
/// group gets `SIGKILL` in either case. Then frees `process`, but leaves your ends of its pipes
/// open. NULL does nothing.
///
/// # Safety
/// No other call on it is in progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_process_free(process: Option<Ptr<IoProcess>>) {
    if let Some(process) = process {
        keeping_errno(|| process.finish());
        // SAFETY: the caller's contract.
        unsafe { free(process) }
    }
}
