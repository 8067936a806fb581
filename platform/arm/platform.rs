// The Rust half of the Cortex-M port.

#[cfg(feature = "XCO_MT")]
compile_error!("XCO_MT needs thread-locals, and so an operating system");

/// Stops the program with a UsageFault, or a HardFault if that is not enabled.
pub(crate) fn trap() -> ! {
    // SAFETY: the instruction never completes.
    unsafe { core::arch::asm!("udf #254", options(noreturn, nomem, nostack)) }
}
