/* `function NAME` and `end NAME` for ELF and Mach-O. The symbol stays inside the library. */

#ifndef FUNCTION_ALIGN_LOG2
#define FUNCTION_ALIGN_LOG2 2
#endif

#ifdef __ELF__
    .section .note.GNU-stack, "", %progbits
#endif
    .text

.macro function name
    .p2align FUNCTION_ALIGN_LOG2
#ifdef __ELF__
    .globl \name
    .hidden \name
    .type \name, %function
\name:
#else
    .globl _\name
    .private_extern _\name
_\name:
#endif
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
#ifdef __ELF__
    .size \name, . - \name
#endif
.endm
