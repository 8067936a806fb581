//! What observing a scheduler needs of the system.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::{Errno, Owned, Result, c, check, io, page_size};

pub(crate) fn process_id() -> u32 {
    // SAFETY: no preconditions.
    unsafe { c::getpid() as u32 }
}

/// The number by which the system's tools know the calling thread. A signal handler may call it.
pub(crate) fn thread_id() -> u64 {
    // SAFETY: no preconditions.
    #[cfg(target_os = "linux")]
    return crate::sched::seam::outside(|| unsafe { c::syscall(c::SYS_gettid) as u64 });
    #[cfg(not(target_os = "linux"))]
    {
        let mut id = 0;
        // SAFETY: `id` is writable, and 0 stands for the calling thread.
        unsafe { c::pthread_threadid_np(0, &mut id) };
        id
    }
}

/// Whether the program has rights that whoever set its environment may lack.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: no preconditions.
    #[cfg(target_os = "linux")]
    return unsafe { c::getauxval(c::AT_SECURE) != 0 };
    // SAFETY: no preconditions.
    #[cfg(not(target_os = "linux"))]
    return unsafe { c::issetugid() != 0 };
}

/// Opens or makes a file to append to.
pub(crate) fn open_log(path: &CStr, empties_it: bool) -> Result<Owned> {
    let flags = c::O_WRONLY | c::O_CREAT | c::O_APPEND | if empties_it { c::O_TRUNC } else { 0 };
    Owned::above_standard(io::open(path, flags, 0o666)?.release())
}

/// Has `handler` called when the process exits. Only the first call that succeeds counts.
pub(crate) fn at_exit(handler: extern "C" fn()) -> Result<()> {
    static IS_SET: AtomicBool = AtomicBool::new(false);
    // SAFETY: the library stays loaded once it has made a scheduler.
    if !IS_SET.swap(true, Relaxed) && unsafe { c::atexit(handler) } != 0 {
        IS_SET.store(false, Relaxed);
        return Err(Errno::NOMEM);
    }
    Ok(())
}

/// How many bytes at the start of these pages are not in memory.
pub(crate) fn untouched(start: *mut u8, length: usize) -> Result<usize> {
    let (page, mut flags) = (page_size(), [0u8; 256]);
    for offset in (0..length).step_by(page * flags.len()) {
        let (from, count) = (start.wrapping_add(offset), flags.len().min((length - offset) / page));
        // SAFETY: there is room for a flag for each page, and the pages themselves are not touched.
        check(unsafe { c::mincore(from.cast(), count * page, flags.as_mut_ptr().cast()) })?;
        if let Some(index) = flags[..count].iter().position(|flag| flag & 1 != 0) {
            return Ok(offset + index * page);
        }
    }
    Ok(length)
}
