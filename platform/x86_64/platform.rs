// The Rust half of the x86-64 port. switch.S explains the frame.

/// `XCO_STACK_MIN` of xco_platform.h.
pub(crate) const STACK_MIN: usize = 512;

/// What a switch pops.
#[repr(C)]
struct Frame {
    r13_to_r15: [usize; 3],
    r12: Entry,
    rbx: *mut c_void,
    rbp: usize,
    return_address: *const u8,
}

/// Builds a context that calls `entry(argument, value)` when it is first resumed with `value`.
///
/// # Safety
/// `top` is the aligned end of a writable stack.
#[inline]
pub(crate) unsafe fn prepare(top: *mut u8, entry: Entry, argument: *mut c_void) -> Context {
    // SAFETY: the frame lies inside the stack. Popping it leaves rsp at `top`, aligned for a call.
    unsafe {
        let frame = top.cast::<Frame>().sub(1);
        (*frame).r12 = entry;
        (*frame).rbx = argument;
        (*frame).rbp = 0; // ends the chain of frame pointers
        (*frame).return_address = (xco_platform_entry as *const u8).wrapping_add(1); // past the nop
        Context(frame.cast())
    }
}

/// Defines a zeroed thread-local word `$name`, and `$address()` to find the caller's copy.
///
/// The initial-exec model needs no call, which keeps a switch free of Rust frames.
#[cfg(feature = "XCO_MT")]
macro_rules! thread_local_word {
    ($(#[$attribute:meta])* static $name:ident; fn $address:ident;) => {
        $(#[$attribute])*
        #[unsafe(link_section = ".tbss")]
        static mut $name: usize = 0;

        #[inline(always)]
        fn $address() -> *mut usize {
            let address;
            // SAFETY: reads the thread pointer and the GOT. It is not `pure`, because a coroutine
            // may come back from a switch on another thread.
            unsafe {
                core::arch::asm!(
                    "mov {address}, qword ptr fs:[0]",
                    "add {address}, qword ptr [rip + {name}@GOTTPOFF]",
                    address = out(reg) address,
                    name = sym $name,
                    options(nomem, nostack),
                );
            }
            address
        }
    };
}
