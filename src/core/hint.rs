//! Hints for the compiler and the processor. On a path of a few dozen instructions, taken branches
//! and cache misses are most of the cost.

/// Marks the path that calls it as rare.
#[cold]
#[inline(always)]
pub(crate) fn rarely() {}

/// Whether `prefetch` does anything.
pub(crate) const CAN_PREFETCH: bool = cfg!(target_arch = "x86_64");

/// Starts to bring an address, valid or not, into the cache. Only x86-64 has a stable way to.
#[inline(always)]
pub(crate) fn prefetch<T>(_address: *mut T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch(_address.cast(), _MM_HINT_T0);
    }
}
