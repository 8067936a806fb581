/* What each fiber has for itself: errno, and fiber-local values. */
#include "members.h"

static char first_key, second_key;

FIBER(keep_errno) {
    xco_timer_t timer;
    errno = (int)arg;
    xco_fiber_yield();
    CHECK_EQ(errno, arg);
    xco_fiber_sleep(arg);
    CHECK_EQ(errno, arg);
    xco_yield(xco_sched_runtime(sched));
    CHECK_EQ(errno, arg);
    errno = (int)arg + 100;
    xco_timer_init(&timer, xco_sched_runtime(sched)->timers, now() + 10 - arg);
    xco_await(xco_sched_runtime(sched), xco_timer_event(&timer));
    CHECK_EQ(errno, arg + 100);
    xco_fiber_yield();
    CHECK_EQ(errno, arg + 100);
}

TEST(errno_belongs_to_the_fiber) {
    for (uint64_t seed = 0; seed < 5; seed++) {
        start_seeded(seed);
        for (uintptr_t number = 1; number <= 4; number++) {
            spawn_detached(keep_errno, number);
        }
        finish();
    }
}

static void note_value(void *value) {
    note("%s", (const char *)value);
}

FIBER(keep_own_value) {
    CHECK_EQ(xco_fiber_get_local(&first_key), NULL);
    CHECK_EQ(xco_fiber_set_local(&first_key, (void *)arg, note_value), 0);
    xco_fiber_yield();
    CHECK_EQ(xco_fiber_get_local(&first_key), arg);
    CHECK_EQ(xco_fiber_get_local(&second_key), NULL);
}

TEST(local_value_belongs_to_the_fiber) {
    start_virtual();
    spawn_detached(keep_own_value, (uintptr_t) "a");
    spawn_detached(keep_own_value, (uintptr_t) "b");
    finish();
    CHECK_STR(notes(), "a b");
    CHECK_EQ(xco_fiber_get_local(&first_key), NULL);
    CHECK_EQ(xco_fiber_set_local(&first_key, "c", NULL), -EPERM);
}

FIBER(replace_and_remove) {
    CHECK_EQ(xco_fiber_set_local(&first_key, "replaced", note_value), 0);
    CHECK_EQ(xco_fiber_set_local(&second_key, "second", note_value), 0);
    CHECK_EQ(xco_fiber_set_local(&first_key, "first", note_value), 0);
    CHECK_EQ(xco_fiber_set_local(NULL, "removed", note_value), 0);
    CHECK_EQ(xco_fiber_set_local(NULL, NULL, note_value), 0);
}

TEST(local_destructors_run_for_what_is_left_with_the_newest_key_first) {
    start_virtual();
    spawn_detached(replace_and_remove, 0);
    finish();
    CHECK_STR(notes(), "second first");
}

static void sleep_and_set_another(void *fiber) {
    CHECK_EQ(xco_fiber_self(), fiber);
    CHECK_EQ(xco_fiber_get_local(&first_key), NULL);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    CHECK(!xco_task_finished(xco_fiber_task(fiber)));
    CHECK_EQ(xco_fiber_set_local(&second_key, "late", note_value), 0);
}

MEMBER(set_blocking_destructor) {
    return xco_fiber_set_local(&first_key, xco_fiber_self(), sleep_and_set_another);
}

VIRTUAL_TEST(local_destructor_may_block_before_the_fiber_ends) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, set_blocking_destructor, 0);
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
    CHECK_STR(notes(), "late");
    CHECK_EQ(now(), SECOND);
}

TEST(local_destructor_does_not_run_for_a_fiber_that_is_freed_alive) {
    start_virtual();
    spawn_detached(keep_own_value, (uintptr_t) "a");
    one_pass();
    xco_sched_free(sched);
    CHECK_STR(notes(), "");
}

static char keys[1000];
static char *last_destroyed;

static void check_older_than_the_last(void *value) {
    CHECK((char *)value < last_destroyed);
    CHECK_EQ(xco_fiber_get_local(value), NULL);
    last_destroyed = value;
}

FIBER(keep_many_values) {
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < sizeof keys; i++) {
            CHECK_EQ(xco_fiber_get_local(&keys[i]), NULL);
            CHECK_EQ(xco_fiber_set_local(&keys[i], &keys[i], check_older_than_the_last), 0);
        }
        for (size_t i = 0; i < sizeof keys; i++) {
            CHECK_EQ(xco_fiber_get_local(&keys[i]), &keys[i]);
            if (round == 0 || i % 2 == 1) {
                CHECK_EQ(xco_fiber_set_local(&keys[i], NULL, NULL), 0);
            }
        }
    }
}

TEST(many_local_values_are_found_removed_and_destroyed_newest_first) {
    last_destroyed = keys + sizeof keys;
    start_virtual();
    spawn_detached(keep_many_values, 0);
    finish();
    CHECK_EQ(last_destroyed, keys);
}
