//! Starting and joining threads. Unlike `std`'s, these cannot abort for lack of memory.

use core::cell::Cell;
use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut, without_provenance};

use super::fork::ProcessWide;
use super::{Errno, Result, c};
use crate::sched::seam;

/// A thread that has not been joined.
pub(crate) struct Thread(c::pthread_t);

impl Thread {
    /// The new thread starts with the caller's signal mask.
    ///
    /// # Safety
    /// `body` may be called with `argument` on another thread, until the thread is joined.
    pub(crate) unsafe fn start(
        body: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: the caller's contract.
        if let Some(thread) = unsafe { seam::start_thread(body, argument) } {
            return thread.map(Self);
        }
        let mut thread = MaybeUninit::uninit();
        // SAFETY: the caller's contract. On success the id has been written.
        unsafe {
            Errno::unless_zero(c::pthread_create(thread.as_mut_ptr(), null(), body, argument))?;
            Ok(Self(thread.assume_init()))
        }
    }

    pub(crate) fn join(self) {
        if !seam::join_thread(self.0) {
            // SAFETY: the thread is joinable, and this consumes the only handle.
            unsafe { c::pthread_join(self.0, null_mut()) };
        }
    }
}

/// Lets another thread run, while the caller waits for it to leave a short stretch of code.
pub(crate) fn yield_now() {
    // SAFETY: no preconditions.
    unsafe { c::sched_yield() };
}

thread_local_word! {
    static THREAD_ID;
    fn thread_id_address;
}

/// The number by which the system's tools know the calling thread. A forked child keeps its
/// parent's.
#[inline(always)]
pub(crate) fn cached_id() -> u32 {
    #[cold]
    fn ask() -> usize {
        let id = super::inspect::thread_id() as usize;
        // SAFETY: the word is this thread's.
        unsafe { thread_id_address().write(id) };
        id
    }
    known_id().unwrap_or_else(|| ask() as u32)
}

/// `cached_id`, if this thread has called that.
#[inline(always)]
pub(crate) fn known_id() -> Option<u32> {
    // SAFETY: the word is this thread's.
    Some(unsafe { thread_id_address().read() } as u32).filter(|&id| id != 0)
}

/// True only if the process has no other thread. Then nothing needs an atomic instruction.
#[inline(always)]
pub(crate) fn is_alone() -> bool {
    mod weak {
        include!("../../../platform/weak.rs");
        // It is a variable of glibc 2.32 and later, so only its address is used.
        weak_hooks! {
            xco_thread_hooks;
            is_single_threaded = "__libc_single_threaded": fn();
        }
    }
    // SAFETY: the variable is a `char`, which another thread only ever sets to the 0 that it is.
    weak::hooks().is_single_threaded.is_some_and(|it| unsafe { (it as *const u8).read() != 0 })
}

/// How many CPUs the calling thread may run on.
pub(crate) fn usable_cpus() -> usize {
    #[cfg(target_os = "linux")]
    {
        // Room for the largest kernels that there are.
        let mut mask = [0u64; 8192 / 64];
        // SAFETY: the mask is that long.
        if unsafe { c::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) } == 0 {
            return mask.iter().map(|word| word.count_ones() as usize).sum();
        }
    }
    super::plain::sysconf(c::_SC_NPROCESSORS_ONLN).map_or(1, |count| count.max(1) as usize)
}

/// A function that is called as a thread ends, on each thread that has armed it.
pub(crate) struct ExitHook {
    function: extern "C" fn(*mut c_void),
    key: ProcessWide<Cell<Option<c::pthread_key_t>>>,
}

impl ExitHook {
    pub(crate) const fn new(function: extern "C" fn(*mut c_void)) -> Self {
        Self { function, key: ProcessWide::new(Cell::new(None)) }
    }

    /// The function will get `value`, which is not 0, as the address of its argument.
    pub(crate) fn arm(&self, value: usize) -> Result<()> {
        self.key.with(|made| {
            let mut key = made.get().unwrap_or_default();
            // SAFETY: `key` is writable, and the function is safe to call with any argument.
            unsafe {
                if made.get().is_none() {
                    Errno::unless_zero(c::pthread_key_create(&mut key, Some(self.function)))?;
                    made.set(Some(key));
                }
                Errno::unless_zero(c::pthread_setspecific(key, without_provenance(value)))
            }
        })
    }
}
