//! Reads, writes and syncs that fail by chance.

use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::Host;
use crate::sim::model::Access;
use crate::sim::model::disk::ErrorRates;

pub fn maybe_fail(host: &Host, access: Access) -> Result<()> {
    let (asked, mixed) = (host.disk.error_rates.get(), host.disk.chaos_rates.get());
    let (name, rate) = match access {
        Access::Read => ("read", asked.read.max(mixed.read)),
        Access::Write => ("write", asked.write.max(mixed.write)),
        Access::Sync => ("sync", asked.sync.max(mixed.sync)),
    };
    if rate > 0 && host.world.random.chance(rate) {
        host.note_fault(format_args!("a disk {name} fails"));
        return Err(Errno::IO);
    }
    Ok(())
}

/// Starts or ends a spell of disk errors, for the mixed-faults mode.
pub fn chaos(host: &Host, on: bool) {
    const RATES: [u32; 4] = [0, 10_000, 100_000, 1_000_000];
    let rate = || if on { RATES[host.world.random.below(RATES.len() as u64) as usize] } else { 0 };
    host.disk.chaos_rates.set(ErrorRates { read: rate(), write: rate(), sync: rate() });
}
