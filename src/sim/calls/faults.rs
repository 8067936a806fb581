//! Faults of the network and of hosts

use core::ffi::{c_char, c_int};

use super::{host_or_all, living_caller, named_host};
use crate::sched::sys::ToC;
use crate::sim::net::{Latency, Link};
use crate::sim::output::Duration;
use crate::sim::{Errno, Result, chaos};

/// # Safety
/// Each name is NULL or a C string.
unsafe fn set_cut(from: *const c_char, to: *const c_char, is_cut: bool) -> Result<()> {
    // SAFETY: the caller's contract.
    let (host, from, to) = unsafe { (living_caller()?.host, host_or_all(from)?, host_or_all(to)?) };
    host.note_link(format_args!("{} {}", Link(from, to), if is_cut { "cut" } else { "healed" }));
    host.world.links.cut.set(from, to, is_cut);
    host.world.links.retry();
    Ok(())
}

/// Lets nothing that `from` sends arrive at `to`. The other direction is not affected. NULL stands
/// for every host, also those that are added later. A host can always reach itself.
///
/// Datagrams are dropped. A stream's data and a `connect` wait, and go on after `xco_sim_heal`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_partition(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { set_cut(from, to, true) }.to_c()
}

/// Opens the direction from `from` to `to` again. NULL stands for every host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_heal(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: the caller's contract.
    unsafe { set_cut(from, to, false) }.to_c()
}

/// Makes each packet that `from` sends to `to` from now on take between `min` and `max`
/// nanoseconds. NULL stands for every host. `min` above `max` is `-EINVAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_latency(
    from: *const c_char,
    to: *const c_char,
    min: u64,
    max: u64,
) -> c_int {
    let set = || {
        // SAFETY: the caller's contract.
        let (host, from, to) =
            unsafe { (living_caller()?.host, host_or_all(from)?, host_or_all(to)?) };
        if min > max {
            return Err(Errno::INVAL);
        }
        host.note_link(format_args!(
            "{} takes {} to {}",
            Link(from, to),
            Duration(min),
            Duration(max)
        ));
        host.world.links.latency.set(from, to, Latency { min, max });
        Ok(())
    };
    set().to_c()
}

/// Keeps the host's fibers from running for `duration` nanoseconds, as a long garbage collection or
/// a stopped virtual machine would. Its clock goes on, and packets still reach its sockets. A
/// caller on that host is paused too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_pause(host: *const c_char, duration: u64) -> c_int {
    let pause = || {
        // SAFETY: the caller's contract.
        let (caller, host) = (living_caller()?, unsafe { named_host(host) }?);
        host.pause(duration);
        if let Some(thread) = caller.thread().filter(|_| caller.host.is_paused()) {
            thread.give_way();
            caller.stop_if_dead();
        }
        Ok(())
    };
    (pause() as Result<()>).to_c()
}

/// Sets how the host's clocks are wrong from now on, also after a restart.
///
/// `offset` nanoseconds are added to the calendar, which therefore jumps; the monotonic clock does
/// not. Both clocks, and so the host's timers, gain `drift_ppm` parts in a million, or lose them if
/// that is negative. A drift of a million or more either way is `-EINVAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_clock(
    host: *const c_char,
    offset: i64,
    drift_ppm: i32,
) -> c_int {
    // SAFETY: the caller's contract.
    let host = unsafe { named_host(host) };
    let is_valid = drift_ppm.unsigned_abs() < 1_000_000;
    let set = |host: &crate::sim::Host| {
        host.chosen_clock.set((offset, drift_ppm));
        host.set_clock(offset, drift_ppm);
    };
    host.and_then(|host| is_valid.then(|| set(host)).ok_or(Errno::INVAL)).to_c()
}

/// The kinds of fault for `xco_sim_chaos`.
pub const XCO_SIM_PARTITIONS: u64 = 1;
pub const XCO_SIM_KILLS: u64 = 2;
pub const XCO_SIM_CRASHES: u64 = 4;
pub const XCO_SIM_PAUSES: u64 = 8;
pub const XCO_SIM_CLOCKS: u64 = 16;
pub const XCO_SIM_DELAYS: u64 = 32;
pub const XCO_SIM_DISK_ERRORS: u64 = 64;
pub const XCO_SIM_ALL_FAULTS: u64 = 127;

/// Injects faults of these kinds for the next `duration` nanoseconds, and returns at once. The seed
/// decides how many, from a few to a few dozen, and where, when and for how long.
///
/// Every fault is over when the time is up: links are healed and hosts restarted, so the test can
/// then check that the system recovers. The host "test" may be cut off, and suffers nothing else.
/// The test's own partitions, and hosts that it has stopped, are left as they are.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sim_chaos(faults: u64, duration: u64) -> c_int {
    let start = || {
        let world = living_caller()?.host.world;
        if faults & !XCO_SIM_ALL_FAULTS != 0 {
            return Err(Errno::INVAL);
        } else if faults != 0 {
            chaos::start(world, faults, duration);
        }
        Ok(())
    };
    start().to_c()
}
