//! Reads, writes and syncs that fail by chance.

use crate::sched::sys::Result;
use crate::sim::kernel::Host;
use crate::sim::model::disk::ErrorRates;
use crate::sim::model::{Access, Random, fail_if};

pub fn maybe_fail(host: &Host, access: Access) -> Result<()> {
    let (asked, mixed) = (host.disk.error_rates.get(), host.disk.chaos_rates.get());
    let (name, rate) = match access {
        Access::Read => ("read", asked.read.max(mixed.read)),
        Access::Write => ("write", asked.write.max(mixed.write)),
        Access::Sync => ("sync", asked.sync.max(mixed.sync)),
    };
    let note = || host.note_fault(format_args!("a disk {name} fails"));
    fail_if(host.suffers((&host.chance.disk_errors, rate), host, note), libc::EIO)
}

/// Starts a spell of disk errors for the mixed-faults mode, or with `None` ends it.
pub fn chaos(host: &Host, random: Option<&Random>) {
    const RATES: [u32; 4] = [0, 10_000, 100_000, 1_000_000];
    let [read, write, sync] = [(); 3].map(|()| random.map_or(0, |it| RATES[it.index(RATES.len())]));
    host.disk.chaos_rates.set(ErrorRates { read, write, sync });
}
