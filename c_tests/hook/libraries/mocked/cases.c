/* The same rules for libraries of different designs. Each mock runs on the thread of its clients,
 * so a call that blocked the thread would never end. */
#include "hook/libraries/common.h"

#include "client.h"

/* The mocks answer questions below CROWD at once. They answer those from there on when a whole
 * crowd has asked, and LATE when the case says so. */
enum { CROWD = 20, ROUNDS = 3, LATE = 777 };

static const client_t *client;
static int port;
static int arrivals;
static xco_latch_t round_is_full[ROUNDS], late_is_asked, late_may_go;

static void wait_for(xco_latch_t *latch) {
    CHECK_EQ(xco_fiber_wait(&latch->base, NULL, XCO_FOREVER), 0);
}

void hold_answer(int question) {
    if (question == LATE) {
        xco_latch_set(&late_is_asked, 0);
        wait_for(&late_may_go);
    } else if (question >= CROWD) {
        xco_latch_t *round = &round_is_full[arrivals / CROWD];
        if (++arrivals % CROWD == 0) {
            xco_latch_set(round, 0);
        }
        wait_for(round);
    }
}

FIBER(serve) {
    client->serve(arg);
    CHECK_EQ(close(arg), 0);
}

FIBER(accept_all) {
    for (int fd; (fd = accept(arg, NULL, NULL)) >= 0;) {
        spawn(serve, fd);
    }
    CHECK_EQ(errno, ECANCELED);
    CHECK_EQ(close(arg), 0);
}

/* The scheduler then runs until each client has closed its connections. */
static xco_fiber_t *start_mock(void) {
    signal(SIGPIPE, SIG_IGN);
    for (int round = 0; round < ROUNDS; round++) {
        xco_latch_init(&round_is_full[round]);
    }
    xco_latch_init(&late_is_asked);
    xco_latch_init(&late_may_go);
    struct sockaddr_in address;
    int listener = listen_on_loopback(CROWD, &address);
    port = ntohs(address.sin_port);
    return spawn(accept_all, listener);
}

static void run_together(int count, xco_cotask_fn body) {
    xco_fiber_t *fibers[CROWD];
    for (int i = 0; i < count; i++) {
        fibers[i] = spawn(body, i);
    }
    for (int i = 0; i < count; i++) {
        join(fibers[i]);
    }
}

static void *open_and_try(void) {
    void *handle = client->open(port);
    CHECK_EQ(client->ask(handle, 1), 1);
    return handle;
}

FIBER(ask_in_each_round) {
    void *handle = client->open(port);
    for (int round = 1; round <= ROUNDS; round++) {
        int question = round * CROWD + (int)arg;
        CHECK_EQ(client->ask(handle, question), question);
    }
    client->close(handle);
}

static void ask_in_a_crowd(void) {
    xco_fiber_t *mock = start_mock();
    run_together(CROWD, ask_in_each_round);
    CHECK_EQ(arrivals, ROUNDS * CROWD);
    CHECK_EQ(xco_hook_blocked_calls(sched), 0);
    xco_fiber_cancel(mock);
}

static void *shared_handle;

FIBER(ask_through_the_shared_handle) {
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_EQ(client->ask(shared_handle, arg), arg);
    }
}

static void share_a_handle(void) {
    xco_fiber_t *mock = start_mock();
    shared_handle = open_and_try();
    run_together(CROWD, ask_through_the_shared_handle);
    client->close(shared_handle);
    xco_fiber_cancel(mock);
}

static enum { DEADLINE, CANCEL } interruption;
static bool goes_on_waiting;

/* The interruption comes while the mock holds the answer. */
FIBER(interrupt) {
    wait_for(&late_is_asked);
    if (interruption == CANCEL) {
        xco_fiber_cancel((xco_fiber_t *)arg);
    }
    if (goes_on_waiting) {
        CHECK_EQ(xco_fiber_sleep(40 * MS), 0);
        xco_latch_set(&late_may_go, 0);
    }
}

FIBER(ask_and_be_interrupted) {
    void *handle = open_and_try();
    xco_fiber_t *interrupter = spawn(interrupt, (uintptr_t)xco_fiber_self());
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame,
                            interruption == DEADLINE ? xco_fiber_deadline(20 * MS) : XCO_FOREVER);
    CHECK_EQ(client->ask(handle, LATE), goes_on_waiting ? LATE : NO_ANSWER);
    xco_fiber_pop_deadline(&frame);

    /* The late answer is now sent, ahead of any other on its connection. */
    join(interrupter);
    if (!goes_on_waiting) {
        xco_latch_set(&late_may_go, 0);
    }
    xco_fiber_shield();
    for (int question = 2; question <= 3; question++) {
        int answer = client->ask(handle, question);
        if (answer != NO_ANSWER) {
            CHECK_EQ(answer, question);
        }
    }
    xco_fiber_unshield();
    client->close(handle);
}

FIBER(ask_once) {
    client->close(open_and_try());
}

static void interrupt_a_call(void) {
    xco_fiber_t *mock = start_mock();
    run_together(1, ask_and_be_interrupted);
    run_together(1, ask_once);
    xco_fiber_cancel(mock);
}

static void converse(void) {
    xco_fiber_t *mock = start_mock();
    client->close(open_and_try());
    xco_fiber_cancel(mock);
}

#define CASE(library, rule, ...)                                                                   \
    TEST(library##_##rule) {                                                                       \
        extern const client_t library##_client;                                                    \
        client = &library##_client;                                                                \
        __VA_ARGS__;                                                                               \
    }

#define RUNS_ON_FIBERS(library)                                                                    \
    CASE(library, lets_twenty_fibers_wait_at_once, run_hooked(ask_in_a_crowd))                     \
    CASE(library, fits_the_default_stack, check_stack(#library, converse))

#define CAN_BE_INTERRUPTED(library)                                                                \
    RUNS_ON_FIBERS(library)                                                                        \
    CASE(library, fails_at_a_deadline_and_gives_no_stale_answer, interruption = DEADLINE,          \
         run_hooked(interrupt_a_call))                                                             \
    CASE(library, fails_at_a_cancel_and_gives_no_stale_answer, interruption = CANCEL,              \
         run_hooked(interrupt_a_call))

CAN_BE_INTERRUPTED(asio)
CAN_BE_INTERRUPTED(asio_loop)
CAN_BE_INTERRUPTED(cpython)
CAN_BE_INTERRUPTED(gio)
CAN_BE_INTERRUPTED(libevent)
CAN_BE_INTERRUPTED(libldap)
CAN_BE_INTERRUPTED(libmariadb)
CAN_BE_INTERRUPTED(libmemcached)
CAN_BE_INTERRUPTED(libuv)
CAN_BE_INTERRUPTED(libzmq)

CASE(libldap, gives_each_fiber_its_own_answer_on_a_shared_handle, run_hooked(share_a_handle))

RUNS_ON_FIBERS(nng)
CASE(nng, gives_each_fiber_its_own_answer_on_a_shared_handle, run_hooked(share_a_handle))
CASE(nng, waits_on_its_condition_past_a_deadline, interruption = DEADLINE, goes_on_waiting = true,
     run_hooked(interrupt_a_call))
CASE(nng, waits_on_its_condition_past_a_cancel, interruption = CANCEL, goes_on_waiting = true,
     run_hooked(interrupt_a_call))
