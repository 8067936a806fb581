// The Rust half of the AArch64 port. The x86-64 port explains it.

#[cfg(all(feature = "XCO_MT", not(target_vendor = "apple")))]
macro_rules! thread_local_address {
    ($name:ident, $address:ident) => {
        core::arch::asm!(
            "adrp {address}, :gottprel:{name}",
            "ldr {address}, [{address}, :gottprel_lo12:{name}]",
            "mrs {thread}, tpidr_el0",
            "add {address}, {thread}, {address}",
            address = out(reg) $address,
            thread = out(reg) _,
            name = sym $name,
            options(nomem, nostack, preserves_flags),
        )
    };
}

/// The loader's function preserves every register that is not named here. Claiming a C call would
/// make each caller save d8 to d15.
#[cfg(all(feature = "XCO_MT", target_vendor = "apple"))]
macro_rules! thread_local_address {
    ($name:ident, $address:ident) => {
        core::arch::asm!(
            "adrp x0, {name}@TLVPPAGE",
            "ldr x0, [x0, {name}@TLVPPAGEOFF]",
            "ldr x8, [x0]",
            "blr x8",
            name = sym $name,
            out("x0") $address,
            out("x8") _, out("x9") _, out("x16") _, out("x17") _, out("lr") _,
        )
    };
}

#[cfg(feature = "hook")]
macro_rules! jump_to_result_of {
    ($choose:ident) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, -32]!",
            ".cfi_adjust_cfa_offset 32",
            ".cfi_offset x30, -24",
            "stp x0, x1, [sp, 16]",
            "bl {choose}",
            "mov x16, x0",
            "ldp x0, x1, [sp, 16]",
            "ldp x29, x30, [sp], 32",
            ".cfi_adjust_cfa_offset -32",
            ".cfi_restore x30",
            "br x16",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

#[cfg(feature = "sim")]
macro_rules! thread_pointer {
    ($pointer:ident) => {
        core::arch::asm!("mrs {}, tpidr_el0", out(reg) $pointer, options(nostack))
    };
}

#[cfg(feature = "sim")]
macro_rules! set_thread_pointer {
    ($pointer:ident) => {
        core::arch::asm!("msr tpidr_el0, {}", in(reg) $pointer, options(nostack))
    };
}
