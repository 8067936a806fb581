#define INTEGERS s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
#define FLOATS fs0, fs1, fs2, fs3, fs4, fs5, fs6, fs7, fs8, fs9, fs10, fs11
#define REGISTERS INTEGERS, FLOATS
#include "registers.h"

.macro each instruction, base
    .set slot, 0
    .irp register, INTEGERS
    \instruction \register, slot(\base)
    .set slot, slot + 8
    .endr
    .irp register, FLOATS
    f\instruction \register, slot(\base)
    .set slot, slot + 8
    .endr
.endm

    addi sp, sp, -208
    each sd, sp
    sd a0, 192(sp)
    sd ra, 200(sp)
    each ld, a0
    mv t1, a1
    ld a0, 0(a2)
    ld a1, 8(a2)
    ld a2, 16(a2)
    jalr t1
    ld a0, 192(sp)
    ld ra, 200(sp)
    each sd, a0
    each ld, sp
    addi sp, sp, 208
    ret
