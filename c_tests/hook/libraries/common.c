#include "common.h"

#include <sys/resource.h>

const char *setting(const char *name) {
    const char *value = getenv(name);
    if (value == NULL) {
        FAIL("%s is not set: run tests/full/hook-libraries.sh", name);
    }
    return value;
}

FIBER(call_body) {
    ((void (*)(void))arg)();
}

static int crowd, arrived, in_call, most_in_call;
static xco_latch_t all_arrived;
static uint64_t calls_began;

void run_crowd(const char *what, int count, void (*body)(void)) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = limit.rlim_max < 4096 ? limit.rlim_max : 4096;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);

    crowd = count;
    xco_latch_init(&all_arrived);
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    for (int i = 0; i < count; i++) {
        spawn(call_body, (uintptr_t)body);
    }
    uint64_t start = monotonic();
    finish();
    printf("# %d fibers in %s: %.2f s, or %.2f s with connecting\n", count, what,
           (double)(monotonic() - calls_began) / SECOND, (double)(monotonic() - start) / SECOND);
    CHECK_EQ(most_in_call, count);
}

void begin_call(void) {
    if (++arrived == crowd) {
        calls_began = monotonic();
        xco_latch_set(&all_arrived, 0);
    }
    CHECK_EQ(xco_fiber_wait(&all_arrived.base, NULL, XCO_FOREVER), 0);
    if (++in_call > most_in_call) {
        most_in_call = in_call;
    }
}

void end_call(void) {
    in_call--;
}

static int interruption;
static bool has_interruption_ended;
static xco_fiber_deadline_t frame;

FIBER(cancel_shortly) {
    CHECK_EQ(xco_fiber_sleep(20 * MS), 0);
    xco_fiber_cancel((xco_fiber_t *)arg);
}

int interrupt_soon(void) {
    if (interruption == ECANCELED) {
        spawn(cancel_shortly, (uintptr_t)xco_fiber_self());
    } else {
        xco_fiber_push_deadline(&frame, xco_fiber_deadline(20 * MS));
    }
    return interruption;
}

void end_interruption(void) {
    if (interruption == ECANCELED) {
        xco_fiber_shield();
    } else {
        xco_fiber_pop_deadline(&frame);
    }
    has_interruption_ended = true;
}

FIBER(call_interrupted_body) {
    has_interruption_ended = false;
    ((void (*)(void))arg)();
    if (!has_interruption_ended) {
        end_interruption();
    }
    if (interruption == ECANCELED) {
        xco_fiber_unshield();
    }
}

void interrupt_both_ways(void (*body)(void)) {
    int before = open_descriptors();
    for (int way = 0; way < 2; way++) {
        interruption = way == 0 ? ECANCELED : ETIMEDOUT;
        start_real();
        CHECK_EQ(xco_hook_enable(sched), 0);
        spawn(call_interrupted_body, (uintptr_t)body);
        finish();
        CHECK_EQ(open_descriptors(), before);
    }
}

static size_t stack_used;

/* A stack that is new holds only zeros below the deepest call. */
FIBER(measure_stack) {
    const volatile char *top = __builtin_frame_address(0);
    ((void (*)(void))arg)();
    for (stack_used = 512 * KIB; top[-(ptrdiff_t)stack_used] == 0;) {
        stack_used--;
    }
}

void check_stack(const char *what, void (*body)(void)) {
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn_with(measure_stack, (uintptr_t)body, (xco_fiber_options_t){.stack_size = MIB});
    finish();
    printf("# %s uses %zu KiB of stack\n", what, stack_used / KIB + 1);
    CHECK(KIB < stack_used && stack_used < 128 * KIB);
}

SSL_CTX *tls_server_context(void) {
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    CHECK_EQ(SSL_CTX_use_certificate_file(context, setting("CERTIFICATE"), SSL_FILETYPE_PEM), 1);
    CHECK_EQ(SSL_CTX_use_PrivateKey_file(context, setting("KEY"), SSL_FILETYPE_PEM), 1);
    /* OpenSSL writes to its sockets with `write`. */
    signal(SIGPIPE, SIG_IGN);
    return context;
}

SSL_CTX *tls_client_context(void) {
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    CHECK_EQ(SSL_CTX_load_verify_locations(context, setting("CERTIFICATE"), NULL), 1);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return context;
}
