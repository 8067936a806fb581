// The Rust half of the x86-64 port.

/// Sets `$address` to the caller's copy of the thread-local `$name`.
///
/// The initial-exec model needs no call, which keeps a switch free of Rust frames.
#[cfg(all(feature = "XCO_MT", target_os = "linux"))]
macro_rules! thread_local_address {
    ($name:ident, $address:ident) => {
        core::arch::asm!(
            "mov {address}, qword ptr fs:[0]",
            "add {address}, qword ptr [rip + {name}@GOTTPOFF]",
            address = out(reg) $address,
            name = sym $name,
            options(nomem, nostack),
        )
    };
}

/// Mach-O has one model only: call the first word of the variable's descriptor.
#[cfg(all(feature = "XCO_MT", target_vendor = "apple"))]
macro_rules! thread_local_address {
    ($name:ident, $address:ident) => {
        core::arch::asm!(
            "mov rdi, qword ptr [rip + {name}@TLVP]",
            "call qword ptr [rdi]",
            name = sym $name,
            out("rax") $address,
            clobber_abi("C"),
        )
    };
}

/// On Windows the TEB leads to an array with one block of thread-locals for each module. The C
/// runtime's `_tls_index` says which is ours.
#[cfg(all(feature = "XCO_MT", windows))]
macro_rules! thread_local_address {
    ($name:ident, $address:ident) => {
        core::arch::asm!(
            "mov {index:e}, dword ptr [rip + _tls_index]",
            "mov {address}, qword ptr gs:[0x58]",
            "mov {address}, qword ptr [{address} + 8 * {index}]",
            "lea {address}, [{address} + {name}@SECREL32]",
            address = out(reg) $address,
            index = out(reg) _,
            name = sym $name,
            options(nomem, nostack, preserves_flags),
        )
    };
}

/// Gives `inlined.S`, which is assembled apart, names for the current coroutine and for the step
/// function of all coroutines. They are hidden, so no shared library exports them.
#[cfg(target_os = "linux")]
macro_rules! share_with_inlined_switch {
    ($current:ident, $step:ident) => {
        core::arch::global_asm!(
            ".globl xco__inlined_current, xco__inlined_coro_step",
            ".hidden xco__inlined_current, xco__inlined_coro_step",
            ".set xco__inlined_current, {current}",
            ".set xco__inlined_coro_step, {step}",
            current = sym $current,
            step = sym $step,
        );
    };
}

/// The body of a naked function that calls `$choose`, and then jumps to the address that this
/// returns, with its own first two arguments. It leaves no frame, so that function may return
/// twice.
#[cfg(feature = "hook")]
macro_rules! jump_to_result_of {
    ($choose:ident) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi",
            "mov [rsp + 8], rsi",
            "call {choose}",
            "mov rdi, [rsp]",
            "mov rsi, [rsp + 8]",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "jmp rax",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

/// The address from which the processor finds the running thread's thread-local storage.
#[cfg(feature = "sim")]
macro_rules! thread_pointer {
    ($pointer:ident) => {
        core::arch::asm!("mov {}, qword ptr fs:[0]", out(reg) $pointer, options(nostack))
    };
}

/// Valgrind, and Linux before 5.9, do not let a program set the register itself.
#[cfg(feature = "sim")]
macro_rules! set_thread_pointer {
    ($pointer:ident) => {{
        const HAS_FSGSBASE: libc::c_ulong = 2;
        const ARCH_SET_FS: usize = 0x1002;
        static IS_DIRECT: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            // SAFETY: no preconditions.
            let abilities = unsafe { libc::getauxval(libc::AT_HWCAP2) };
            abilities & HAS_FSGSBASE != 0 && !$crate::tools::valgrind::present()
        });
        if *IS_DIRECT {
            core::arch::asm!("wrfsbase {}", in(reg) $pointer, options(nostack))
        } else {
            core::arch::asm!(
                "syscall",
                inout("rax") libc::SYS_arch_prctl => _,
                in("rdi") ARCH_SET_FS,
                in("rsi") $pointer,
                out("rcx") _,
                out("r11") _,
                options(nostack),
            )
        }
    }};
}
