/* `function NAME` and `end NAME` for ELF and Mach-O. The symbol stays inside the library. */

#ifdef __ELF__
    .section .note.GNU-stack, "", %progbits
#endif
    .text

.macro function name, align_log2=2
    .p2align \align_log2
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
