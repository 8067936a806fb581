/* Waiting for a lock on the file system that denying_fcntl.c imitates. */
#include "hook/fixtures.h"

extern int denied_locks;

static void check_wait(int trying, int waiting) {
    struct flock all = {.l_type = F_WRLCK};
    int holder = creat(scratch_path("lock"), 0600), waiter = creat(scratch_path("lock"), 0600);
    CHECK_EQ(fcntl(holder, F_OFD_SETLK, &all), 0);
    CHECK_FAILS(fcntl(waiter, trying, &all), EACCES);
    denied_locks = 0;
    soon_close(holder);
    CHECK_EQ(fcntl(waiter, waiting, &all), 0);
    CHECK(denied_locks > 0);
}

HOOKED(f_setlkw_tries_again_after_eacces) {
    check_wait(F_SETLK, F_SETLKW);
}

HOOKED(f_ofd_setlkw_tries_again_after_eacces) {
    check_wait(F_OFD_SETLK, F_OFD_SETLKW);
}
