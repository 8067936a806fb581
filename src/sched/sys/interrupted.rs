//! The registers of the code that a signal interrupted, which each system lays out in its own way.

use core::ffi::c_void;

use super::c;

pub(crate) struct Interrupted {
    pub(crate) stack_pointer: usize,
    /// Linux on x86-64 gives no address for a general protection fault, which is what a pointer
    /// with garbage in its top bits causes. Only the trap's number tells it from the kernel's own.
    pub(crate) is_bad_instruction: bool,
}

impl Interrupted {
    /// # Safety
    /// `context` is the third argument of an `SA_SIGINFO` handler.
    pub(crate) unsafe fn read(context: *mut c_void) -> Self {
        // SAFETY: the caller's contract.
        let machine = unsafe { &(*context.cast::<c::ucontext_t>()).uc_mcontext };
        #[cfg(not(target_os = "linux"))]
        // SAFETY: here the context holds a pointer to the registers.
        let machine = unsafe { &(**machine).__ss };

        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        let (stack_pointer, is_bad_instruction) = {
            const GENERAL_PROTECTION: i64 = 13;
            let register = |number| machine.gregs[number as usize];
            (register(c::REG_RSP), register(c::REG_TRAPNO) == GENERAL_PROTECTION)
        };
        #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
        let (stack_pointer, is_bad_instruction) = (machine.sp, false);
        #[cfg(all(target_os = "linux", target_arch = "riscv64"))]
        let (stack_pointer, is_bad_instruction) = (machine.__gregs[2], false);
        #[cfg(all(not(target_os = "linux"), target_arch = "x86_64"))]
        let (stack_pointer, is_bad_instruction) = (machine.__rsp, false);
        #[cfg(all(not(target_os = "linux"), target_arch = "aarch64"))]
        let (stack_pointer, is_bad_instruction) = (machine.__sp, false);

        Self { stack_pointer: stack_pointer as usize, is_bad_instruction }
    }
}
