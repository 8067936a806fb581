// Noticing that a C++ exception passes through a frame of ours. The library is built without
// landing pads, so no destructor would run.

/// Has `$clean_up()` called if an exception leaves the function in which this stands. That function
/// must not be inlined, and must not end in a tail call.
///
/// The directive gives the function a personality routine, which the unwinder calls for each of its
/// frames. 0x1b says that the routine's address is stored as four bytes, relative to that place.
macro_rules! on_unwind {
    ($clean_up:path) => {{
        extern "C" fn personality(_version: i32, actions: i32) -> i32 {
            const CLEAN_UP_PHASE: i32 = 2;
            const CONTINUE_UNWINDING: i32 = 8;
            if actions & CLEAN_UP_PHASE != 0 {
                $clean_up();
            }
            CONTINUE_UNWINDING
        }
        // SAFETY: it adds no instruction.
        #[allow(unused_unsafe)]
        unsafe {
            core::arch::asm!(
                ".cfi_personality 0x1b, {personality}",
                personality = sym personality,
                options(nomem, nostack, preserves_flags),
            )
        }
    }};
}
