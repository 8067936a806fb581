/*
 * The library's half of the inlined switch (XCO_INLINE_SWITCH), for ELF.
 *
 * These two routines do the work of xco_step and xco_suspend, but are not functions. The asm
 * statement in xco_platform.h jumps to them, and tells the compiler that only rsp, rbp and rbx
 * survive: it may need those to find its variables. So the compiler saves just the registers that
 * are live, and no call is left open to make the processor mispredict later returns.
 *
 *            in                         out
 *     rcx    where to go on             zero if nothing was done: call the library's function
 *     rax    the value to pass          the value passed back
 *     rdi    the machine (step only)
 *     edx                               the status (step only)
 *
 * The program knows nothing more, so the layouts below stay the library's own. They are here and
 * not in the header for another reason too: an asm statement that moves rsp cannot keep the unwind
 * rules of the function around it right.
 *
 * The saved context is one that switch.S can continue. Its return address is `landing`, which has
 * a frame of its own, because the program may be keeping variables below rsp.
 *
 *              | caller's frame |
 *        +64   | its red zone   |  128 bytes
 *        +56   | where to go on |
 *        +48   | landing        |
 *        +40   | rbp            |
 *        +32   | rbx            |
 *     sp  +0   | not written    |  four words, in place of r12 to r15
 *
 * This file is a member of the static libraries by itself, so only programs that use it link it.
 */

#include "../common/asm.h"

/* xco_coro_t and xco_mach_status_t. src/core/coro/switch.rs checks these offsets. */
#define STEP 0
#define STATUS 8
#define OTHER 16
#define PARENT 24
#define WATCH 32
#define RUNNING 1
#define SUSPENDED 2

#define FRAME 192

    .hidden xco__inlined_current, xco__inlined_coro_step

#ifdef XCO_MT
#define FIND_CURRENT mov xco__inlined_current@gottpoff(%rip), %r9
#define CURRENT %fs:(%r9)
#else
#define FIND_CURRENT
#define CURRENT xco__inlined_current(%rip)
#endif

.macro entered_by_jump
    .cfi_def_cfa_offset 0
    .cfi_register %rip, %rcx
.endm

/* Exchanges this context with the one in the coroutine at %rdi. The label 1 declines to. */
.macro switch_or_decline
    mov OTHER(%rdi), %rsi
    lea .Llanding(%rip), %r8
    .cfi_remember_state
    sub $FRAME, %rsp
    .cfi_def_cfa_offset FRAME
    mov %rcx, 56(%rsp)
    .cfi_rel_offset %rip, 56
    mov %r8, 48(%rsp)
    mov %rbp, 40(%rsp)
    .cfi_rel_offset %rbp, 40
    mov %rbx, 32(%rsp)
    .cfi_rel_offset %rbx, 32
    mov %rsp, OTHER(%rdi)
    cmp %r8, 48(%rsi)
    jne xco__inlined_restore
    mov %rsi, %rsp
    mov 32(%rsi), %rbx
    mov 40(%rsi), %rbp
    mov 56(%rsi), %rcx
    add $FRAME, %rsp
    .cfi_restore_state
    notrack jmp *%rcx

1:  mov %rcx, %rsi
    .cfi_register %rip, %rsi
    xor %ecx, %ecx
    notrack jmp *%rsi
.endm

/* Declines a machine that is no plain coroutine, one that is running or dead, and one whose
 * switches a sanitizer or Valgrind must be told of. */
function xco__inlined_step_needs_static_library, 6
    entered_by_jump
    lea xco__inlined_coro_step(%rip), %r8
    cmp %r8, STEP(%rdi)
    jne 1f
    testb $1, STATUS(%rdi)          /* the odd ones are RUNNING and DEAD */
    jnz 1f
    cmpq $0, WATCH(%rdi)
    jne 1f
    FIND_CURRENT
    movl $RUNNING, STATUS(%rdi)
    mov CURRENT, %r8
    mov %r8, PARENT(%rdi)
    mov %rdi, CURRENT
    switch_or_decline
end xco__inlined_step_needs_static_library

/* Declines outside a coroutine. */
function xco__inlined_suspend_needs_static_library, 6
    entered_by_jump
    FIND_CURRENT
    mov CURRENT, %rdi
    test %rdi, %rdi
    jz 1f
    mov $SUSPENDED, %edx
    mov %edx, STATUS(%rdi)
    mov PARENT(%rdi), %r8
    mov %r8, CURRENT
    switch_or_decline
end xco__inlined_suspend_needs_static_library

/* Continues the context at %rsi, which switch.S saved with all its registers. */
function xco__inlined_restore
    .cfi_def_cfa_offset FRAME
    .cfi_rel_offset %rip, 56
    mov %rsi, %rsp
    .cfi_def_cfa_offset 56
    .cfi_rel_offset %rip, 48
    .set slot, 0
    .irp register, %r15, %r14, %r13, %r12, %rbx, %rbp
    .cfi_rel_offset \register, slot
    .set slot, slot + 8
    .endr
    .irp register, %r15, %r14, %r13, %r12, %rbx, %rbp
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
    .endr
    pop %rcx
    entered_by_jump
    notrack jmp *%rcx
end xco__inlined_restore

/* Where switch.S "returns" to when it continues a context that was saved here. */
function xco__inlined_landing
    .cfi_def_cfa_offset FRAME - 56
    .cfi_rel_offset %rip, 0
    nop                             /* an unwinder looks one byte before a return address */
.Llanding:
    mov (%rsp), %rcx
    add $(FRAME - 56), %rsp
    entered_by_jump
    notrack jmp *%rcx
end xco__inlined_landing
