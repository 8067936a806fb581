/*
 * The context switch for AArch64 (AAPCS64, and Apple's variant). ../x86_64/switch.S explains the
 * design; these are the differences.
 *
 *       +144   | x29, x30 (the return address) |
 *        +64   | x19 to x28                    |
 *     sp  +0   | d8 to d15                     |
 *
 * A switch ends in ret, although that is mispredicted: a br to a return address would fault in a
 * caller that is guarded by BTI. x18 belongs to the platform, and FPCR to the thread.
 *
 * Under -mbranch-protection the saved return address is signed, with the stack pointer that its
 * context will have when it continues.
 */

#if !defined(__aarch64__) || defined(__ILP32__)
#error "this port needs a C compiler for AArch64"
#endif

#include "../common/asm.h"

#define FRAME 160

#if defined(__ARM_FEATURE_PAC_DEFAULT) && defined(__ELF__)
#define SIGNED 1
#else
#define SIGNED 0
#endif

/* BTI and signing are written as hints, which older assemblers accept and older CPUs ignore. */
.macro landing_pad
    hint #34                        /* bti c */
.endm

.macro open_frame size
    landing_pad
#if SIGNED
    hint #25                        /* paciasp */
    .cfi_window_save                /* here this toggles "the return address is signed" */
#endif
    sub sp, sp, #\size
    .cfi_def_cfa_offset \size
.endm

.macro close_frame size
    add sp, sp, #\size
    .cfi_def_cfa_offset 0
#if SIGNED
    hint #29                        /* autiasp */
    .cfi_window_save
#endif
.endm

.macro save first, second, offset
    stp \first, \second, [sp, #\offset]
    .cfi_rel_offset \first, \offset
    .cfi_rel_offset \second, \offset + 8
.endm

.macro restore first, second, offset
    ldp \first, \second, [sp, #\offset]
    .cfi_restore \first
    .cfi_restore \second
.endm

/* Stores this context at [x0] and continues `target`, whose call returns x1 and x2. */
.macro switch_to target
    open_frame FRAME
    save d8, d9, 0
    save d10, d11, 16
    save d12, d13, 32
    save d14, d15, 48
    save x19, x20, 64
    save x21, x22, 80
    save x23, x24, 96
    save x25, x26, 112
    save x27, x28, 128
    save x29, x30, 144
    mov x9, sp
    str x9, [x0]
    mov sp, \target
    mov x0, x1
    mov x1, x2
    restore x29, x30, 144
    restore x27, x28, 128
    restore x25, x26, 112
    restore x23, x24, 96
    restore x21, x22, 80
    restore x19, x20, 64
    restore d14, d15, 48
    restore d12, d13, 32
    restore d10, d11, 16
    restore d8, d9, 0
    close_frame FRAME
    ret
.endm

function xco_platform_resume, 4
    switch_to x2
end xco_platform_resume

function xco_platform_suspend, 4
    switch_to x3
end xco_platform_suspend

function xco_platform_prepare
    landing_pad
    sub x16, x0, #16
    stp x2, x1, [x16]
    adr x17, 1f
#if SIGNED
    hint #8                         /* pacia1716 */
#endif
    sub x0, x16, #FRAME
    stp xzr, x17, [x0, #144]
    ret
end xco_platform_prepare

function xco_platform_entry
    .cfi_undefined x30
    nop
1:  mov x1, x0
    ldp x0, x2, [sp], #16
    blr x2
    brk #1
end xco_platform_entry

#ifdef XCO_SCHED
function xco_platform_inspect
    open_frame 32
    save x19, x20, 0
    save x29, x30, 16
    add x29, sp, #16
    mov x19, x2
    .cfi_remember_state
    .cfi_def_cfa x19, FRAME
    .set slot, -FRAME
    .irp number, 8, 9, 10, 11, 12, 13, 14, 15
    .cfi_offset d\number, slot
    .set slot, slot + 8
    .endr
    .irp number, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30
    .cfi_offset x\number, slot
    .set slot, slot + 8
    .endr
    blr x1
    .cfi_restore_state
    restore x29, x30, 16
    restore x19, x20, 0
    close_frame 32
    ret
end xco_platform_inspect
#endif

#ifdef __ELF__
/* The linker keeps BTI for a program only if every object says that it is ready. */
    .section .note.gnu.property, "a"
    .p2align 3
    .long 4, 16, 5                  /* name size, data size, NT_GNU_PROPERTY_TYPE_0 */
    .asciz "GNU"
    .long 0xc0000000, 4             /* GNU_PROPERTY_AARCH64_FEATURE_1_AND, and its size */
    .long 1 + 2 * SIGNED, 0         /* BTI and PAC, and padding */
#endif
