//! Programs as hosts
//!
//! A host can run an unchanged executable. Unlike a function, that has new globals, heap,
//! thread-local variables and libraries at each boot. docs/simulation-programs.md says what it sees.

use core::ffi::{c_char, c_int};

use super::changing;
use super::hosts::new_name;
use crate::ptr::{Out, Size, store};
use crate::sched::scheduler::options::{Options, read};
use crate::sched::sys::{Errno, Result};
use crate::sim::front::program::{self, Launch, Refusal};
use crate::sim::kernel::{bytes_of, complain};
use crate::sim::model::fail_if;
use crate::sim::model::words::Text;

/// A flag: an exit status other than 0, or a fatal signal, only stops the host.
pub const XCO_SIM_MAY_FAIL: u64 = 1;

/// Zero means the default, in every field but `size`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SimProgramOptions {
    /// `sizeof(xco_sim_program_options_t)`.
    pub size: Size,
    /// "NAME=value" strings, and then NULL. By default it has `PATH`, `HOME=/`, and the test's
    /// `LD_LIBRARY_PATH`.
    pub environment: *const *const c_char,
    /// The working directory on the host's disk, which is made if need be. By default it is "/".
    pub directory: *const c_char,
    pub flags: u64,
}

impl Options for SimProgramOptions {
    const FIRST_SIZE: usize = size_of::<Self>();
}

/// # Safety
/// The list is NULL, or has C strings and then NULL.
unsafe fn copy_list(list: *const *const c_char) -> Option<Vec<Vec<u8>>> {
    // SAFETY: the caller's contract.
    let text_at = |index| unsafe { bytes_of(*list.add(index)) }.ok().map(Vec::from);
    (!list.is_null()).then(|| (0..).map_while(text_at).collect())
}

/// Adds a host, as `xco_sim_host` does, that runs the executable `arguments[0]`. That is a real
/// file, and a name without a slash is looked for on `PATH`. A script runs with the interpreter
/// that its `#!` line names. The arguments end in NULL. `options` may be NULL. Everything is copied.
///
/// If the program exits with a status other than 0, or dies of a signal that the test has not sent,
/// the run ends with `-EIO` and a report that has its backtrace.
///
/// If it cannot start, this says why on stderr, adds no host, and returns:
///
/// ```text
/// -ENOENT    if the file or its interpreter is missing
/// -EACCES    if it may not be executed
/// -ENOEXEC   if it is neither an ELF executable for this processor nor a script
/// -EBUSY     if it is not position-independent and its addresses are taken, or if another
///            thread's simulation has programs
/// -ENOSYS    except on x86-64 Linux 5.11 or later, and under Valgrind
/// ```
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_program(
    host: *const c_char,
    arguments: *const *const c_char,
    options: *const SimProgramOptions,
) -> c_int {
    changing(|simulation, _| {
        // SAFETY: the caller's contract.
        let (name, options, arguments) =
            unsafe { (new_name(host)?, read(options)?, copy_list(arguments)) };
        let arguments = arguments.filter(|list| !list.is_empty()).ok_or(Errno::INVAL)?;
        fail_if(options.flags & !XCO_SIM_MAY_FAIL != 0, libc::EINVAL)?;
        fail_if(simulation.host(name.to_bytes()).is_ok(), libc::EEXIST)?;
        // SAFETY: the caller's contract.
        let (environment, directory) =
            unsafe { (copy_list(options.environment), bytes_of(options.directory)) };
        let (path, directory) = (
            arguments[0].clone(),
            directory.ok().filter(|it| !it.is_empty()).unwrap_or(b"/").into(),
        );
        let explain = |Refusal(error, reason)| {
            complain(format_args!("cannot run {}: {reason}", Text(&path)));
            error
        };
        let boot =
            program::prepare(&simulation.world, Launch { arguments, environment, directory })
                .map_err(explain)?;
        simulation.add_host(name, boot)?;
        simulation.host(name.to_bytes()).map(|host| host.may_fail.set(options.flags != 0))
    })
}

/// Sends the host's process a signal, which arrives within 100 us, when the seed decides. It is no
/// failure if the process dies of it. `SIGKILL` is `xco_sim_kill`. A host that is not running is
/// `-ESRCH`. The signals that stop a process are `-EINVAL`: use `xco_sim_pause`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_signal(host: *const c_char, number: c_int) -> c_int {
    changing(|simulation, caller| {
        // SAFETY: the name is NULL or a C string.
        let host = unsafe { simulation.named_host(host) }?;
        fail_if(host.is_the_test() && number == libc::SIGKILL, libc::EINVAL)?;
        host.process().ok_or(Errno::SRCH)?.signal_from_outside(number)?;
        drop(host);
        caller.after_killing();
        Ok(())
    })
}

/// Waits until the host's process has ended, and stores the status that `waitpid` would in `status`,
/// unless that is NULL. A kill or a power cut shows as `SIGKILL`. For a host that is not running it
/// returns at once, with the status of its last process.
///
/// It blocks as the calls of xco_sched.h do, and so may return `-ETIMEDOUT` or `-ECANCELED`. The
/// caller's own host is `-EDEADLK`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_wait(
    host: *const c_char,
    status: Option<Out<c_int>>,
    deadline: u64,
) -> c_int {
    changing(|simulation, caller| -> Result<()> {
        // SAFETY: the name is NULL or a C string. A host lasts as long as the run.
        let host = unsafe { &*std::rc::Rc::as_ptr(&simulation.named_host(host)?) };
        caller.wait_for_end(host, deadline).map(|it| store(status, it))
    })
}
