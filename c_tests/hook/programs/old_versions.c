/* Calls whose oldest version in libc differs from the default one. Link with old_dlsym.c. */
#include "sched/support.h"

extern int old_answers;

/* The later ports of glibc began with the present versions of these calls. */
#ifdef __x86_64__
TEST(the_hooks_were_given_old_versions) {
    CHECK(old_answers > 0);
}
#endif

/* The oldest realpath refuses a null buffer. */
TEST(realpath_allocates_its_result) {
    char *path = realpath("/.", NULL);
    CHECK(path != NULL);
    CHECK_STR(path, "/");
    free(path);
}

/* The oldest functions take a condition for a pointer to one, and so do not see its clock. */
TEST(a_condition_keeps_its_clock) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_condattr_t attributes;
    pthread_cond_t condition;
    CHECK_EQ(pthread_condattr_init(&attributes), 0);
    CHECK_EQ(pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC), 0);
    CHECK_EQ(pthread_cond_init(&condition, &attributes) | pthread_mutex_lock(&mutex), 0);
    uint64_t end = monotonic() + 5 * MS;
    struct timespec time = {end / SECOND, end % SECOND};
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &time), ETIMEDOUT);
    CHECK(monotonic() >= end);
}
