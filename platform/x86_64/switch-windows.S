/*
 * The context switch for x86-64 Windows. switch.S explains the design; this differs in four ways.
 *
 * - rdi, rsi and xmm6 to xmm15 are callee-saved too.
 * - A result of 16 bytes is returned through a hidden pointer, which is the first argument.
 * - The thread's environment block (TEB) holds the bounds of its stack. Stack probes read them, and
 *   exceptions, longjmp and backtraces refuse a frame outside them, so they are switched too.
 * - Unwind rules describe only a function's prologue, and hold for all the rest of it.
 *
 * A context that is not running is one stack pointer, to this frame:
 *
 *              | caller's frame        |
 *       +272   | shadow space          |  four words that a caller leaves for its callee
 *       +264   | return address        |
 *       +256   | hidden pointer        |  only in a context that called xco_platform_resume
 *       +192   | 8 integer registers   |
 *        +32   | xmm6 to xmm15         |
 *        +24   | TEB DeallocationStack |  where the stack's memory starts
 *        +16   | TEB StackLimit        |  where its committed part starts
 *         +8   | TEB StackBase         |  its top
 *     sp  +0   | TEB ExceptionList     |  unused by Windows, but Wine links handlers here
 */

#if !defined(__x86_64__) || !defined(__MINGW64__)
#error "this port needs a C compiler for x86-64 MinGW"
#endif

#define INTEGER_REGISTERS rbx, rbp, rdi, rsi, r12, r13, r14, r15
#define VECTOR_REGISTERS xmm6, xmm7, xmm8, xmm9, xmm10, xmm11, xmm12, xmm13, xmm14, xmm15

/* Offsets in the frame. The first three are also those in the TEB. */
#define EXCEPTION_LIST 0
#define STACK_BASE 8
#define STACK_LIMIT 16
#define DEALLOCATION_STACK 24
#define VECTORS 32
#define INTEGERS 192
#define HIDDEN_POINTER 256
#define RETURN_ADDRESS 264
#define SHADOW_SPACE 272

#define TEB_DEALLOCATION_STACK 0x1478

    .text

/* COFF's storage classes. */
#define GLOBAL 2
#define LOCAL 3

.macro function name, class, align_log2=4
    .p2align \align_log2
    .if \class == GLOBAL
    .globl \name
    .endif
    .def \name; .scl \class; .type 32; .endef
    .seh_proc \name
\name:
.endm

/* The prologue: saves this context, and stores its stack pointer at (`slot`). */
.macro save_context slot
    sub $RETURN_ADDRESS, %rsp
    .seh_stackalloc RETURN_ADDRESS
    .set .Loffset, VECTORS
    .irp register, VECTOR_REGISTERS
    movaps %\register, .Loffset(%rsp)
    .seh_savexmm %\register, .Loffset
    .set .Loffset, .Loffset + 16
    .endr
    .irp register, INTEGER_REGISTERS
    mov %\register, .Loffset(%rsp)
    .seh_savereg %\register, .Loffset
    .set .Loffset, .Loffset + 8
    .endr
    .seh_endprologue
    movups %gs:EXCEPTION_LIST, %xmm0    /* and STACK_BASE */
    mov %gs:STACK_LIMIT, %r10
    mov %gs:TEB_DEALLOCATION_STACK, %r11
    movaps %xmm0, EXCEPTION_LIST(%rsp)
    mov %r10, STACK_LIMIT(%rsp)
    mov %r11, DEALLOCATION_STACK(%rsp)
    mov %rsp, (\slot)
.endm

/* Continues the context at %r9, whose call returns %rax, and ends the function `name`. The
 * registers are loaded, not popped, so that the frame keeps the shape that the prologue gave it.
 *
 * No prologue can describe the final jump, whose return address is no longer on the stack. So the
 * jump is a function of its own, with the rule for an interrupted function: the unwinder finds
 * rip in the first word of the stack and rsp in the fourth. Those words are the shadow space. */
.macro continue_context name
    mov %r9, %rsp
    movaps EXCEPTION_LIST(%rsp), %xmm0
    mov STACK_LIMIT(%rsp), %r10
    mov DEALLOCATION_STACK(%rsp), %r11
    movups %xmm0, %gs:EXCEPTION_LIST
    mov %r10, %gs:STACK_LIMIT
    mov %r11, %gs:TEB_DEALLOCATION_STACK
    .set .Loffset, VECTORS
    .irp register, VECTOR_REGISTERS
    movaps .Loffset(%rsp), %\register
    .set .Loffset, .Loffset + 16
    .endr
    .irp register, INTEGER_REGISTERS
    mov .Loffset(%rsp), %\register
    .set .Loffset, .Loffset + 8
    .endr
    mov RETURN_ADDRESS(%rsp), %rcx
    lea SHADOW_SPACE(%rsp), %rdx
    mov %rcx, (%rdx)
    mov %rdx, 24(%rdx)
    mov %rdx, %rsp
    .seh_endproc

    .seh_proc \name\()_jump
\name\()_jump:
    .seh_pushframe
    .seh_endprologue
    jmp *%rcx
    .seh_endproc
.endm

/* xco_step_result_t xco_platform_resume(void **save, uintptr_t value, void *target) */
function xco_platform_resume, GLOBAL, 6
    save_context %rdx
    mov %rcx, HIDDEN_POINTER(%rsp)
    mov %r8, %rax
    continue_context xco_platform_resume

/* uintptr_t xco_platform_suspend(void **save, uintptr_t value, int status, void *target)
 *
 * The target has called xco_platform_resume, which returns the address of its result. */
function xco_platform_suspend, GLOBAL, 6
    save_context %rcx
    mov HIDDEN_POINTER(%r9), %rax
    mov %rdx, (%rax)
    mov %r8, 8(%rax)
    continue_context xco_platform_suspend

/* The outermost frame holds shadow space, a word for alignment, and a return address of 0, at
 * which a backtrace ends. */
#define ENTRY_FRAME 40

/* void *xco_platform_prepare(void *top, void (*entry)(void *, uintptr_t), void *argument,
 *                            void *base)
 *
 * Makes that frame, and below it a context that "returns" into xco_platform_entry with entry in rbx
 * and argument in rdi. All of the stack counts as committed. */
function xco_platform_prepare, GLOBAL
    .seh_endprologue
    lea -(8 + ENTRY_FRAME + SHADOW_SPACE)(%rcx), %rax
    movq $0, -8(%rcx)
    lea 1f(%rip), %r10
    mov %r10, RETURN_ADDRESS(%rax)
    mov %rdx, INTEGERS(%rax)
    movq $0, INTEGERS + 8(%rax)         /* rbp: ends the chain of frame pointers */
    mov %r8, INTEGERS + 16(%rax)
    movq $-1, EXCEPTION_LIST(%rax)      /* an empty list */
    mov %rcx, STACK_BASE(%rax)
    mov %r9, STACK_LIMIT(%rax)
    mov %r9, DEALLOCATION_STACK(%rax)
    ret
    .seh_endproc

/* The outermost function of a coroutine: calls entry(argument, first value), which never returns. */
function xco_platform_entry, LOCAL
    .seh_handler xco_platform_unhandled, @except
    .seh_stackalloc ENTRY_FRAME
    .seh_endprologue
    nop                                 /* an unwinder looks one byte before a return address */
1:  mov %rdi, %rcx
    mov %rax, %rdx
    call *%rbx
    ud2
    .seh_endproc

/* EXCEPTION_DISPOSITION xco_platform_unhandled(EXCEPTION_RECORD *, void *frame, CONTEXT *, void *)
 *
 * Windows calls this for an exception that nothing in the coroutine has caught. It does what the
 * start of a thread does, which is how a crash reporter, a handler of signal() and std::terminate
 * come to be called. The filter answers -1 to go on, 0 to tell a debugger, and 1 to end. */
function xco_platform_unhandled, LOCAL
    sub $56, %rsp
    .seh_stackalloc 56
    .seh_endprologue
    mov %rcx, 32(%rsp)                  /* an EXCEPTION_POINTERS */
    mov %r8, 40(%rsp)
    lea 32(%rsp), %rcx
    call *__imp_UnhandledExceptionFilter(%rip)
    test %eax, %eax
    jg 2f
    sete %al                            /* ExceptionContinueSearch, or ExceptionContinueExecution */
    movzbl %al, %eax
    add $56, %rsp
    ret
2:  mov 32(%rsp), %rdx
    mov (%rdx), %edx                    /* the exception's code */
    mov $-1, %rcx                       /* this process */
    call *__imp_TerminateProcess(%rip)
    ud2
    .seh_endproc
