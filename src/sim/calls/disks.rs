//! Disks

use core::ffi::{c_char, c_int};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::changing;
use super::copy_out::copy_out;
use crate::sched::sys::Errno;
use crate::sim::kernel::{bytes_of, files};
use crate::sim::model::disk::{ErrorRates, Order};
use crate::sim::model::fail_if;

/// Copies the real file or directory `real_path` to `path` on the host's disk, and syncs it. This
/// is how a host gets its certificates and configuration.
///
/// It makes the directories above `path`, replaces files that are there, and follows symbolic
/// links. It takes no simulated time, so right after `xco_sim_host` it comes before `boot` runs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_copy_in(
    host: *const c_char,
    real_path: *const c_char,
    path: *const c_char,
) -> c_int {
    changing(|simulation, _| {
        // SAFETY: each is NULL or a C string.
        let (host, from, to) =
            unsafe { (simulation.named_host(host)?, bytes_of(real_path), bytes_of(path)) };
        let (Ok(from), Ok(to)) = (from, to) else { return Err(Errno::INVAL) };
        files::copy_in(&host, Path::new(OsStr::from_bytes(from)), to)
    })
}

/// Copies the file or directory `path` of the host's disk to `real_path`, as its programs see it now.
/// After a power cut that is what has survived.
///
/// It makes the directories above `real_path`, and replaces files that are there. Within a
/// directory, symbolic links are copied as links, and sockets and FIFOs are left out. It takes no
/// simulated time. Like a read, it makes the disk notice the stores into mappings.
///
/// While exploring, only the run that is reported copies anything. In the others it checks `path`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_copy_out(
    host: *const c_char,
    path: *const c_char,
    real_path: *const c_char,
) -> c_int {
    changing(|simulation, _| {
        // SAFETY: each is NULL or a C string.
        let (host, from, to) =
            unsafe { (simulation.named_host(host)?, bytes_of(path), bytes_of(real_path)) };
        copy_out(&host, from.or(Err(Errno::INVAL))?, to.or(Err(Errno::INVAL))?)
    })
}

/// Sets the size of the host's sectors, which is 512 bytes at first. A power cut never tears a
/// sector, and `O_DIRECT` moves whole ones. It is a power of two from 512 to 65,536, or `-EINVAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_disk_sector(host: *const c_char, bytes: u32) -> c_int {
    changing(|simulation, _| {
        // SAFETY: the name is NULL or a C string.
        let host = unsafe { simulation.named_host(host) }?;
        fail_if(!bytes.is_power_of_two() || !(512..=65_536).contains(&bytes), libc::EINVAL)?;
        host.disk.set_sector_size(bytes.into());
        Ok(())
    })
}

/// Sets how many bytes the host's files may hold, which is 1 GiB at first. A write that needs more
/// is cut short, or fails with `ENOSPC`. Files that are there already are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_disk_size(host: *const c_char, bytes: u64) -> c_int {
    changing(|simulation, _| {
        // SAFETY: the name is NULL or a C string.
        let host = unsafe { simulation.named_host(host) }?;
        host.note_fault(format_args!("disk holds {bytes} bytes"));
        host.disk.set_capacity(bytes);
        Ok(())
    })
}

/// For `xco_sim_set_disk_order`: a file's new length survives only with all that was written to the
/// file before, so a power cut leaves no zeros in place of appended bytes.
pub const XCO_SIM_ORDERED_APPENDS: u64 = 1;
/// A change of a name survives only with all earlier ones, and a sync of any file saves them all.
pub const XCO_SIM_ORDERED_NAMES: u64 = 2;

/// Makes the host's disk keep these kinds of change in order at a power cut. At first it keeps none
/// in order, since POSIX does not promise that. Much software relies on both, which is close to
/// what ext4 does by default. Other bits are `-EINVAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_disk_order(host: *const c_char, order: u64) -> c_int {
    changing(|simulation, _| {
        // SAFETY: the name is NULL or a C string.
        let host = unsafe { simulation.named_host(host) }?;
        fail_if(order & !(XCO_SIM_ORDERED_APPENDS | XCO_SIM_ORDERED_NAMES) != 0, libc::EINVAL)?;
        let has = |flag| order & flag != 0;
        let (appends, names) = (has(XCO_SIM_ORDERED_APPENDS), has(XCO_SIM_ORDERED_NAMES));
        host.disk.order.set(Order { appends, names });
        Ok(())
    })
}

/// Sets how many in a million of the host's reads, writes and syncs of files fail with `EIO` from
/// now on. More than a million is `-EINVAL`.
///
/// A read or write that fails has no effect. A sync that fails saves only some of the sectors, and
/// as on Linux, a later sync does not try the others again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_disk_errors(
    host: *const c_char,
    read_ppm: u32,
    write_ppm: u32,
    sync_ppm: u32,
) -> c_int {
    changing(|simulation, _| {
        // SAFETY: the name is NULL or a C string.
        let host = unsafe { simulation.named_host(host) }?;
        fail_if(read_ppm.max(write_ppm).max(sync_ppm) > 1_000_000, libc::EINVAL)?;
        host.disk.error_rates.set(ErrorRates { read: read_ppm, write: write_ppm, sync: sync_ppm });
        Ok(())
    })
}
