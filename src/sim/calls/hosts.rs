//! Hosts
//!
//! The calls from here on are for the code that runs in a simulation, on any host. Outside one they
//! return `-EPERM`. An unknown host is `-ENOENT`.
//!
//! A fiber belongs to the host of the fiber that spawned it. Each host has its own ports, files,
//! descriptors, process id and `localhost`. Its name resolves to its address, in 127.1.0.0/16.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::net::IpAddr;

use super::changing;
use crate::sched::scheduler::options::FiberFn;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Boot, Host, Program, bytes_of, with_process};
use crate::sim::model::fail_if;

fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !matches!(name, "localhost" | "unix")
        && name.parse::<IpAddr>().is_err()
}

/// # Safety
/// `name` is NULL or a C string.
pub(super) unsafe fn new_name<'a>(name: *const c_char) -> Result<&'a CStr> {
    // SAFETY: the caller's contract.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    name.filter(|name| name.to_str().is_ok_and(is_valid_name)).ok_or(Errno::INVAL)
}

/// Adds a host, and starts `boot` on it as a fiber. If that returns a negative number, the run ends
/// with it. If it returns anything else, or the host calls `exit(0)`, the host stops as if killed.
///
/// The name is copied. It has up to 64 letters, digits, `-`, `_` and `.`, and is neither an address
/// nor `localhost` nor `unix`; any other is `-EINVAL`. A name that is taken is `-EEXIST`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_host(
    name: *const c_char,
    boot: FiberFn,
    arg: *mut c_void,
) -> c_int {
    changing(|simulation, _| {
        let program = Program { function: boot.ok_or(Errno::INVAL)?, argument: arg };
        // SAFETY: the name is NULL or a C string.
        simulation.add_host(unsafe { new_name(name) }?, Boot::Function(program))
    })
}

/// # Safety
/// `name` is NULL or a C string.
unsafe fn stop(name: *const c_char, how: fn(&Host)) -> c_int {
    changing(|simulation, caller| {
        // SAFETY: the caller's contract.
        let host = unsafe { simulation.named_host(name) }?;
        fail_if(host.is_the_test(), libc::EINVAL)?;
        how(&host);
        drop(host);
        caller.after_killing();
        Ok(())
    })
}

/// Kills the host's process, if it has one. The machine stays up. The host "test" is `-EINVAL`.
///
/// Its threads and fibers stop where they are and are not unwound; the caller does too, if it is
/// one of them. The pthread locks that they hold come free, and a robust mutex gives `EOWNERDEAD`.
/// The descriptors close, so peers see the end of the stream or a reset. The files keep all that
/// was written, but nothing is synced. The host's schedulers are freed. Its heap memory is not,
/// unless it runs an executable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_kill(host: *const c_char) -> c_int {
    // SAFETY: the name is NULL or a C string.
    unsafe { stop(host, Host::kill) }
}

/// Cuts the host's power. It is like `xco_sim_kill`, but peers hear nothing until the host
/// restarts, and then get a reset if they send. What was not synced to the disk may be lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_crash(host: *const c_char) -> c_int {
    // SAFETY: the name is NULL or a C string.
    unsafe { stop(host, |host| host.crash(&host.chance.power_cuts.split())) }
}

/// Runs the host's `boot` or executable again, in a new process. Returns `-EBUSY` if the host is running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_restart(host: *const c_char) -> c_int {
    // SAFETY: the name is NULL or a C string.
    changing(|simulation, _| simulation.restart(&unsafe { simulation.named_host(host) }?))
}

/// The name of the caller's host, which lasts until the run ends. Outside a simulation it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sim_host_name() -> *const c_char {
    with_process(|process| process.host.name.as_ptr()).unwrap_or_default()
}

/// The next number that the seed gives the calling fiber. Outside a simulation it is 0.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sim_random() -> u64 {
    with_process(|process| process.random()).unwrap_or(0)
}

/// Adds a line to the events of the caller's host, for the report of a failure and the trace. It is
/// part of the digest, so it must not contain addresses. Outside a simulation it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_log(text: *const c_char) {
    changing(|_, caller| {
        // SAFETY: the text is NULL or a C string.
        unsafe { bytes_of(text) }
            .map(|text| caller.host.note_text("{s}", text.trim_ascii_end(), [0; 3]))
    });
}
