#include "support.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *pages_new(size_t size) {
    char *guard =
        mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(guard != MAP_FAILED);
    pages_revoke(guard, page_size());
    return memset(guard + page_size(), JUNK, size);
}

void pages_revoke(void *start, size_t size) {
    CHECK_EQ(mprotect(start, size, PROT_NONE), 0);
}

void pages_restore(void *start, size_t size) {
    CHECK_EQ(mprotect(start, size, PROT_READ | PROT_WRITE), 0);
}

bool is_junk(const void *start, size_t size) {
    const unsigned char *bytes = start;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] != JUNK) {
            return false;
        }
    }
    return true;
}

uint32_t random_below(uint32_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32) % bound;
}

static char letters[256];

void note(char letter) {
    size_t length = strlen(letters);
    CHECK(length + 1 < sizeof letters);
    letters[length] = letter;
}

const char *trace(void) {
    return letters;
}

static void probe_fire(xco_waiter_t *waiter, uintptr_t value) {
    probe_t *self = (probe_t *)waiter;
    CHECK_EQ(waiter->next, NULL);
    CHECK_EQ(waiter->prev, NULL);
    self->fired++;
    self->value = value;
    note(self->name);
    if (self->then) {
        self->then(self);
    }
}

probe_t *probe_new(char name) {
    probe_t *probe = NEW(probe_t);
    *probe = (probe_t){.name = name, .value = UNTOUCHED};
    xco_waiter_init(&probe->waiter, probe_fire);
    return probe;
}

probe_t *park(xco_event_t *event, char name) {
    return park_then(event, name, NULL, NULL);
}

probe_t *park_then(xco_event_t *event, char name, void (*then)(probe_t *), void *context) {
    probe_t *probe = probe_new(name);
    probe->then = then;
    probe->context = context;
    uintptr_t out = UNTOUCHED;
    CHECK(!xco_event_poll(event, &out, &probe->waiter));
    CHECK_EQ(out, UNTOUCHED);
    return probe;
}

void park_again_once(probe_t *self) {
    self->then = NULL;
    CHECK(!xco_event_poll(self->context, NULL, &self->waiter));
}

void free_context(probe_t *self) {
    pages_revoke(self->context, page_size());
}

void free_self(probe_t *self) {
    FREE(self);
}

bool is_ready(xco_event_t *event) {
    return xco_event_poll(event, NULL, NULL);
}

uintptr_t ready_value(xco_event_t *event) {
    uintptr_t value = UNTOUCHED;
    CHECK(xco_event_poll(event, &value, NULL));
    return value;
}

static xco_step_result_t machine_step(xco_mach_t *base, uintptr_t value) {
    machine_t *self = (machine_t *)base;
    self->steps++;
    self->value = value;
    note(self->name);
    if (self->then) {
        self->then(self);
    }
    return (xco_step_result_t){0, XCO_STEP_SUSPENDED};
}

machine_t *machine_new(xco_runtime_t *rt, char name) {
    machine_t *machine = NEW(machine_t);
    *machine = (machine_t){.base = {machine_step, XCO_STEP_INIT}, .name = name, .value = UNTOUCHED};
    xco_waker_init(&machine->waker, rt, &machine->base);
    return machine;
}

xco_runtime_t *runtime_new(void) {
    xco_runtime_t *rt = NEW(xco_runtime_t);
    xco_rt_init(rt);
    return rt;
}

xco_latch_t *latch_new(void) {
    xco_latch_t *latch = NEW(xco_latch_t);
    xco_latch_init(latch);
    return latch;
}

xco_notify_t *notify_new(void) {
    xco_notify_t *notify = NEW(xco_notify_t);
    xco_notify_init(notify);
    return notify;
}

xco_semaphore_t *semaphore_new(size_t permits) {
    xco_semaphore_t *semaphore = NEW(xco_semaphore_t);
    xco_semaphore_init(semaphore, permits);
    return semaphore;
}

xco_queue_t *queue_new(size_t capacity, xco_queue_policy_t policy) {
    xco_queue_t *queue = NEW(xco_queue_t);
    uintptr_t *buffer = capacity ? pages_new(capacity * sizeof *buffer) : NULL;
    xco_queue_init(queue, buffer, capacity, policy);
    return queue;
}

xco_timers_t *heap_new(void) {
    xco_pairing_heap_t *heap = NEW(xco_pairing_heap_t);
    xco_pairing_heap_init(heap);
    return &heap->base;
}

xco_timer_t *timer_new(xco_timers_t *timers, uint64_t deadline) {
    xco_timer_t *timer = NEW(xco_timer_t);
    xco_timer_init(timer, timers, deadline);
    return timer;
}

xco_coro_t *coroutine_new(xco_fn body) {
    xco_coro_t *coroutine = NEW(xco_coro_t);
    xco_init(coroutine, body, pages_new(STACK_SIZE), STACK_SIZE);
    return coroutine;
}
