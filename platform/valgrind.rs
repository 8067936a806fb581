// Valgrind's client request: instructions that do nothing on a processor, and that Valgrind
// takes as a call. The rotations add up to whole turns.

/// Hands Valgrind a request code and its five arguments. Returns 0 without Valgrind.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[inline(always)]
fn client_request(words: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: only the flags and `answer` change.
    unsafe {
        core::arch::asm!(
            "rol rdi, 3",
            "rol rdi, 13",
            "rol rdi, 61",
            "rol rdi, 51",
            "xchg rbx, rbx",
            in("rax") words,
            inout("rdx") answer,
            options(nostack),
        );
    }
    answer
}

#[cfg(all(target_os = "linux", target_arch = "aarch64"))]
#[inline(always)]
fn client_request(words: &[usize; 6]) -> usize {
    let mut answer = 0;
    // SAFETY: only `answer` changes.
    unsafe {
        core::arch::asm!(
            "ror x12, x12, #3",
            "ror x12, x12, #13",
            "ror x12, x12, #51",
            "ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") words,
            inout("x3") answer,
            options(nostack),
        );
    }
    answer
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn client_request(_words: &[usize; 6]) -> usize {
    0
}
