//! Hosts
//!
//! The calls from here on are for the code that runs in a simulation, on any host. Outside one they
//! return `-EPERM`. An unknown host is `-ENOENT`.
//!
//! A fiber belongs to the host of the fiber that spawned it. Each host has its own ports, files,
//! descriptors, process id and `localhost`. Its name resolves to its address, in 127.1.0.0/16.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::net::IpAddr;
use core::ptr::null;

use super::{living_caller, named_host};
use crate::sched::scheduler::options::FiberFn;
use crate::sched::sys::ToC;
use crate::sim::process::Program;
use crate::sim::{Errno, Host, Result, current};

fn is_valid_name(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && !matches!(name, "localhost" | "unix")
        && name.parse::<IpAddr>().is_err()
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
    let add = || {
        let world = living_caller()?.host.world;
        // SAFETY: the caller's contract.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
        let name =
            name.filter(|name| name.to_str().is_ok_and(is_valid_name)).ok_or(Errno::INVAL)?;
        world.add_host(name, Program { function: boot.ok_or(Errno::INVAL)?, argument: arg })
    };
    add().to_c()
}

/// # Safety
/// `name` is NULL or a C string.
unsafe fn stop(name: *const c_char, how: fn(&'static Host)) -> Result<()> {
    // SAFETY: the caller's contract.
    let (caller, host) = (living_caller()?, unsafe { named_host(name) }?);
    if host.is_the_test() {
        return Err(Errno::INVAL);
    }
    how(host);
    caller.after_killing();
    Ok(())
}

/// Kills the host's process, if it has one. The machine stays up. The host "test" is `-EINVAL`.
///
/// Its fibers stop where they are and are not unwound; the caller does too, if it is one of them. A
/// fiber that holds a pthread lock first runs on to its last unlock, with all its I/O failing.
/// The descriptors close, so peers see the end of the stream or a reset. The files keep all that
/// was written, but nothing is synced. The host's schedulers are freed, and its heap memory is not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_kill(host: *const c_char) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { stop(host, Host::kill) }.to_c()
}

/// Cuts the host's power. It is like `xco_sim_kill`, but peers hear nothing until the host
/// restarts, and then get a reset if they send. What was not synced to the disk may be lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_crash(host: *const c_char) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { stop(host, Host::crash) }.to_c()
}

/// Runs the host's `boot` again, in a new process. Returns `-EBUSY` if the host is running.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_restart(host: *const c_char) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { named_host(host) }.and_then(Host::restart).to_c()
}

/// The name of the caller's host, which lasts until the run ends. Outside a simulation it is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sim_host_name() -> *const c_char {
    current().map_or(null(), |process| process.host.name.as_ptr())
}

/// The next number that the seed gives. Outside a simulation it is 0.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sim_random() -> u64 {
    current().map_or(0, |process| process.host.world.random.next())
}

/// Adds a line to the events of the caller's host, for the report of a failure and the trace. It is
/// part of the digest, so it must not contain addresses. Outside a simulation it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_log(text: *const c_char) {
    if let Some(process) = living_caller().ok().filter(|_| !text.is_null()) {
        // SAFETY: the caller's contract.
        process.host.note_text("{s}", unsafe { CStr::from_ptr(text) }.to_bytes(), [0; 3]);
    }
}
