//! AddressSanitizer, LeakSanitizer and ThreadSanitizer. Each function here does nothing in a
//! program without the sanitizer that it speaks to.

use core::ffi::c_uint;
use core::ptr::null_mut;

use super::Region;

include!("../../../platform/weak.rs");

// Addresses and handles are only passed back and forth, so they are plain words here.
weak_hooks! {
    xco_sanitizer_hooks;
    start_switch = "__sanitizer_start_switch_fiber": fn(*mut usize, usize, usize);
    finish_switch = "__sanitizer_finish_switch_fiber": fn(usize, *mut usize, *mut usize);
    unpoison = "__asan_unpoison_memory_region": fn(usize, usize);
    add_root = "__lsan_register_root_region": fn(usize, usize);
    remove_root = "__lsan_unregister_root_region": fn(usize, usize);
    create_fiber = "__tsan_create_fiber": fn(c_uint) -> usize;
    destroy_fiber = "__tsan_destroy_fiber": fn(usize);
    current_fiber = "__tsan_get_current_fiber": fn() -> usize;
    switch_to_fiber = "__tsan_switch_to_fiber": fn(usize, c_uint);
    release = "__tsan_release": fn(usize);
    acquire = "__tsan_acquire": fn(usize);
}

/// Calls a hook if the program has it, and otherwise gives the default of its result.
macro_rules! call {
    ($hook:ident($($argument:expr),*)) => {
        match hooks().$hook {
            // SAFETY: the signature is the sanitizer's, and each pointer is null or to a local.
            Some(hook) => unsafe { hook($($argument),*) },
            None => Default::default(),
        }
    };
}

#[inline]
pub(super) fn present() -> bool {
    let hooks = hooks();
    hooks.start_switch.is_some() | hooks.add_root.is_some() | hooks.create_fiber.is_some()
}

/// A flow of control, as the sanitizers know it.
#[derive(Clone, Copy)]
pub(super) struct Flow {
    pub(super) stack: Region,
    /// Where ASan keeps locals in order to detect a use after return, or 0 until it needs to.
    pub(super) fake_stack: usize,
    /// TSan's fiber, or 0.
    pub(super) fiber: usize,
}

impl Flow {
    /// Makes this the current flow, and returns the one that was.
    #[inline(never)]
    pub(super) fn enter(&self) -> Self {
        let stack = Region { start: 0, length: 0 };
        let mut left = Self { stack, fake_stack: 0, fiber: call!(current_fiber()) };
        call!(start_switch(&mut left.fake_stack, self.stack.start, self.stack.length));
        call!(finish_switch(self.fake_stack, &mut left.stack.start, &mut left.stack.length));
        call!(switch_to_fiber(self.fiber, 0));
        left
    }

    /// Frees what the sanitizers keep for this flow, which is not the current one.
    pub(super) fn destroy(&self) {
        self.destroy_fake_stack();
        if self.fiber != 0 {
            call!(destroy_fiber(self.fiber));
        }
    }

    fn destroy_fake_stack(&self) {
        if self.fake_stack != 0 {
            // ASan frees a fake stack only when a switch leaves it for good.
            let here = self.enter();
            call!(start_switch(null_mut(), here.stack.start, here.stack.length));
            call!(finish_switch(here.fake_stack, null_mut(), null_mut()));
        }
    }

    /// The memory of the fake stack. No call gives its size, so this follows ASan's layout: a page
    /// of header, a flag for each frame, and 11 size classes as long as the stack, within limits.
    #[inline(never)]
    pub(super) fn fake_frames(&self) -> Region {
        let class = self.stack.length.clamp(1 << 16, 1 << 20).next_power_of_two();
        Region { start: self.fake_stack, length: 4096 + class / 32 + 11 * class }
    }
}

/// Runs `body` for a caller that has got onto `stack` without a switch that was announced.
#[allow(dead_code)]
pub(crate) fn on_other_stack(stack: Region, body: impl FnOnce()) {
    let left = Flow { stack, fake_stack: 0, fiber: call!(current_fiber()) }.enter();
    body();
    left.enter().destroy_fake_stack();
}

pub(super) fn create_fiber() -> usize {
    call!(create_fiber(0))
}

/// Clears the red zones that frames have left in `memory`.
pub(super) fn unpoison(memory: Region) {
    call!(unpoison(memory.start, memory.length));
}

/// Has LSan look for pointers in `memory`, unless that starts at 0.
#[inline(never)]
pub(super) fn add_root(memory: Region) {
    if memory.start != 0 {
        call!(add_root(memory.start, memory.length));
    }
}

#[inline(never)]
pub(super) fn remove_root(memory: Region) {
    if memory.start != 0 {
        call!(remove_root(memory.start, memory.length));
    }
}

/// Tells TSan that all this thread has done happens before a later `acquire` of `object`.
#[cfg(feature = "XCO_MT")]
#[inline]
pub(crate) fn release<T>(object: *const T) {
    call!(release(object.addr()));
}

#[cfg(feature = "XCO_MT")]
#[inline]
pub(crate) fn acquire<T>(object: *const T) {
    call!(acquire(object.addr()));
}

/// False if `acquire` and `release` do nothing.
#[cfg(feature = "XCO_MT")]
#[inline(always)]
pub(crate) fn is_watching_locks() -> bool {
    hooks().acquire.is_some()
}
