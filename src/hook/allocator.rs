//! Keeping a fiber from being left in the middle of `malloc`. An allocator has a cache for each
//! thread, which the next fiber would find half changed.
//!
//! libc's allocator never calls the hooks. One in a shared library is bound to libc's own functions
//! when the hooks are enabled, and so stops calling them. One that is linked into the program
//! shares the program's bindings, so the hooks look for it on the stack before they switch.

use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::define;
use super::modules::{self, Module};
use super::scheduler::page_size;

const ENTRY_NAMES: [&CStr; 9] = [
    c"malloc",
    c"free",
    c"calloc",
    c"realloc",
    c"posix_memalign",
    c"aligned_alloc",
    c"memalign",
    c"_Znwm",
    c"_ZdlPv",
];

/// The addresses of those functions, if the program has its own. Otherwise zeros.
static ENTRIES: [AtomicUsize; ENTRY_NAMES.len()] = [const { AtomicUsize::new(0) }; _];

pub(super) fn is_allocator(module: &Module) -> bool {
    module.function(ENTRY_NAMES[0]).is_some()
}

/// It may be called again, and by several threads at once.
pub(crate) fn keep_away() {
    modules::for_each(|module| match module {
        _ if !is_allocator(&module) || module.is_libc() => {}
        // A sanitizer makes its own system calls.
        _ if module.is_program() && crate::tools::present() => {}
        _ if module.is_program() => {
            for (entry, name) in ENTRIES.iter().zip(ENTRY_NAMES) {
                entry.store(module.function(name).unwrap_or(0), Relaxed);
            }
        }
        _ => bind_past_hooks(&module),
    });
}

/// The loader's lock is held, so no other thread is doing the same.
fn bind_past_hooks(allocator: &Module) {
    let Some(ours) = modules::find_map(|module| module.is_ours().then_some(module)) else { return };
    let is_hook = |name: &CStr| {
        let first = modules::find_map(|module| module.function(name));
        first.is_some_and(|address| ours.contains(address))
    };
    for relocation in allocator.relocations() {
        if let Some(name) = allocator.import_of(relocation).filter(|name| is_hook(name))
            && let Some(function) = define::next_in_order(name)
        {
            // SAFETY: a relocation against a function fills in a word with its address.
            unsafe { overwrite(allocator, allocator.address_of(relocation.r_offset), function) };
        }
    }
}

/// # Safety
/// The loader has relocated the word at `address`, and `value` serves as well as what it put there.
unsafe fn overwrite(module: &Module, address: usize, value: usize) {
    let page_of = |address: usize| address & !(page_size() - 1);
    // The loader makes the whole pages of this segment read-only.
    let is_read_only = module.segments(libc::PT_GNU_RELRO).any(|segment| {
        let extent = module.extent_of(segment);
        (page_of(extent.start)..page_of(extent.end)).contains(&address)
    });
    // SAFETY: the caller's contract, and the page ends with the protection that it had.
    unsafe {
        let protect = |access| libc::mprotect(page_of(address) as _, page_size(), access) == 0;
        if !is_read_only || protect(libc::PROT_READ | libc::PROT_WRITE) {
            AtomicUsize::from_ptr(address as _).store(value, Relaxed);
            let _ = is_read_only && protect(libc::PROT_READ);
        }
    }
}

#[inline]
pub(crate) fn is_in_program() -> bool {
    ENTRIES[0].load(Relaxed) != 0
}

/// Whether the program's own allocator has made the call that is in progress.
#[inline]
pub(super) fn is_calling() -> bool {
    is_in_program() && is_on_stack()
}

#[cold]
fn is_on_stack() -> bool {
    let mut is_found = false;
    let visit = |frame: &backtrace::Frame| {
        let function = frame.symbol_address().addr();
        is_found = function != 0 && ENTRIES.iter().any(|entry| entry.load(Relaxed) == function);
        !is_found
    };
    // SAFETY: the system's unwinder needs no lock. Should it take one, the pause ends the
    // recursion.
    super::paused(|| unsafe { backtrace::trace_unsynchronized(visit) });
    is_found
}
