//! Disks

use std::ffi::{OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::copy;
use crate::sched::sys::ToC;
use crate::sim::Errno;
use crate::sim::calls::named_host;
use crate::sim::define::{bytes_of, fail_if};
use crate::sim::disk::ErrorRates;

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
    let copy = || {
        // SAFETY: the caller's contract.
        let (host, from, to) = unsafe { (named_host(host)?, bytes_of(real_path), bytes_of(path)) };
        let (Ok(from), Ok(to)) = (from, to) else { return Err(Errno::INVAL) };
        copy::copy_in(host, Path::new(OsStr::from_bytes(from)), to)
    };
    copy().to_c()
}

/// Sets how many bytes the host's files may hold, which is 1 GiB at first. A write that needs more
/// is cut short, or fails with `ENOSPC`. Files that are there already are kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_set_disk_size(host: *const c_char, bytes: u64) -> c_int {
    // SAFETY: the caller's contract.
    let set = unsafe { named_host(host) }.map(|host| {
        host.note_fault(format_args!("disk holds {bytes} bytes"));
        host.disk.set_capacity(bytes);
    });
    set.to_c()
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
    // SAFETY: the caller's contract.
    let set = unsafe { named_host(host) }.and_then(|host| {
        fail_if(read_ppm.max(write_ppm).max(sync_ppm) > 1_000_000, libc::EINVAL)?;
        host.disk.error_rates.set(ErrorRates { read: read_ppm, write: write_ppm, sync: sync_ppm });
        Ok(())
    });
    set.to_c()
}
