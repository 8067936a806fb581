/* Nothing reaches the real system: `syscall` is simulated, and what gets past fails the seed. */
#include "support.h"

#include <grp.h>
#include <mqueue.h>
#include <pwd.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/times.h>
#include <sys/timex.h>
#include <syslog.h>

SIM_TEST(syscall_reaches_the_simulated_kernel) {
    int ends[2];
    struct timespec now;
    uint64_t bytes = 0;
    struct ntptimeval ntp;
    CHECK_EQ(syscall(SYS_getpid), getpid());
    OK(syscall(SYS_nanosleep, &(struct timespec){600, 0}, NULL));
    OK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now));
    CHECK_EQ(now.tv_sec, 600);
    OK(ntp_gettime(&ntp));
    CHECK_EQ(ntp.time.tv_sec, time(NULL));
    CHECK_EQ(syscall(SYS_getrandom, &bytes, sizeof bytes, 0), sizeof bytes);
    CHECK(bytes != 0);
    OK(syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, ends));
    OK(syscall(SYS_close, ends[0]));
    CHECK_EQ(syscall(SYS_read, ends[1], &bytes, 1), 0);
    CHECK_ERRNO(syscall(SYS_close, ends[0]), EBADF);
    int fd = OK(syscall(SYS_openat, AT_FDCWD, "/only-here", O_CREAT | O_WRONLY, 0600));
    CHECK_EQ(syscall(SYS_pwrite64, fd, "abc", 3, 4L), 3);
    struct statx status;
    OK(syscall(SYS_statx, AT_FDCWD, "/only-here", 0, STATX_SIZE, &status));
    CHECK_EQ(status.stx_size, 7);
}

PROGRAM(ask_for_what_is_not_modelled) {
    for (int i = 0; i < 2; i++) {
        CHECK_ERRNO(syscall(SYS_io_uring_setup, 1, NULL), ENOSYS);
        CHECK_ERRNO(syscall(99999), ENOSYS);
        CHECK_ERRNO(mq_open("/queue", O_RDONLY), ENOSYS);
    }
}

static void ask_in_two_runs(void) {
    pass_seeds(ask_for_what_is_not_modelled, (xco_sim_options_t){0}, 2);
}

TEST(number_that_is_not_modelled_names_itself_once) {
    CHECK_STR(test_run_child(ask_in_two_runs).errors,
              "xco-sim: io_uring_setup cannot be simulated, and fails with ENOSYS\n"
              "xco-sim: system call 99999 cannot be simulated, and fails with ENOSYS\n"
              "xco-sim: mq_open cannot be simulated, and fails with ENOSYS\n");
}

PROGRAM(change_the_user) {
    if (geteuid() == 0) {
        OK(setgroups(0, NULL) | setgid(1234) | setuid(1234));
        CHECK(getuid() == 1234 && syscall(SYS_getegid) == 1234);
    }
    CHECK_ERRNO(setuid(0), EPERM);
}

TEST(change_of_user_stays_in_its_host) {
    const uid_t user = getuid();
    pass_seeds(change_the_user, (xco_sim_options_t){0}, 2);
    CHECK_EQ(getuid(), user);
}

static int way;
static const char *const names[] = {"socket", "mkdir", "openat", "clone", "clock_nanosleep",
                                    "times",  "setuid", "close",  "kill"};

PROGRAM(escape_somehow) {
    char *const none[] = {"true", NULL};
    switch (way) {
    case 0: UNLISTED(socket)(AF_INET, SOCK_STREAM, 0); break;
    case 1: UNLISTED(mkdir)("/nonexistent/directory", 0700); break;
    case 2: UNLISTED(open)("/nonexistent/file", O_WRONLY); break;
    case 3: UNLISTED(posix_spawn)(&(pid_t){0}, "/bin/true", NULL, NULL, none, none + 1); break;
    case 4: UNLISTED(usleep)(1); break;
    case 5: UNLISTED(times)(&(struct tms){0}); break;
    case 6: UNLISTED(setuid)(getuid()); break;
    case 7: UNLISTED(close)(socket(AF_INET, SOCK_STREAM, 0)); break;
    default: UNLISTED(kill)(getppid(), 0);
    }
    seen.flag = true;
}

static void *escape_on_a_thread(void *unused) {
    escape_somehow(NULL);
    return unused;
}

PROGRAM(escape) {
    way % 2 ? (void)escape_somehow(NULL) : (void)join_thread(start_thread(escape_on_a_thread, NULL));
}

static void explore_the_escape(void) {
    uint64_t failed = 99;
    CHECK_EQ(xco_sim_explore(escape, NULL, NULL, 3, &failed), -EPERM);
    CHECK_EQ(failed, 0);
    /* The filter has gone with the run. */
    OK(close(OK(socket(AF_INET, SOCK_STREAM, 0))));
}

TEST(real_system_call_fails_the_seed_with_its_name_and_a_backtrace) {
    for (int replays = 0; replays < 2; replays++) {
        for (way = 0; way < (int)COUNT_OF(names); way++) {
            char expected[64];
            snprintf(expected, sizeof expected, "test made the real system call %s", names[way]);
            test_child_t child = test_run_child(explore_the_escape);
            CHECK_CONTAINS(child.errors, expected);
            CHECK_CONTAINS(child.errors, "in escape_somehow");
            CHECK_EQ(child.exit_code, 0);
        }
        OK(setenv("XCO_SIM_SEED", "0", 1));
    }
}

static _Thread_local int set_by_main;

PROGRAM(use_what_libc_reads_for_itself) {
    CHECK_EQ(set_by_main, 1);
    CHECK_STR(getpwuid(0)->pw_name, "root");
    CHECK(localtime(&(time_t){0}) != NULL);
    syslog(LOG_DEBUG, "xco-sim's test must not be seen here");
    perror("# perror works in a simulation");
    CHECK(dlopen("libm.so.6", RTLD_NOW) != NULL);
}

TEST(libc_may_read_its_files_and_is_quietly_refused_its_daemons) {
    set_by_main = 1;
    CHECK_EQ(xco_sim_explore(use_what_libc_reads_for_itself, NULL, NULL, 2, NULL), 0);
    OK(setenv("XCO_SIM_SEED", "0", 1));
    CHECK_EQ(xco_sim_explore(use_what_libc_reads_for_itself, NULL, NULL, 2, NULL), 0);
}
