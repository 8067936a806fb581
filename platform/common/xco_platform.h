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
#endif
__attribute__((used)) static void (*const xco__guard)(void) = XCO__GUARD;

#undef XCO__GUARD

#endif
