#define REGISTERS rbx, rbp, r12, r13, r14, r15
#include "registers.h"

.macro store base
    .set slot, 0
    .irp register, REGISTERS
    mov %\register, slot(\base)
    .set slot, slot + 8
    .endr
.endm

.macro load base
    .set slot, 0
    .irp register, REGISTERS
    mov slot(\base), %\register
    .set slot, slot + 8
    .endr
.endm

    sub $56, %rsp
    store %rsp
    mov %rdi, 48(%rsp)
    load %rdi
    mov %rsi, %rax
    mov (%rdx), %rdi
    mov 8(%rdx), %rsi
    mov 16(%rdx), %rdx
    call *%rax
    mov 48(%rsp), %rdi
    store %rdi
    load %rsp
    add $56, %rsp
    ret
