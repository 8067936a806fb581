/* Faults that a tool must still find when the hooks are linked, and a correct use of a mutex that
 * it must still understand. */
#include "hook/fixtures.h"

static volatile size_t two = 2;

HOOKED(planted_overflow) {
    pair_t pair = unix_pair(SOCK_STREAM);
    char *block = malloc(1);
    soon_write(pair.out);
    CHECK_EQ(read(pair.in, block, two), 2);
    free(block);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int counter;

static void *count(void *lock) {
    CHECK(lock == NULL || pthread_mutex_lock(lock) == 0);
    counter++;
    CHECK(lock == NULL || pthread_mutex_unlock(lock) == 0);
    return NULL;
}

static void count_on_two_threads(pthread_mutex_t *lock) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, count, lock), 0);
    CHECK_EQ(xco_fiber_sleep(20 * MS), 0);
    count(lock);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

HOOKED(planted_race) {
    count_on_two_threads(NULL);
}

HOOKED(a_mutex_orders_two_threads) {
    count_on_two_threads(&mutex);
    CHECK_EQ(counter, 2);
}
