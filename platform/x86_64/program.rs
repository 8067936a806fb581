// Running the code of a simulated program on x86-64: the way in, the way out, and its vDSO.
// src/sim/front/program/processor.rs has the structs whose offsets these are given.

/// The body of `fn(registers) -> signal`. It saves the caller, takes all of the program's registers
/// from the struct, and turns the trapping of system calls on. It returns through `leave_program!`.
///
/// `iretq` is the one instruction that sets the stack pointer, the flags and the instruction pointer
/// together, and so needs no spare register and no room on the program's stack.
macro_rules! enter_program {
    ($switch:ident) => {
        core::arch::naked_asm!(
            ".irp register, rbp, rbx, r12, r13, r14, r15",
            "push \\register",
            ".endr",
            "mov rax, qword ptr fs:[0]",
            "mov [rip + {switch} + {own_storage}], rax",
            "mov [rip + {switch} + {own_stack}], rsp",
            "mov byte ptr [rip + {switch} + {is_inside}], 1",
            "mov eax, {features}",
            "xor edx, edx",
            "xrstor64 [rdi]",
            "mov rax, [rdi + {storage}]",
            "wrfsbase rax",
            "add rdi, {general}",
            "mov eax, ss",
            "push rax",
            "push [rdi + 8 * 15]",
            "push [rdi + 8 * 17]",
            "mov eax, cs",
            "push rax",
            "push [rdi + 8 * 16]",
            "mov rcx, rdi",
            ".set .Lindex, 0",
            ".irp register, r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx",
            "mov \\register, [rcx + 8 * .Lindex]",
            ".set .Lindex, .Lindex + 1",
            ".endr",
            "iretq",
            switch = sym $switch,
            is_inside = const offset_of!(Switch, is_inside),
            own_stack = const offset_of!(Switch, own_stack),
            own_storage = const offset_of!(Switch, own_storage),
            general = const offset_of!(Registers, general),
            storage = const offset_of!(Registers, storage),
            features = const FEATURES,
        )
    };
}

/// The body of a signal handler. If the signal has interrupted the program, it puts the thread's own
/// storage back, lets `$save` copy the program's registers, and returns from `enter_program!`. The
/// handler blocks no signal, so Linux need not hear that it is over. Otherwise it goes to `$other`.
macro_rules! leave_program {
    ($switch:ident, $save:ident, $other:ident) => {
        core::arch::naked_asm!(
            "cmp byte ptr [rip + {switch} + {is_inside}], 0",
            "je {other}",
            // Another thread has another signal stack.
            "mov rax, rsp",
            "sub rax, [rip + {switch} + {signal_stack}]",
            "cmp rax, [rip + {switch} + {signal_stack} + 8]",
            "jae {other}",
            "mov byte ptr [rip + {switch} + {is_inside}], 0",
            // Linux leaves the program's check of alignment on.
            "push 2",
            "popfq",
            "rdfsbase rcx",
            "mov rax, [rip + {switch} + {own_storage}]",
            "wrfsbase rax",
            "push rdi",
            "call {save}",
            "pop rax",
            "mov rsp, [rip + {switch} + {own_stack}]",
            ".irp register, r15, r14, r13, r12, rbx, rbp",
            "pop \\register",
            ".endr",
            "ret",
            switch = sym $switch,
            save = sym $save,
            other = sym $other,
            is_inside = const offset_of!(Switch, is_inside),
            own_stack = const offset_of!(Switch, own_stack),
            own_storage = const offset_of!(Switch, own_storage),
            signal_stack = const offset_of!(Switch, signal_stack),
        )
    };
}

/// The body of a function that is never called, but copied. Each of its entries has `$size` bytes.
/// They are `clock_gettime`, `gettimeofday`, `time` and `getcpu`. The first three find a `Readings`
/// `$distance` bytes after the start, and make the system call once its budget is spent.
macro_rules! vdso_code {
    ($size:expr, $distance:expr) => {
        core::arch::naked_asm!(
            "2:",
            "cmp edi, 7",
            "ja 3f",
            "lea rdx, [rip + 2b + {distance} + {calendar}]",
            // CLOCK_REALTIME and its coarse form.
            "mov eax, 0x21",
            "bt eax, edi",
            "jc 4f",
            "lea rdx, [rip + 2b + {distance} + {monotonic}]",
            // CLOCK_MONOTONIC, its raw and coarse forms, and CLOCK_BOOTTIME.
            "mov eax, 0xd2",
            "bt eax, edi",
            "jnc 3f",
            "4: dec qword ptr [rip + 2b + {distance}]",
            "js 3f",
            "mov rax, [rdx]",
            "mov rdx, [rdx + 8]",
            "mov [rsi], rax",
            "mov [rsi + 8], rdx",
            "xor eax, eax",
            "ret",
            "3: mov eax, {clock_gettime}",
            "syscall",
            "ret",
            ".org 2b + {size}",
            "test rsi, rsi",
            "jnz 3f",
            "test rdi, rdi",
            "jz 3f",
            "dec qword ptr [rip + 2b + {distance}]",
            "js 3f",
            "mov rax, [rip + 2b + {distance} + {calendar}]",
            "mov rdx, [rip + 2b + {distance} + {microseconds}]",
            "mov [rdi], rax",
            "mov [rdi + 8], rdx",
            "xor eax, eax",
            "ret",
            "3: mov eax, {gettimeofday}",
            "syscall",
            "ret",
            ".org 2b + 2 * {size}",
            "dec qword ptr [rip + 2b + {distance}]",
            "js 3f",
            "mov rax, [rip + 2b + {distance} + {calendar}]",
            "test rdi, rdi",
            "jz 4f",
            "mov [rdi], rax",
            "4: ret",
            "3: mov eax, {time}",
            "syscall",
            "ret",
            ".org 2b + 3 * {size}",
            "xor eax, eax",
            "test rdi, rdi",
            "jz 3f",
            "mov [rdi], eax",
            "3: test rsi, rsi",
            "jz 4f",
            "mov [rsi], eax",
            "4: ret",
            ".org 2b + 4 * {size}",
            size = const $size,
            distance = const $distance,
            monotonic = const offset_of!(Readings, monotonic),
            calendar = const offset_of!(Readings, calendar),
            microseconds = const offset_of!(Readings, microseconds),
            clock_gettime = const libc::SYS_clock_gettime,
            gettimeofday = const libc::SYS_gettimeofday,
            time = const libc::SYS_time,
        )
    };
}
