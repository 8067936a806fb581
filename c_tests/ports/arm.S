#define INTEGERS r4, r5, r6, r7, r8, r9, r10, r11
#ifdef __ARM_FP
#define FLOATS d8, d9, d10, d11, d12, d13, d14, d15
#define REGISTERS INTEGERS, FLOATS
#else
#define REGISTERS INTEGERS
#endif

    .syntax unified
    .thumb
#include "registers.h"

.macro each instruction, base
    .set slot, 0
    .irp register, INTEGERS
    \instruction \register, [\base, #slot]
    .set slot, slot + 8
    .endr
#ifdef FLOATS
    .irp register, FLOATS
    v\instruction \register, [\base, #slot]
    .set slot, slot + 8
    .endr
#endif
.endm

    push {r0, lr}
    sub sp, #128
    each str, sp
    each ldr, r0
    mov r3, r1
    ldm r2, {r0, r1, r2}
    blx r3
    ldr r0, [sp, #128]
    each str, r0
    each ldr, sp
    add sp, #128
    pop {r0, pc}
