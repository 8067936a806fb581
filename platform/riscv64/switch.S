/*
 * The context switch for 64-bit RISC-V (LP64D). ../x86_64/switch.S explains the design; these are
 * the differences.
 *
 *       +200   | ra (the return address) |
 *       +192   | s0 (the frame pointer)  |
 *       +104   | s1 to s11               |
 *         +8   | fs0 to fs11             |
 *     sp  +0   | padding                 |
 *
 * A switch ends in ret. fcsr belongs to the thread, and no vector register is callee-saved.
 */

#if !defined(__riscv) || __riscv_xlen != 64 || !defined(__riscv_float_abi_double)
#error "this port needs a C compiler for 64-bit RISC-V with the LP64D ABI"
#endif

#include "../common/asm.h"

#define FRAME 208

.macro save register, offset, prefix
    \prefix\()sd \register, \offset(sp)
    .cfi_rel_offset \register, \offset
.endm

.macro restore register, offset, prefix
    \prefix\()ld \register, \offset(sp)
    .cfi_restore \register
.endm

.macro describe register, offset, prefix
    .cfi_offset \register, \offset - FRAME
.endm

/* Applies one of the macros above to each slot of the frame. */
.macro for_each_slot action
    \action ra, 200
    \action s0, 192
    .set slot, 104
    .irp register, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    \action \register, slot
    .set slot, slot + 8
    .endr
    .set slot, 8
    .irp register, fs0, fs1, fs2, fs3, fs4, fs5, fs6, fs7, fs8, fs9, fs10, fs11
    \action \register, slot, f
    .set slot, slot + 8
    .endr
.endm

/* Stores this context at (a0) and continues `target`, whose call returns a1 and a2. */
.macro switch_to target
    addi sp, sp, -FRAME
    .cfi_def_cfa_offset FRAME
    for_each_slot save
    sd sp, (a0)
    mv sp, \target
    mv a0, a1
    mv a1, a2
    for_each_slot restore
    addi sp, sp, FRAME
    .cfi_def_cfa_offset 0
    ret
.endm

function xco_platform_resume
    switch_to a2
end xco_platform_resume

function xco_platform_suspend
    switch_to a3
end xco_platform_suspend

function xco_platform_prepare
    addi a0, a0, -16 - FRAME
    sd a1, FRAME + 8(a0)
    sd a2, FRAME(a0)
    lla t0, 1f
    sd t0, 200(a0)
    sd zero, 192(a0)
    ret
end xco_platform_prepare

function xco_platform_entry
    .cfi_undefined ra
    nop
1:  mv a1, a0
    ld a0, 0(sp)
    ld t1, 8(sp)
    addi sp, sp, 16
    jalr t1
    unimp
end xco_platform_entry

#ifdef XCO_SCHED
function xco_platform_inspect
    addi sp, sp, -16
    .cfi_def_cfa_offset 16
    save ra, 8
    save s1, 0
    mv s1, a2
    .cfi_remember_state
    .cfi_def_cfa s1, FRAME
    for_each_slot describe
    jalr a1
    .cfi_restore_state
    restore s1, 0
    restore ra, 8
    addi sp, sp, 16
    .cfi_def_cfa_offset 0
    ret
end xco_platform_inspect
#endif
