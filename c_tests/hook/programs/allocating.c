/* No other fiber runs in the middle of a call of allocator.c, however that waits. */
#include "hook/fixtures.h"

#include "allocator.h"

static void *volatile block;

static void *obstruct(void *unused) {
    allocator_obstruct();
    return unused;
}

static void call_malloc(void) {
    block = malloc(100);
}

static void call_realloc(void) {
    block = realloc(block, 1000);
}

static void call_free(void) {
    free(block);
}

static void check_call(habit_t habit, void (*call)(void)) {
    pthread_t thread;
    bool needs_thread = habit >= WAITS_FOR_ITS_MUTEX;
    xco_fiber_t *witness = start_witness();
    xco_hook_pause();
    CHECK(!needs_thread || pthread_create(&thread, NULL, obstruct, NULL) == 0);
    while (needs_thread && !allocator_is_obstructed) {
        usleep(100);
    }
    xco_hook_resume();
    allocator_plan(habit);
    call();
    CHECK_EQ(allocator_plan(NOTHING), NOTHING);
    CHECK(!has_ended(witness));
    CHECK(!needs_thread || pthread_join(thread, NULL) == 0);
}

FIBER(check_calls) {
    check_call(arg, call_malloc);
    check_call(arg, call_realloc);
    check_call(arg, call_free);
    CHECK_SWITCHES(true, usleep(1000));
}

/* The first fiber has its thread's own state, and the others do not. */
static void check_habit(habit_t habit) {
    check_calls(NULL, habit);
    join(spawn(check_calls, habit));
}

HOOKED(an_allocator_that_sleeps_keeps_the_thread) {
    check_habit(SLEEPS);
}

HOOKED(an_allocator_that_yields_keeps_the_thread) {
    check_habit(YIELDS);
}

HOOKED(an_allocator_that_opens_a_file_keeps_the_thread) {
    check_habit(OPENS_A_FILE);
}

HOOKED(an_allocator_never_yields_for_fairness) {
    check_habit(MAKES_MANY_CALLS);
}

HOOKED(an_allocator_that_waits_for_its_mutex_keeps_the_thread) {
    check_habit(WAITS_FOR_ITS_MUTEX);
}

HOOKED(an_allocator_that_waits_on_a_condition_keeps_the_thread) {
    check_habit(WAITS_ON_A_CONDITION);
}
