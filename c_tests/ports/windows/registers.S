/* The half of ../registers.c for x86-64 Windows. A vector register fills two words. */

#define INTEGERS rbx, rbp, rdi, rsi, r12, r13, r14, r15
#define VECTORS xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15
#define REGISTERS INTEGERS, VECTORS, VECTORS
#include "../registers.h"

/* The words are the integer registers, the low halves of the vectors, and their high halves. */
.macro each_word do, base, start
    .set slot, \start
    .irp register, INTEGERS
    \do mov, %\register, slot(\base)
    .endr
    .irp move, movlps, movhps
    .irp register, VECTORS
    \do \move, %\register, slot(\base)
    .endr
    .endr
.endm

.macro store move, register, word
    \move \register, \word
    .set slot, slot + 8
.endm

.macro load move, register, word
    \move \word, \register
    .set slot, slot + 8
.endm

/* The frame is the callee's shadow space, the caller's 28 words, and `values`. */
    sub $264, %rsp
    each_word store, %rsp, 32
    mov %rcx, 256(%rsp)
    each_word load, %rcx, 0
    mov %rdx, %rax
    mov (%r8), %rcx
    mov 8(%r8), %rdx
    mov 16(%r8), %r8
    call *%rax
    mov 256(%rsp), %rcx
    each_word store, %rcx, 0
    each_word load, %rsp, 32
    add $264, %rsp
    ret
