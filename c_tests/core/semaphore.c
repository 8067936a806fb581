#include "support.h"

TEST(semaphore_poll_takes_one_permit) {
    xco_semaphore_t *semaphore = semaphore_new(3);
    xco_event_t *acquire = xco_semaphore_event(semaphore);
    CHECK_EQ(ready_value(acquire), 0);
    CHECK_EQ(semaphore->permits, 2);
    CHECK(xco_event_poll(acquire, NULL, &probe_new('a')->waiter));
    CHECK_EQ(semaphore->head, NULL);
    CHECK(is_ready(acquire));
    CHECK(!is_ready(acquire));
    CHECK_EQ(semaphore->permits, 0);
}

TEST(semaphore_release_serves_waiters_before_the_count) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    park(&semaphore->acquire, 'a');
    park(&semaphore->acquire, 'b');
    park(&semaphore->acquire, 'c');
    xco_semaphore_release(semaphore, 0);
    CHECK_STR(trace(), "");
    xco_semaphore_release(semaphore, 2);
    CHECK_STR(trace(), "ab");
    CHECK(!is_ready(&semaphore->acquire));
    xco_semaphore_release(semaphore, 4);
    CHECK_STR(trace(), "abc");
    CHECK_EQ(semaphore->permits, 3);
}

TEST(semaphore_release_adds_a_huge_count_at_once) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    park(&semaphore->acquire, 'a');
    xco_semaphore_release(semaphore, SIZE_MAX);
    CHECK_EQ(semaphore->permits, SIZE_MAX - 1);
}

TEST(semaphore_permit_goes_to_whoever_is_then_first_in_line) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    park_then(&semaphore->acquire, 'a', park_again_once, &semaphore->acquire);
    park(&semaphore->acquire, 'b');
    xco_semaphore_release(semaphore, 4);
    CHECK_STR(trace(), "aba");
    CHECK_EQ(semaphore->permits, 1);
}

static void release_two(probe_t *self) {
    xco_semaphore_release(self->context, 2);
}

TEST(semaphore_nested_release_loses_no_permit) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    park_then(&semaphore->acquire, 'a', release_two, semaphore);
    park(&semaphore->acquire, 'b');
    xco_semaphore_release(semaphore, 3);
    CHECK_STR(trace(), "ab");
    CHECK_EQ(semaphore->permits, 3);
}

TEST(semaphore_may_be_freed_by_the_taker_of_the_last_permit) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    park_then(&semaphore->acquire, 'a', free_context, semaphore);
    xco_semaphore_release(semaphore, 1);
    CHECK_STR(trace(), "a");
}

TEST(mutex_passes_from_holder_to_waiter) {
    xco_mutex_t *mutex = NEW(xco_mutex_t);
    xco_mutex_init(mutex);
    CHECK(is_ready(xco_mutex_event(mutex)));
    park(xco_mutex_event(mutex), 'a');
    xco_mutex_release(mutex);
    CHECK_STR(trace(), "a");
    CHECK(!is_ready(xco_mutex_event(mutex)));
    xco_mutex_release(mutex);
    CHECK_EQ(mutex->permits, 1);
}
