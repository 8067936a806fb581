/* Exploring: replays, crashes, going on after a failure, and the environment. */
#include "exploring.h"

#include <assert.h>
#include <pty.h>
#include <setjmp.h>
#include <stdio_ext.h>
#include <sys/mman.h>

static struct {
    xco_fiber_fn test;
    xco_sim_options_t options;
    uint64_t count;
    int result;
    const char *report;
} last;

static void explore(void) {
    CHECK_EQ(xco_sim_explore(last.test, NULL, &last.options, last.count, NULL), last.result);
}

const char *explored(xco_fiber_fn test, xco_sim_options_t options, uint64_t count, int result) {
    static test_child_t child;
    options.size = sizeof options;
    last.test = test, last.options = options, last.count = count, last.result = result;
    child = test_run_child(explore);
    if (child.exit_code != 0) {
        FAIL("%s", child.errors);
    }
    return child.errors;
}

static bool setting_in(const char *report, const char *name, char value[static 1024]) {
    char pattern[32];
    snprintf(pattern, sizeof pattern, " %s=", name);
    const char *const found = strstr(report, pattern);
    return found && sscanf(found + strlen(pattern), "%1023s", value) == 1;
}

/* `putenv` would move blocks of the heap too, so the environment is replaced as a whole. */
static void replay(void) {
    static const char *const names[] = {"XCO_SIM_SEED", "XCO_SIM_FAULTS"};
    static char settings[2][1100], value[1024], *environment[3];
    for (int i = 0; i < 2 && setting_in(last.report, names[i], value); i++) {
        snprintf(settings[i], sizeof settings[i], "%s=%s", names[i], value);
        environment[i] = settings[i];
    }
    CHECK(environment[0] != NULL);
    environ = environment;
    explore();
}

test_child_t replayed(const char *report) {
    last.report = report;
    return test_run_child(replay);
}

int faults_in(const char *report) {
    char list[1024];
    if (!setting_in(report, "XCO_SIM_FAULTS", list)) {
        return -1;
    }
    int count = strcmp(list, "none") != 0;
    for (const char *at = list; *at; at++) {
        /* A last number above a million stands for a timing. */
        count += *at == ',' && atol(at + 1) < 1000000;
    }
    return count;
}

void *shared_page(void) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static const xco_sim_options_t defaults;
static uintptr_t *places;

static void *note_a_block(void *place) {
    void *const block = malloc(200);
    *(uintptr_t *)place = (uintptr_t)block % 4096;
    return block;
}

/* The last run leaves its places, and that is the one which is reported. */
static int allocate_and_fail_late(void *arg) {
    (void)arg;
    boot("server", echo_server);
    OK(xco_sim_chaos(XCO_SIM_CLOCKS, SECOND));
    round_trip(OK(dial("server", 7)));
    nap(SECOND);
    fputc('#', stdout);
    __fpurge(stdout);
    free(note_a_block(&places[0]));
    free(join_thread(start_thread(note_a_block, &places[1])));
    return xco_sim_random() % 40 == 0 ? -EPROTO : 0;
}

TEST(replay_has_the_heap_of_the_explored_run) {
    places = shared_page();
    const char *report = explored(allocate_and_fail_late, defaults, 1000, -EPROTO);
    const uintptr_t in_child[] = {places[0], places[1]};
    places[0] = places[1] = 1;
    CHECK_EQ(replayed(report).exit_code, 0);
    CHECK_EQ(places[0], in_child[0]);
    CHECK_EQ(places[1], in_child[1]);
}

static int fail_only_the_first_time(void *arg) {
    (void)arg;
    return __atomic_fetch_add(&places[0], 1, __ATOMIC_RELAXED) == 0 ? -EPROTO : 0;
}

TEST(failure_that_does_not_come_again_is_reported_as_such) {
    places = shared_page();
    const char *report = explored(fail_only_the_first_time, defaults, 1, -EPROTO);
    CHECK_CONTAINS(report, "test returned -EPROTO");
    CHECK_CONTAINS(report, "may not replay. Another run of the same faults was different (it passed)");
}

PROGRAM(send_the_real_process_id) {
    char message[3000];
    memset(message, '.', sizeof message);
    snprintf(message + 2000, 100, "pid %d", UNLISTED(getpid)());
    OK(write(OK(open("/log", O_CREAT | O_WRONLY, 0600)), message, sizeof message));
}

TEST(runs_that_differ_show_the_bytes) {
    const char *report = explored(send_the_real_process_id, defaults, 1, -EPROTO);
    CHECK_CONTAINS(report, "test: write(512</log>, 3000 bytes) = 3000 \"...");
    CHECK_CONTAINS(strstr(report, "\n- "), "....pid ");
    CHECK_CONTAINS(strstr(report, "\n+ "), "....pid ");
    CHECK(strlen(report) < 2000);
}

static void log_and_die(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static void free_twice(void) {
    void *volatile block = malloc(5000);
    void *const fence = malloc(5000);
    free(block);
    free(block);
    free(fence);
}

static void follow_null(void) {
    *(volatile int *)places = 1;
}

static void abort_under_a_handler(void) {
    signal(SIGABRT, log_and_die);
    abort();
}

static void log_and_exit(int number) {
    _exit(number);
}

static void fault_under_a_handler_that_exits(void) {
    signal(SIGSEGV, log_and_exit);
    follow_null();
}

static void fault_under_a_handler_that_raises(void) {
    signal(SIGSEGV, log_and_die);
    follow_null();
}

static void (*death)(void);

PROGRAM(write_a_line) {
    xco_sim_log("a line");
}

PROGRAM(die_on_a_host) {
    xco_sim_log("the last words");
    death();
}

PROGRAM(start_a_dying_host) {
    boot("victim", die_on_a_host);
    stay();
}

static void check_death(void (*how)(void), const char *name, int number, const char *reason) {
    death = how;
    const char *report = explored(start_a_dying_host, defaults, 1, -ECHILD);
    const test_child_t replay = replayed(report);
#ifdef __SANITIZE_ADDRESS__
    if (strstr(replay.errors, "ERROR: AddressSanitizer")) {
        number = 1, reason = "victim was stopped by a sanitizer";
    }
#endif
    CHECK_EQ(replay.signal ? replay.signal : replay.exit_code, number);
    for (const char *text = report; text; text = text == report ? replay.errors : NULL) {
        CHECK_CONTAINS(text, reason);
        CHECK_CONTAINS(strstr(text, "Last events on victim"), "the last words");
        CHECK_CONTAINS(strstr(text, "Backtrace on victim"), name);
    }
}

TEST(crash_has_its_host_events_and_backtrace_also_in_a_replay) {
    check_death(follow_null, "follow_null", SIGSEGV, "victim crashed (SIGSEGV)");
}

TEST(crash_is_reported_whatever_the_programs_handler_does_to_end_it) {
    check_death(abort_under_a_handler, "abort_under_a_handler", SIGABRT, "victim aborted");
    check_death(fault_under_a_handler_that_exits, "follow_null", SIGSEGV, "victim crashed");
    check_death(fault_under_a_handler_that_raises, "follow_null", SIGSEGV, "victim crashed");
}

static void call_null(void) {
    ((void (*)(void))places)();
    xco_sim_log("after the call");
}

__attribute__((no_sanitize_address)) static void smash_the_stack(void) {
    void *volatile *const frame = __builtin_frame_address(0);
    frame[0] = frame[1] = (void *)0x4141414141414141;
    abort();
}

TEST(crash_that_upsets_the_unwinder_is_reported) {
#ifdef __x86_64__
    check_death(smash_the_stack, "smash_the_stack", SIGABRT, "victim aborted");
#ifndef __SANITIZE_ADDRESS__
    check_death(call_null, "call_null", SIGSEGV, "victim crashed");
#endif
#endif
    (void)call_null, (void)smash_the_stack;
}

static int recurse(int depth) {
    volatile char room[1000];
    room[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

PROGRAM(overflow_the_stack) {
    recurse(0);
}

TEST(stack_overflow_is_reported_as_one) {
    const char *report = explored(overflow_the_stack, defaults, 1, -ECHILD);
    CHECK_CONTAINS(report, "test overflowed the stack of a fiber");
    CHECK_CONTAINS(strstr(report, "xco-sim: seed 0"), "in recurse");
}

static void *wait_for_ever(void *arg) {
    pause();
    return arg;
}

/* With a second thread, malloc holds its lock when it aborts. */
static void run_beside_a_thread(void) {
    alarm(20);
    start_thread(wait_for_ever, NULL);
    run_seed(start_a_dying_host, defaults, NULL);
}

TEST(crash_inside_malloc_does_not_hang_a_plain_run) {
    death = free_twice;
    const test_child_t child = test_run_child(run_beside_a_thread);
    CHECK(child.signal != SIGALRM);
    CHECK_CONTAINS(strstr(child.errors, "Backtrace on victim"), "free_twice");
}

TEST(default_actions_look_the_same_after_a_simulation) {
    struct sigaction before, after;
    OK(sigaction(SIGABRT, NULL, &before));
    CHECK(run_seed(write_a_line, defaults, NULL) == 0);
    OK(sigaction(SIGABRT, NULL, &after));
    CHECK(after.sa_handler == before.sa_handler);
    CHECK_EQ(after.sa_flags & SA_SIGINFO, before.sa_flags & SA_SIGINFO);
}

static sigjmp_buf recovery;

static void recover(int number) {
    siglongjmp(recovery, number);
}

PROGRAM(survive_a_fault) {
    signal(SIGSEGV, recover);
    if (sigsetjmp(recovery, 1) == 0) {
        follow_null();
    }
    signal(SIGABRT, recover);
    if (sigsetjmp(recovery, 1) == 0) {
        abort();
    }
}

TEST(fault_that_the_program_survives_is_no_crash) {
    CHECK_STR(explored(survive_a_fault, defaults, 1, 0), "");
    CHECK_STR(replayed(" XCO_SIM_SEED=0").errors, "");
}

TEST(crash_inside_malloc_has_its_backtrace) {
    check_death(free_twice, "free_twice", SIGABRT, "victim aborted");
}

static void first_assert(int draw) {
    assert(draw != 1);
}

static void second_assert(int draw) {
    assert(draw != 2);
}

static int draw_a_fate(void *arg) {
    (void)arg;
    return (int)(xco_sim_random() % 8);
}

static int fail_in_three_ways(void *arg) {
    const int draw = draw_a_fate(arg);
    first_assert(draw);
    second_assert(draw);
    return draw == 0 ? -ENOSPC : 0;
}

TEST(exploring_that_keeps_going_counts_each_kind_of_failure) {
    static const char *const reasons[] = {"test returned -ENOSPC\n",
                                          "test aborted (SIGABRT) in first_assert",
                                          "test aborted (SIGABRT) in second_assert"};
    int counts[8] = {0}, lowest[8], first = 0;
    for (int seed = 59; seed >= 0; seed--) {
        const int draw = run_seed(draw_a_fate, (xco_sim_options_t){.seed = (uint64_t)seed}, NULL);
        counts[draw]++, lowest[draw] = seed;
        first = draw < 3 ? draw : first;
    }
    const xco_sim_options_t options = {.flags = XCO_SIM_KEEP_GOING};
    const char *report = explored(fail_in_three_ways, options, 60, first ? -ECHILD : -ENOSPC);
    char line[128];
    for (int draw = 0; draw < 3; draw++) {
        snprintf(line, sizeof line, " %d, the lowest is seed %d: %s", counts[draw], lowest[draw],
                 reasons[draw]);
        CHECK_CONTAINS(report, line);
    }
    snprintf(line, sizeof line, "%d of 60 seeds failed", counts[0] + counts[1] + counts[2]);
    CHECK_CONTAINS(report, line);
}

TEST(progress_is_shown_only_on_a_terminal) {
    CHECK_STR(explored(draw_a_fate, defaults, 20, 0), "");
    int master, terminal, saved = OK(dup(STDERR_FILENO));
    OK(openpty(&master, &terminal, NULL, NULL, NULL));
    OK(dup2(terminal, STDERR_FILENO));
    const int result = xco_sim_explore(draw_a_fate, NULL, NULL, 20, NULL);
    OK(dup2(saved, STDERR_FILENO));
    char text[256] = "";
    OK(read(master, text, sizeof text - 1));
    CHECK_EQ(result, 0);
    CHECK_CONTAINS(text, "xco-sim: 0 of 20 seeds");
}

TEST(bad_value_in_the_environment_is_refused_by_name) {
    static const char *const settings[][2] = {
        {"XCO_SIM_SEED", "seven"},  {"XCO_SIM_SEED", "-1"},      {"XCO_SIM_FAULTS", "3;7"},
        {"XCO_SIM_FAULTS", "3,7"},  {"XCO_SIM_TRACE", "please"}, {"XCO_SIM_PATIENCE", "0"},
        {"XCO_SIM_PATIENCE", "-3"}, {"XCO_SIM_SHRINK", "nan"},   {"XCO_SIM_SHRINK", "1 minute"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        OK(setenv(settings[i][0], settings[i][1], 1));
        CHECK_CONTAINS(explored(draw_a_fate, defaults, 1, -EINVAL), settings[i][0]);
        OK(unsetenv(settings[i][0]));
    }
}

TEST(misspelt_variable_is_mentioned) {
    OK(setenv("XCO_SIM_FAULT", "3", 1));
    CHECK_STR(explored(draw_a_fate, defaults, 20, 0),
              "xco-sim: XCO_SIM_FAULT is not known, and has no effect\n");
}

TEST(environment_is_read_as_people_type_it) {
    OK(setenv("XCO_SIM_SEED", " 0x1F ", 1));
    OK(setenv("XCO_SIM_FAULTS", "7, 3,", 1));
    OK(setenv("XCO_SIM_PATIENCE", "2.5s", 1));
    places = shared_page();
    const char *report = explored(fail_only_the_first_time, defaults, 1, -EPROTO);
    CHECK_CONTAINS(report, "XCO_SIM_SEED=31 XCO_SIM_FAULTS=3,7 ");
}

static void check(bool is_true) {
    assert(is_true);
}

static void verify(bool is_true) {
    check(is_true);
}

static void insist(bool is_true) {
    verify(is_true);
}

PROGRAM(fail_in_two_places_through_helpers) {
    const int draw = draw_a_fate(arg);
    xco_sim_goal("before a crash", draw == 1);
    insist(draw != 1);
    insist(draw != 2);
}

TEST(crashes_in_one_helper_are_told_apart_by_their_callers_and_keep_their_goals) {
    const xco_sim_options_t options = {.flags = XCO_SIM_KEEP_GOING};
    const char *report = explored(fail_in_two_places_through_helpers, options, 40, -ECHILD);
    CHECK_CONTAINS(strstr(report, "the lowest is") + 1, "the lowest is");
    CHECK(strstr(report, "reached the goal") == NULL);
}

TEST(replay_that_passes_says_that_the_other_seeds_were_not_run) {
    explored(write_a_line, defaults, 3, 0);
    CHECK_STR(replayed(" XCO_SIM_SEED=5").errors,
              "xco-sim: XCO_SIM_SEED is set, so seed 5 ran in place of 3 seeds\n");
}

TEST(replay_that_passes_without_its_faults_says_so) {
    explored(write_a_line, defaults, 1, 0);
    CHECK_STR(replayed(" XCO_SIM_SEED=5 XCO_SIM_FAULTS=7,9").errors,
              "xco-sim: seed 5 passed, but never came to these faults: 7,9\n");
}
