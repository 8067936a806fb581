/* The start of each platform's half of registers.c, which defines REGISTERS first. */

#ifdef __ELF__
    .section .note.GNU-stack, "", %progbits
#endif

#ifdef __APPLE__
#define SYMBOL(name) _##name
#else
#define SYMBOL(name) name
#endif

    .data
    .globl SYMBOL(register_names)
SYMBOL(register_names):
    .irp register, REGISTERS
    .asciz "\register"
    .endr
    .byte 0

    .text
    .p2align 2
    .globl SYMBOL(call_with_registers)
#ifdef __ELF__
    .type call_with_registers, %function
#endif
SYMBOL(call_with_registers):
