/* Cases that need seccomp, /proc or a network namespace. Each alters only its own process. */
#include "support.h"

#ifdef __linux__
#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void filter_call(uint32_t number, uint32_t action) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog program = {COUNT_OF(code), code};
    OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
        test_skip("needs seccomp");
    }
}

static void converse(void) {
    pair_t pair = tcp_pair();
    blocked(echo, pair.far);
    say(pair.near, "works");
    hear(pair.near, "works");
    OK(xco_io_close(pair.near));
}

static void run_on_the_default_back_end(void) {
    unsetenv("XCO_IO_BACKEND");
    start_real();
    CHECK_STR(xco_sched_backend(sched), "epoll");
    run_in_fiber(converse);
    finish();
}

static void check_refusal(uint32_t call, int error) {
    const xco_sched_options_t forced = {.size = sizeof forced, .flags = XCO_SCHED_IO_URING};
    filter_call(call, SECCOMP_RET_ERRNO | (uint32_t)error);
    test_child_t child = test_run_child(run_on_the_default_back_end);
    CHECK_STR(child.errors, "");
    CHECK_EQ(child.exit_code, 0);

    int before = open_descriptors();
    unsetenv("XCO_IO_BACKEND");
    CHECK_EQ(xco_sched_new(&sched, &forced), -error);
    setenv("XCO_IO_BACKEND", "io_uring", 1);
    CHECK_EQ(xco_sched_new(&sched, NULL), -error);
    CHECK_EQ(open_descriptors(), before);
}

TEST(kernel_without_io_uring_gets_epoll_silently_unless_forced) {
    check_refusal(SYS_io_uring_setup, ENOSYS);
}

TEST(policy_against_io_uring_gets_epoll_silently_unless_forced) {
    check_refusal(SYS_io_uring_setup, EPERM);
}

TEST(policy_against_entering_a_ring_gets_epoll_silently_unless_forced) {
    check_refusal(SYS_io_uring_enter, EPERM);
}

FIBER_TEST(flag_forces_the_back_end_under_test) {
    const char *name = xco_sched_backend(sched);
    bool uring = strcmp(name, "io_uring") == 0;
    xco_sched_options_t options = {.size = sizeof options};
    options.flags = uring ? XCO_SCHED_IO_URING : XCO_SCHED_READINESS;
    setenv("XCO_IO_BACKEND", uring ? "epoll" : "io_uring", 1);
    xco_sched_t *forced;
    OK(xco_sched_new(&forced, &options));
    CHECK_STR(xco_sched_backend(forced), name);
    xco_sched_free(forced);
}

static void exchange_bytes(int fd, int rounds) {
    for (int i = 0; i < rounds; i++) {
        say(fd, "x");
        hear(fd, "x");
        settle();
    }
}

/* Either call would kill the case, which therefore ends without closing anything. */
FIBER(wait_with_arming_forbidden) {
    pair_t pair = tcp_pair();
    blocked(echo, pair.far);
    exchange_bytes(pair.near, 3);
    filter_call(SYS_epoll_ctl, SECCOMP_RET_TRAP);
    filter_call(SYS_fcntl, SECCOMP_RET_TRAP);
    exchange_bytes(pair.near, 10);
    note("done");
}

TEST(librarys_descriptor_is_not_armed_for_each_wait) {
    start_real();
    spawn_detached(wait_with_arming_forbidden, 0);
    while (notes()[0] == '\0') {
        CHECK_EQ(xco_sched_run_until(sched, now() + 20 * MS), -ETIMEDOUT);
    }
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    CHECK(tasks != NULL);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(tasks)) != NULL;) {
        count += entry->d_name[0] != '.';
    }
    closedir(tasks);
    return count;
}

static void offload_once(void) {
    open_gate();
    OK(xco_io_offload(wait_at_gate, 0, NULL, patiently()));
}

TEST(pool_threads_start_on_demand_and_end_with_the_scheduler) {
    int before = count_threads();
    start_real();
    run_in_fiber(converse);
    CHECK_EQ(count_threads(), before);
    run_in_fiber(offload_once);
    CHECK_EQ(count_threads(), before + 1);
    finish();
    for (int tries = 0; count_threads() != before; tries++) {
        CHECK(tries < 10000);
        block_thread(MS);
    }
}

FIBER_TEST(pool_that_can_start_no_thread_reports_it) {
    filter_call(SYS_clone3, SECCOMP_RET_ERRNO | EAGAIN);
    filter_call(SYS_clone, SECCOMP_RET_ERRNO | EAGAIN);
    CHECK_EQ(xco_io_offload(wait_at_gate, 0, NULL, patiently()), -EAGAIN);
    CHECK_EQ(gate_arrivals, 0);
}

/* Leaves loopback as the only interface, so that "every interface" exposes nothing. */
static void isolate_network(void) {
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
        test_skip("needs a network namespace");
    }
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFFLAGS, &request));
}

static void reach_by_every_name(void) {
    static const char *const names[] = {"127.0.0.1:8080", "127.0.0.2:8080", "[::1]:8080", ":8080"};
    int listener = OK(xco_io_listen(":8080", 0, patiently()));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        say(OK(xco_io_connect(names[i], 0, patiently())), names[i]);
        hear(OK(xco_io_accept(listener, NULL, patiently())), names[i]);
    }
    OK(xco_io_listen("127.0.0.1:4", 0, patiently()));
    OK(xco_io_connect(":4", 0, patiently()));
}

TEST(empty_host_listens_on_both_families_and_connects_to_loopback) {
    isolate_network();
    start_real();
    run_in_fiber(reach_by_every_name);
    finish();
}

static void stand_side_by_side(void) {
    int both = OK(xco_io_listen("*:81", 0, patiently()));
    CHECK_STR(name_of(both), "[::]:81");
    CHECK_EQ(xco_io_listen("0.0.0.0:81", 0, patiently()), -EADDRINUSE);
    int ipv4 = OK(xco_io_listen("0.0.0.0:80", 0, patiently()));
    int ipv6 = OK(xco_io_listen("[::]:80", XCO_IO_IPV6_ONLY, patiently()));
    say(OK(xco_io_connect("127.0.0.1:80", 0, patiently())), "four");
    say(OK(xco_io_connect("[::1]:80", 0, patiently())), "six");
    hear(OK(xco_io_accept(ipv4, NULL, patiently())), "four");
    hear(OK(xco_io_accept(ipv6, NULL, patiently())), "six");
    OK(xco_io_listen(":82", XCO_IO_IPV6_ONLY | XCO_IO_DATAGRAM, patiently()));
    OK(xco_io_listen("0.0.0.0:82", XCO_IO_DATAGRAM, patiently()));
}

TEST(ipv6_only_lets_each_family_have_its_own_listener_on_a_port) {
    isolate_network();
    start_real();
    run_in_fiber(stand_side_by_side);
    finish();
}

FIBER_TEST(process_does_not_ignore_the_signals_that_libc_reserves) {
    const char *arguments[] = {"grep", "-q", "^SigIgn:.0*$", "/proc/self/status", NULL};
    xco_io_process_t *child;
    int status;
    OK(xco_io_process_start(&child, arguments, NULL));
    OK(xco_io_process_wait(child, &status, patiently()));
    xco_io_process_free(child);
    CHECK_EQ(status, 0);
}
#endif
