// The Rust half of the RISC-V port. The x86-64 port explains it.

#[cfg(feature = "XCO_MT")]
macro_rules! thread_local_address {
    ($name:ident, $address:ident) => {
        core::arch::asm!(
            "la.tls.ie {address}, {name}",
            "add {address}, {address}, tp",
            address = out(reg) $address,
            name = sym $name,
            options(nomem, nostack, preserves_flags),
        )
    };
}

#[cfg(feature = "hook")]
macro_rules! jump_to_result_of {
    ($choose:ident) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "addi sp, sp, -32",
            ".cfi_adjust_cfa_offset 32",
            "sd ra, 24(sp)",
            ".cfi_offset ra, -8",
            "sd a0, 0(sp)",
            "sd a1, 8(sp)",
            "call {choose}",
            "mv t1, a0",
            "ld a0, 0(sp)",
            "ld a1, 8(sp)",
            "ld ra, 24(sp)",
            ".cfi_restore ra",
            "addi sp, sp, 32",
            ".cfi_adjust_cfa_offset -32",
            "jr t1",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

#[cfg(feature = "sim")]
macro_rules! thread_pointer {
    ($pointer:ident) => {
        core::arch::asm!("mv {}, tp", out(reg) $pointer, options(nostack))
    };
}

#[cfg(feature = "sim")]
macro_rules! set_thread_pointer {
    ($pointer:ident) => {
        core::arch::asm!("mv tp, {}", in(reg) $pointer, options(nostack))
    };
}
