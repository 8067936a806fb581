#define REGISTERS x19, x20, x21, x22, x23, x24, x25, x26, x27, x28, x29, \
                  d8, d9, d10, d11, d12, d13, d14, d15
#include "registers.h"

.macro each instruction, base
    .set slot, 0
    .irp register, REGISTERS
    \instruction \register, [\base, #slot]
    .set slot, slot + 8
    .endr
.endm

    hint #34                        /* bti c */
    sub sp, sp, #176
    each str, sp
    stp x0, x30, [sp, #160]
    each ldr, x0
    mov x9, x1
    ldp x0, x1, [x2]
    ldr x2, [x2, #16]
    blr x9
    ldp x0, x30, [sp, #160]
    each str, x0
    each ldr, sp
    add sp, sp, #176
    ret
