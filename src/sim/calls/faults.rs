//! Faults of the network and of hosts

use core::ffi::{c_char, c_int};
use std::rc::Rc;

use super::chaos::Kind;
use super::{changing, chaos};
use crate::sched::sys::Result;
use crate::sim::kernel::Host;
use crate::sim::model::fail_if;
use crate::sim::model::net::{Latency, Link};
use crate::sim::model::words::Duration;

/// Calls `change` with the caller's host and the direction that the two names mean.
///
/// # Safety
/// Each name is NULL or a C string.
unsafe fn change_link(
    from: *const c_char,
    to: *const c_char,
    change: impl FnOnce(&Host, Link) -> Result<()>,
) -> c_int {
    changing(|simulation, caller| {
        // SAFETY: the caller's contract.
        let (from, to) = unsafe { (simulation.host_or_all(from)?, simulation.host_or_all(to)?) };
        let machine = |host: Rc<Host>| host.machine.clone();
        change(&caller.host, Link(from.map(machine), to.map(machine)))
    })
}

fn set_cut(host: &Host, link: Link, is_cut: bool) -> Result<()> {
    host.note_link(format_args!("{link} {}", if is_cut { "cut" } else { "healed" }));
    host.world.links.cut.set(&link, is_cut);
    host.world.links.retry();
    Ok(())
}

/// Lets nothing that `from` sends arrive at `to`. The other direction is not affected. NULL stands
/// for every host, also those that are added later. A host can always reach itself.
///
/// Datagrams are dropped. A stream's data and a `connect` wait, and go on after `xco_sim_heal`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_partition(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: each name is NULL or a C string.
    unsafe { change_link(from, to, |host, link| set_cut(host, link, true)) }
}

/// Opens the direction from `from` to `to` again. NULL stands for every host.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_heal(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: each name is NULL or a C string.
    unsafe { change_link(from, to, |host, link| set_cut(host, link, false)) }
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
    let set = |host: &Host, link| {
        fail_if(min > max, libc::EINVAL)?;
        host.note_link(format_args!("{link} takes {} to {}", Duration(min), Duration(max)));
        host.world.links.latency.set(&link, Latency { min, max });
        Ok(())
    };
    // SAFETY: each name is NULL or a C string.
    unsafe { change_link(from, to, set) }
}

/// Keeps the host's fibers from running for `duration` nanoseconds, as a long garbage collection or
/// a stopped virtual machine would. Its clock goes on, and packets still reach its sockets. A
/// caller on that host is paused too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_pause(host: *const c_char, duration: u64) -> c_int {
    changing(|simulation, caller| {
        // SAFETY: the name is NULL or a C string.
        unsafe { simulation.named_host(host) }?.pause(duration);
        if let Some(thread) = caller.thread().filter(|_| caller.host.is_paused()) {
            thread.give_way();
        }
        Ok(())
    })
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
    changing(|simulation, _| {
        // SAFETY: the name is NULL or a C string.
        let host = unsafe { simulation.named_host(host) }?;
        fail_if(drift_ppm.unsigned_abs() >= 1_000_000, libc::EINVAL)?;
        host.chosen_clock.set((offset, drift_ppm));
        host.set_clock(offset, drift_ppm);
        Ok(())
    })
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

const KINDS: [(u64, Kind); 7] = [
    (XCO_SIM_PARTITIONS, Kind::Partition),
    (XCO_SIM_KILLS, Kind::Kill),
    (XCO_SIM_CRASHES, Kind::Crash),
    (XCO_SIM_PAUSES, Kind::Pause),
    (XCO_SIM_CLOCKS, Kind::Clock),
    (XCO_SIM_DELAYS, Kind::Delay),
    (XCO_SIM_DISK_ERRORS, Kind::DiskErrors),
];

/// Injects faults of these kinds for the next `duration` nanoseconds, and returns at once. The seed
/// decides how many, from a few to a few dozen, and where, when and for how long. Some power cuts
/// take all hosts at once, and some wait for the middle of a sync.
///
/// Every fault is over when the time is up: links are healed and hosts restarted, so the test can
/// then check that the system recovers. The host "test" may be cut off, and suffers nothing else.
/// The test's own partitions, and hosts that it has stopped, are left as they are.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sim_chaos(faults: u64, duration: u64) -> c_int {
    changing(|simulation, _| {
        fail_if(faults & !XCO_SIM_ALL_FAULTS != 0, libc::EINVAL)?;
        if faults != 0 {
            chaos::start(&simulation.world, &KINDS, faults, duration);
        }
        Ok(())
    })
}
