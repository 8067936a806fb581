#include "support.h"

static xco_fiber_t *spawn_named(const char *name, xco_cotask_fn fn, uintptr_t arg) {
    return spawn_with(fn, arg, (xco_fiber_options_t){.name = name});
}

/* The part of the dump about one fiber, from just after its name. */
static const char *entry(const char *name) {
    char heading[64];
    snprintf(heading, sizeof heading, "\"%s\": ", name);
    const char *text = dump();
    CHECK_CONTAINS(text, heading);
    char *start = strstr(text, heading) + strlen(heading);
    char *next = strstr(start, "\nfiber ");
    if (next != NULL) {
        *next = '\0';
    }
    return start;
}

/* The first line of the entry, which says what the fiber waits for. */
static const char *state(const char *name) {
    const char *text = entry(name);
    char *end = strchr(text, '\n');
    if (end != NULL) {
        *end = '\0';
    }
    return text;
}

TEST(the_dump_lists_live_fibers_by_id_and_no_finished_ones) {
    start_virtual();
    spawn_named("first", park_until, HOUR);
    spawn_named("gone", return_arg, 0);
    one_pass();
    spawn_named("unstarted", return_arg, 0);
    CHECK_CONTAINS(dump(), "fiber 1 \"first\": ");
    CHECK_CONTAINS(dump(), "fiber 3 \"unstarted\": ");
    CHECK_EQ(strstr(dump(), "gone"), NULL);
    finish();
}

FIBER(send_one) {
    xco_fiber_send((xco_queue_t *)arg, 1, XCO_FOREVER);
}

FIBER(recv_one) {
    xco_fiber_recv((xco_queue_t *)arg, &(uintptr_t){0}, XCO_FOREVER);
}

FIBER(join_one) {
    xco_fiber_join((xco_fiber_t *)arg, NULL, XCO_FOREVER);
}

TEST(the_dump_says_what_each_fiber_waits_for) {
    xco_chan_t out, in;
    xco_semaphore_t semaphore;
    pipe_t wire = open_pipe();
    xco_chan_init(&out);
    xco_chan_init(&in);
    xco_semaphore_init(&semaphore, 0);
    CHECK_EQ(dup2(wire.in, 77), 77);

    start_virtual();
    xco_fiber_t *first = spawn_named("a", park_until, XCO_FOREVER);
    spawn_named("b", sleep_for, HOUR);
    spawn_named("c", send_one, (uintptr_t)&out);
    spawn_named("d", recv_one, (uintptr_t)&in);
    spawn_named("e", join_one, (uintptr_t)first);
    spawn_named("f", wait_readable, 77);
    spawn_named("g", wait_on, (uintptr_t)xco_semaphore_event(&semaphore));
    one_pass();

    CHECK_CONTAINS(state("a"), "park");
    CHECK_CONTAINS(state("b"), "sleep");
    CHECK_CONTAINS(state("c"), "send");
    CHECK_CONTAINS(state("d"), "rec");
    CHECK_CONTAINS(state("e"), "fiber 1");
    CHECK_CONTAINS(state("f"), "fd 77");
    CHECK_CONTAINS(state("g"), "semaphore");
    xco_sched_cancel_all(sched);
    finish();
}

TEST(the_dump_gives_a_fibers_deadline) {
    start_virtual();
    spawn_named("timed", park_until, 123 * SECOND);
    one_pass();
    CHECK_CONTAINS(state("timed"), "123");
    finish();
}

static xco_latch_t latch;

enum { LINE_OF_AWAIT = __LINE__ + 2 };
FIBER(await_latch) {
    uintptr_t payload = xco_await(xco_sched_runtime(sched), &latch.base);
    note("%d", (int)payload);
}

TEST(a_fiber_in_the_cores_await_is_shown_and_ignores_wake_and_cancel) {
    char place[32];
    snprintf(place, sizeof place, "dump.c:%d", LINE_OF_AWAIT);
    xco_latch_init(&latch);
    start_virtual();
    xco_fiber_t *fiber = spawn_named("awaiting", await_latch, 0);
    one_pass();
    CHECK_CONTAINS(entry("awaiting"), place);

    CHECK(!xco_fiber_wake(fiber));
    xco_fiber_cancel(fiber);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_latch_set(&latch, 7);
    finish();
    CHECK_STR(notes(), "7");
}

FIBER(dump_from_inside) {
    CHECK_CONTAINS(state("inspector"), "running");
    CHECK_CONTAINS(entry("sleeper"), "sleep_for");
    CHECK_CONTAINS(entry("sleeper"), "support.c:");
    CHECK_EQ(xco_fiber_task(xco_fiber_self()), task);
}

TEST(a_fiber_can_dump_its_own_scheduler_and_disturbs_nobody) {
    start_virtual();
    spawn_named("sleeper", sleep_for, MS);
    spawn_named("inspector", dump_from_inside, 0);
    run();
    CHECK_STR(notes(), "0");
    CHECK_EQ(now(), MS);
    finish();
}

static uintptr_t dump_from_nested(uintptr_t unused) {
    CHECK_CONTAINS(state("outer"), "running");
    return unused;
}

FIBER(step_a_coroutine_that_dumps) {
    static _Alignas(XCO_STACK_ALIGN) char stack[64 * KIB];
    xco_coro_t nested;
    CHECK_EQ(xco_spawn(&nested, dump_from_nested, stack, sizeof stack, 0).status, XCO_STEP_DEAD);
    CHECK_EQ(xco_fiber_yield(), 0);
}

TEST(a_coroutine_nested_in_a_fiber_can_dump) {
    start_virtual();
    spawn_named("outer", step_a_coroutine_that_dumps, 0);
    finish();
}

FIBER(park_with_little_room) {
    volatile char filler[arg];
    filler[0] = 1;
    xco_fiber_park(XCO_FOREVER);
    CHECK_EQ(filler[0], 1);
}

TEST(the_dump_needs_no_room_on_a_parked_stack) {
    start_virtual();
    /* The first call of a shared library's function takes kilobytes of stack to bind. */
    spawn(park_until, MS);
    run();
    xco_fiber_options_t options = {.name = "cramped", .stack_size = 64 * KIB};
    spawn_with(park_with_little_room, 63 * KIB, options);
    one_pass();
    CHECK_CONTAINS(entry("cramped"), "park_with_little_room");
    xco_sched_cancel_all(sched);
    finish();
}

TEST(names_are_copied_and_long_ones_cut) {
    char name[1000] = "original";
    start_virtual();
    xco_fiber_t *fiber = spawn_named(name, return_arg, 0);
    strcpy(name, "renamed");
    CHECK_CONTAINS(dump(), "\"original\"");

    xco_fiber_set_name(fiber, name);
    memset(name, 'x', sizeof name - 1);
    CHECK_CONTAINS(dump(), "\"renamed\"");

    xco_fiber_set_name(fiber, name);
    CHECK_CONTAINS(dump(), "\"xxxxxxxxxxxxxxx");
    CHECK_EQ(strstr(dump(), name), NULL);
    finish();
}

TEST(a_dump_to_a_bad_fd_says_so) {
    start_virtual();
    spawn(return_arg, 0);
    CHECK_EQ(xco_sched_dump(sched, -1), -EBADF);
    CHECK_EQ(xco_sched_dump(sched, 900), -EBADF);
    finish();
}

/* It calls from two places in turn, since the dump folds the calls from one. */
static __attribute__((noinline)) int park_below_frames(uintptr_t count) {
    volatile int result;
    if (count == 0) {
        result = xco_fiber_park(XCO_FOREVER);
    } else if (count % 2) {
        result = park_below_frames(count - 1) + 1;
    } else {
        result = park_below_frames(count - 1) * 3;
    }
    return result > 0;
}

FIBER(park_deep) {
    park_below_frames(arg);
}

/* The frames overflow the dump's buffer, so it writes while it is reading symbols. */
static void *dump_a_deep_fiber(void *fd) {
    start_virtual();
    spawn(park_deep, 20);
    one_pass();
    CHECK(xco_sched_dump(sched, *(int *)fd) >= 0);
    xco_sched_cancel_all(sched);
    finish();
    return NULL;
}

static void dump_a_new_scheduler(void) {
    alarm(20);
    start_virtual();
    spawn_named("of the child", park_until, XCO_FOREVER);
    one_pass();
    CHECK_CONTAINS(entry("of the child"), "parked\n    in ");
}

TEST(a_child_can_dump_although_another_thread_was_dumping_at_the_fork) {
    pipe_t full = open_pipe();
    fill(full.out);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, dump_a_deep_fiber, &full.out), 0);
    block_thread(500 * MS);
    test_child_t child = test_run_child(dump_a_new_scheduler);
    CHECK_EQ(child.signal, 0);
    CHECK_STR(child.errors, "");
    drain(full.in);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}
