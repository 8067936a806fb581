/*
 * Unwinds from every instruction of a switch, as a debugger or a sampling profiler would. The trap
 * flag raises an exception after each instruction. Link it with registers.S and the core's support.c.
 */
#include "core/support.h"

#include <string.h>
#include <windows.h>

enum { TRAP_FLAG = 0x100, INTEGERS = 8, VECTORS = 10, MAX_FRAMES = 8 };
enum { JUMP = 0xe9, RETURN = 0xc3, CALL_RAX = 0xd0ff };

void call_with_registers(uint64_t *values, void (*function)(void), const uintptr_t arguments[3]);

static char stack[STACK_SIZE];
static xco_coro_t coroutine;
static volatile bool tracing;
static int samples[2]; /* on the thread's stack, on the coroutine's */
static int whole_calls[2];

static bool is_on_coroutine(const CONTEXT *context) {
    return context->Rsp - (uintptr_t)stack <= sizeof stack;
}

/* What one side keeps in the callee-saved register of this index, in the order of registers.S. */
static uint64_t pattern(bool on_coroutine, size_t index) {
    return UINT64_C(0x0101010101010101) * (index + 1) + on_coroutine;
}

static void check_registers(const CONTEXT *context, DWORD64 origin) {
    const DWORD64 integers[INTEGERS] = {context->Rbx, context->Rbp, context->Rdi, context->Rsi,
                                        context->R12, context->R13, context->R14, context->R15};
    for (size_t i = 0; i < INTEGERS + 2 * VECTORS; i++) {
        uint64_t found = i < INTEGERS ? integers[i] : 0;
        if (i >= INTEGERS) {
            const M128A *vector = &context->FltSave.XmmRegisters[6 + (i - INTEGERS) % VECTORS];
            found = i < INTEGERS + VECTORS ? vector->Low : (uint64_t)vector->High;
        }
        if (found != pattern(is_on_coroutine(context), i)) {
            FAIL("unwinding from %#llx loses saved word %zu", origin, i);
        }
    }
}

/* call_with_registers has no unwind data, and this is more than its length. */
static bool is_in_caller(const CONTEXT *context) {
    return context->Rip - (uintptr_t)call_with_registers < 1024;
}

static void unwind_one_frame(CONTEXT *context) {
    DWORD64 module, frame;
    void *handler_data;
    /* Windows knows that a function has no frame left at its tail call, but Wine 8 does not. */
    const uint8_t *code = (uint8_t *)context->Rip;
    if (code[0] == JUMP) {
        int32_t distance;
        memcpy(&distance, code + 1, sizeof distance);
        context->Rip += 1 + sizeof distance + distance;
    }
    RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context->Rip, &module, NULL);
    if (function) {
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, module, context->Rip, function, context, &handler_data,
                         &frame, NULL);
    } else {
        context->Rip = *(DWORD64 *)context->Rsp;
        context->Rsp += 8;
    }
}

/* A walk ends in call_with_registers with that side's registers and stack pointer, or else at the
 * top of the coroutine's stack. */
static void check_walk(CONTEXT context) {
    static DWORD64 caller_rsp[2];
    const DWORD64 origin = context.Rip;
    const bool side = is_on_coroutine(&context);
    for (int depth = 0; depth < MAX_FRAMES && is_on_coroutine(&context) == side; depth++) {
        unwind_one_frame(&context);
        if (is_in_caller(&context)) {
            check_registers(&context, origin);
            caller_rsp[side] = caller_rsp[side] ? caller_rsp[side] : context.Rsp;
            CHECK_EQ(context.Rsp, caller_rsp[side]);
            whole_calls[side]++;
            return;
        }
        if (context.Rip == 0 && context.Rsp == (uintptr_t)stack + sizeof stack) {
            return;
        }
    }
    FAIL("unwinding from %#llx ends in the wrong place", origin);
}

static LONG WINAPI sample(EXCEPTION_POINTERS *exception) {
    CONTEXT *context = exception->ContextRecord;
    if (exception->ExceptionRecord->ExceptionCode != EXCEPTION_SINGLE_STEP) {
        return EXCEPTION_CONTINUE_SEARCH;
    }
    /* The thread's own code around the call is not the library's to answer for. */
    static bool thread_is_in_call;
    if (is_in_caller(context)) {
        thread_is_in_call |= *(uint16_t *)context->Rip == CALL_RAX;
        thread_is_in_call &= is_on_coroutine(context) || *(uint8_t *)context->Rip != RETURN;
    } else if (thread_is_in_call) {
        check_walk(*context);
        samples[is_on_coroutine(context)]++;
    }
    context->EFlags = tracing ? context->EFlags | TRAP_FLAG : context->EFlags & ~TRAP_FLAG;
    return EXCEPTION_CONTINUE_EXECUTION;
}

static void call_with_patterns(void (*function)(void), const uintptr_t arguments[3]) {
    uint64_t values[INTEGERS + 2 * VECTORS];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = pattern(xco_self() != NULL, i);
    }
    call_with_registers(values, function, arguments);
}

static uintptr_t suspend_once(uintptr_t value) {
    call_with_patterns((void (*)(void))xco_suspend, (uintptr_t[3]){value});
    return value;
}

TEST(unwinding_is_right_at_every_instruction) {
    CHECK(AddVectoredExceptionHandler(1, sample));
    xco_init(&coroutine, suspend_once, stack, sizeof stack);
    xco_step_result_t result;
    const uintptr_t arguments[3] = {(uintptr_t)&result, (uintptr_t)&coroutine.base};

    tracing = true;
    __writeeflags(__readeflags() | TRAP_FLAG);
    while (coroutine.base.status != XCO_STEP_DEAD) {
        call_with_patterns((void (*)(void))coroutine.base.step, arguments);
    }
    tracing = false;

    /* Each side was left and entered, and either takes more than 20 instructions. */
    CHECK(whole_calls[0] > 2 * 20 && whole_calls[1] > 2 * 20);
    CHECK(samples[1] > whole_calls[1]);
}
