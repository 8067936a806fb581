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
