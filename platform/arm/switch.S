/*
 * The context switch for Cortex-M with Thumb-2 (AAPCS). ../x86_64/switch.S explains the design;
 * these are the differences.
 *
 *              | lr (the return address)      |
 *              | r4 to r11                    |
 *              | r0                           |
 *     sp  +0   | d8 to d15, if there's an FPU |
 *
 * A step's result is returned in memory. Its address is the hidden first argument of
 * xco_platform_resume, which keeps it in the frame for xco_platform_suspend to write through.
 * With no scheduler here, the target of a suspend is always a resume, and nothing inspects.
 */

#if !defined(__thumb2__) || __ARM_ARCH_PROFILE != 'M'
#error "this port needs a C compiler for Cortex-M with Thumb-2 (ARMv7-M or ARMv8-M Mainline)"
#endif

    .syntax unified
    .thumb
    .cfi_sections .debug_frame

#include "../common/asm.h"

/* The integer vector extension uses the FPU's registers too. */
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
#define FLOATS 64
#else
#define FLOATS 0
#endif
#define FRAME (FLOATS + 40)

.macro describe first_slot, size, registers:vararg
    .set slot, \first_slot
    .irp register, \registers
    .cfi_rel_offset \register, slot
    .set slot, slot + \size
    .endr
.endm

/* Stores this context at [`save`], and leaves the one at r3 ready to return. */
.macro switch save
    push {r0, r4-r11, lr}
    .cfi_def_cfa_offset 40
    describe 4, 4, r4, r5, r6, r7, r8, r9, r10, r11, lr
#if FLOATS
    vpush {d8-d15}
    .cfi_def_cfa_offset FRAME
    describe 0, 8, d8, d9, d10, d11, d12, d13, d14, d15
#endif
    str sp, [\save]
    mov sp, r3
#if FLOATS
    vpop {d8-d15}
    .cfi_def_cfa_offset 40
    .irp register, d8, d9, d10, d11, d12, d13, d14, d15
    .cfi_restore \register
    .endr
#endif
    pop {r0, r4-r11, lr}
    .cfi_def_cfa_offset 0
    .irp register, r4, r5, r6, r7, r8, r9, r10, r11, lr
    .cfi_restore \register
    .endr
.endm

/* r0: where the result goes, r1: save, r2: value, r3: target */
function xco_platform_resume
    switch r1
    mov r0, r2
    bx lr
end xco_platform_resume

/* r0: save, r1: value, r2: status, r3: target */
function xco_platform_suspend
    switch r0
    strd r1, r2, [r0]
    bx lr
end xco_platform_suspend

function xco_platform_prepare
    strd r2, r1, [r0, #-8]!
    adr r1, 1f + 1                  /* bit 0 stays in Thumb state */
    str r1, [r0, #-4]
    movs r1, #0
    str r1, [r0, #-24]              /* r7, the frame pointer */
    subs r0, #FRAME
    bx lr
end xco_platform_prepare

function xco_platform_entry
    .cfi_undefined lr
    nop
1:  mov r1, r0
    pop {r0, r2}
    blx r2
    udf #254
end xco_platform_entry
