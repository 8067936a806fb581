/*
 * The context switch for x86-64 (System V).
 *
 * A context that is not running is one stack pointer. It points at the callee-saved registers,
 * pushed below the return address of the call that left the context:
 *
 *              | caller's frame |
 *        +48   | return address |
 *        +40   | rbp            |
 *        +32   | rbx            |
 *        +24   | r12            |
 *        +16   | r13            |
 *         +8   | r14            |
 *     sp  +0   | r15            |
 *
 * Both stacks have this shape at the moment rsp changes, so one set of unwind rules is right at
 * every instruction. A coroutine that has not started gets the same frame, made by hand.
 *
 * A switch ends in pop and jmp. A ret would be predicted to go back to the call that was just
 * made, on the other stack, and would miss every time. Each direction has its own copy of the
 * code, so that the predictor keeps their targets apart.
 *
 * MXCSR and the x87 control word are not switched: they belong to the thread.
 */

#if !defined(__x86_64__) || defined(__ILP32__)
#error "this port needs a C compiler for x86-64"
#endif

#include "../common/asm.h"

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro restore register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

/* Stores this context at (%rdi) and continues `target`, whose call returns %rsi. */
.macro switch_to target
    save %rbp
    save %rbx
    save %r12
    save %r13
    save %r14
    save %r15
    mov %rsp, (%rdi)
    mov \target, %rsp
    mov %rsi, %rax
    restore %r15
    restore %r14
    restore %r13
    restore %r12
    restore %rbx
    restore %rbp
    pop %rcx
    .cfi_adjust_cfa_offset -8
    .cfi_register %rip, %rcx
    notrack jmp *%rcx               /* a return address has no landing pad */
.endm

/* xco_step_result_t xco_platform_resume(void **save, uintptr_t value, void *target) */
function xco_platform_resume, 6
    switch_to %rdx
end xco_platform_resume

/* uintptr_t xco_platform_suspend(void **save, uintptr_t value, int status, void *target)
 *
 * The status arrives in rdx, which is where the resumer expects the second half of its result. */
function xco_platform_suspend, 6
    switch_to %rcx
end xco_platform_suspend

/* void *xco_platform_prepare(void *top, void (*entry)(void *, uintptr_t), void *argument)
 *
 * Leaves entry and argument at the top of a new stack, and below them a context that "returns"
 * into xco_platform_entry. */
function xco_platform_prepare
    lea -72(%rdi), %rax
    mov %rsi, 64(%rax)
    mov %rdx, 56(%rax)
    lea 1f(%rip), %rcx
    mov %rcx, 48(%rax)
    movq $0, 40(%rax)               /* ends the chain of frame pointers */
    ret
end xco_platform_prepare

/* The outermost frame of a coroutine: calls entry(argument, first value), which never returns. */
function xco_platform_entry
    .cfi_undefined %rip             /* a backtrace ends here */
    nop                             /* an unwinder looks one byte before a return address */
1:  pop %rdi
    mov %rax, %rsi
    pop %rcx
    call *%rcx
    ud2
end xco_platform_entry

#ifdef XCO_SCHED
/* void xco_platform_inspect(void *argument, void (*visit)(void *), void *context)
 *
 * Calls visit(argument) on this stack, under unwind rules that name the saved context as the
 * caller. A backtrace taken inside visit therefore walks that context, without running it. */
function xco_platform_inspect
    save %rbx
    mov %rdx, %rbx
    .cfi_remember_state
    .cfi_def_cfa %rbx, 56
    .cfi_offset %rbp, -16
    .cfi_offset %rbx, -24
    .cfi_offset %r12, -32
    .cfi_offset %r13, -40
    .cfi_offset %r14, -48
    .cfi_offset %r15, -56
    call *%rsi
    .cfi_restore_state
    restore %rbx
    ret
end xco_platform_inspect
#endif
