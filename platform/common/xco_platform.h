/* What xco.h needs to know about the processor. Every port so far has the same answers. */

#ifndef XCO_PLATFORM_H
#define XCO_PLATFORM_H

/* The private part of a coroutine. A program may define a larger size. */
#ifndef XCO_SIZE
#define XCO_SIZE 64
#endif
#define XCO_ALIGN 16

/* The shortest stack that xco_init accepts. It covers only the library's own frames, as they are in
 * an optimised build. */
#define XCO_STACK_MIN (128 * __SIZEOF_POINTER__)
#define XCO_STACK_ALIGN 16

/* A saved context is a stack pointer: the registers lie on the stack itself. */
#define XCO__CTX_SIZE __SIZEOF_POINTER__
#define XCO__CTX_ALIGN __SIZEOF_POINTER__

#if XCO_SIZE < 64
#error "XCO_SIZE must be at least 64"
#endif

/* XCO_MT changes struct layouts, so each object refers to a symbol that only the matching
 * library defines. */
#ifdef XCO_MT
#define XCO__GUARD xco__needs_library_built_with_XCO_MT
#else
#define XCO__GUARD xco__needs_library_built_without_XCO_MT
#endif

#ifdef __cplusplus
extern "C"
#endif
void XCO__GUARD(void);

/* On bare metal gcc knows this attribute, but warns that it ignores it. */
#if defined(__linux__) && defined(__has_attribute)
#if __has_attribute(retain)
__attribute__((retain))
#endif
#elif defined(_WIN32)
/* GNU ld never discards a section of the C runtime's tables. This one sorts after their end. */
__attribute__((section(".CRT$XCZ_xco")))
#endif
__attribute__((used)) static void (*const xco__guard)(void) = XCO__GUARD;

#undef XCO__GUARD

/* xco.h declares the thread-local xco__thread_current, and the original's inline code reads it.
 * But a DLL cannot export a thread-local, and gcc does not use those of Windows. So here the name
 * stands for a call that finds the library's variable. The call goes through a thread-local pointer,
 * so that the original's `extern _Thread_local xco_thread_t *xco__thread_current;` is still valid:
 * it declares that pointer again. */
#if defined(_WIN32) && defined(XCO_MT)
struct xco_thread;
#ifdef __cplusplus
extern "C"
#endif
struct xco_thread **xco__thread_current_address(void);

__attribute__((unused)) static __thread struct xco_thread **(*xco__find_thread_current)(void) =
    xco__thread_current_address;
#define xco__thread_current (*(*xco__find_thread_current)())
#endif

/* With XCO_INLINE_SWITCH, xco_step and xco_suspend jump to the library instead of calling it, and
 * the compiler saves the registers that are live. docs/platforms.md has the conditions, and
 * platform/x86_64/inlined.S the other half. */
#if defined(XCO_INLINE_SWITCH) && defined(__GNUC__) && defined(__x86_64__) && \
    defined(__linux__) && defined(__LP64__) && defined(__SSE2__) && !defined(__APX_F__)

/* clang accepts these names in any function, and gcc only where it may use the registers. */
#if defined(__AVX512F__) || defined(__clang__)
#define XCO__AVX512_REGISTERS                                                                 \
    "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25", \
        "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3", "k4",   \
        "k5", "k6", "k7",
#else
#define XCO__AVX512_REGISTERS
#endif

/* Sets `switched` to zero if the library's function must be called after all. */
#define XCO__SWITCH(routine, switched, value, status, mach)                                       \
    __asm__ __volatile__(".hidden xco__inlined_" routine "_needs_static_library\n\t"              \
                         "{lea .Lxco%=(%%rip), %%rcx|lea rcx, [rip + .Lxco%=]}\n\t"               \
                         "jmp xco__inlined_" routine "_needs_static_library\n"                    \
                         ".Lxco%=:"                                                               \
                         : "=c"(switched), "+a"(value), "=d"(status), "+D"(mach)                  \
                         :                                                                        \
                         : XCO__AVX512_REGISTERS "rsi", "r8", "r9", "r10", "r11", "r12", "r13",   \
                           "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6",  \
                           "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",   \
                           "xmm15", "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)",   \
                           "st(7)", "mm0", "mm1", "mm2", "mm3", "mm4", "mm5", "mm6", "mm7", "cc", \
                           "memory")
#endif

#endif
