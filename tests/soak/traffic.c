/* Each way to move a message, with deadlines so short that they race with the delivery. */
#include "soak.h"

#include <stdlib.h>

enum { MOST_IN_FLIGHT = 256, LARGEST_WRITE = 16 * 1024 };

ledger_t ledgers[LEDGERS] = {
    [CHANNEL] = {.name = "channel messages"}, [QUEUE] = {.name = "queue messages"},
    [POST] = {.name = "posted waiters"},      [SPAWN] = {.name = "remote fibers"},
    [OFFLOAD] = {.name = "pool jobs"},        [TIMER] = {.name = "timers"},
    [BYTES] = {.name = "stream bytes"},
};

static uint64_t scramble(uint64_t word) {
    word = (word ^ word >> 31) * 0x9e3779b97f4a7c15u;
    word = (word ^ word >> 29) * 0x9e3779b97f4a7c15u;
    return word ^ word >> 32;
}

static uintptr_t new_message(void) {
    static _Atomic uintptr_t last;
    return ++last;
}

uint64_t random_below(uint64_t bound) {
    return scramble(new_message()) % bound;
}

static int note_sent_if(int status, int ledger, uintptr_t message) {
    if (status == 0) {
        ledgers[ledger].sent++;
        ledgers[ledger].checksum += scramble(message);
    }
    return status;
}

void note_received(int ledger, uintptr_t message) {
    ledgers[ledger].received++;
    ledgers[ledger].checksum -= scramble(message);
}

static uint64_t some_deadline(void) {
    switch (random_below(8)) {
    case 0:
        return 0;
    case 1:
        return XCO_FOREVER;
    default:
        return xco_fiber_deadline(random_below(300 * MICROSECOND));
    }
}

static int channel_send(node_t *node, int lane) {
    xco_sched_channel_t *channel = lane == 0 ? node->next->channel : node->next->next->channel;
    uintptr_t message = new_message();
    int status = xco_sched_channel_send(channel, message, some_deadline());
    return note_sent_if(status, CHANNEL, message);
}

static int channel_receive(node_t *node, int lane) {
    xco_sched_channel_t *channel = lane == 0 ? node->channel : node->next->channel;
    uintptr_t message;
    int status = xco_sched_channel_recv(channel, &message, some_deadline());
    if (status == 0) {
        note_received(CHANNEL, message);
    }
    return status;
}

static int queue_send(node_t *node, int lane) {
    (void)lane;
    uintptr_t message = new_message();
    return note_sent_if(xco_fiber_send(&node->queue, message, some_deadline()), QUEUE, message);
}

static int queue_receive(node_t *node, int lane) {
    (void)lane;
    uintptr_t message;
    int status = xco_fiber_recv(&node->queue, &message, some_deadline());
    if (status == 0) {
        note_received(QUEUE, message);
    }
    return status;
}

/* Posts and spawns never block, so only this bounds their memory. */
static bool is_crowded(int ledger) {
    return ledgers[ledger].sent > ledgers[ledger].received + MOST_IN_FLIGHT;
}

static void post_arrived(xco_waiter_t *waiter, uintptr_t message) {
    note_received(POST, message);
    free(waiter);
}

static int post(node_t *node, int lane) {
    (void)lane;
    if (!is_crowded(POST)) {
        xco_waiter_t *waiter = malloc(sizeof *waiter);
        REQUIRE(waiter);
        xco_waiter_init(waiter, post_arrived);
        waiter->value = new_message();
        note_sent_if(0, POST, waiter->value);
        xco_sched_post(node->next->sched, waiter);
    }
    return xco_fiber_sleep(random_below(20 * MICROSECOND));
}

static void spawn_discarded(uintptr_t message) {
    note_received(SPAWN, message);
}

static uintptr_t spawn_arrived(xco_task_t *task, uintptr_t message) {
    (void)task;
    xco_fiber_sleep(random_below(100 * MICROSECOND));
    note_received(SPAWN, message);
    return 0;
}

static int spawn(node_t *node, int lane) {
    (void)lane;
    if (!is_crowded(SPAWN)) {
        xco_fiber_options_t options = {.size = sizeof options, .discard = spawn_discarded};
        uintptr_t message = new_message();
        int status = xco_sched_spawn_remote(node->next->sched, spawn_arrived, message, &options);
        REQUIRE(note_sent_if(status, SPAWN, message) == 0);
    }
    return xco_fiber_sleep(random_below(100 * MICROSECOND));
}

static uintptr_t job(uintptr_t message) {
    note_received(OFFLOAD, message);
    return ~message;
}

static int offload(node_t *node, int lane) {
    (void)node;
    (void)lane;
    uintptr_t message = new_message();
    uintptr_t result = 0;
    int status = xco_io_offload(job, message, &result, some_deadline());
    REQUIRE(status != 0 || result == ~message);
    return note_sent_if(status, OFFLOAD, message);
}

static int wait_for_timer(node_t *node, int lane) {
    (void)lane;
    uint64_t due = xco_fiber_deadline(random_below(500 * MICROSECOND));
    uint64_t deadline = some_deadline();
    xco_timer_t timer;
    xco_timer_init(&timer, xco_sched_runtime(node->sched)->timers, due);
    uintptr_t payload;
    int status = xco_fiber_wait(xco_timer_event(&timer), &payload, deadline);
    xco_timer_deinit(&timer);

    uint64_t now = xco_sched_now(node->sched);
    REQUIRE(status != -ETIMEDOUT || now >= deadline);
    if (status == 0) {
        REQUIRE(now >= due);
        note_received(TIMER, payload);
    }
    return note_sent_if(status, TIMER, (uintptr_t)due);
}

static unsigned char byte_at(uint64_t position) {
    return (unsigned char)(position ^ position >> 8 ^ position >> 16);
}

static int stream_send(node_t *node, int lane) {
    stream_t *stream = &node->outgoing[lane];
    unsigned char bytes[LARGEST_WRITE];
    size_t length = 1 + random_below(random_below(4) == 0 ? sizeof bytes : 64);
    for (size_t i = 0; i < length; i++) {
        bytes[i] = byte_at(stream->position + i);
    }
    size_t written;
    int status = xco_io_write_all(stream->fd, bytes, length, &written, some_deadline());
    stream->position += written;
    ledgers[BYTES].sent += written;
    return status;
}

ssize_t stream_read(stream_t *stream, uint64_t deadline) {
    unsigned char bytes[LARGEST_WRITE / 2];
    ssize_t count = xco_io_read(stream->fd, bytes, 1 + random_below(sizeof bytes), deadline);
    for (ssize_t i = 0; i < count; i++) {
        REQUIRE(bytes[i] == byte_at(stream->position++));
    }
    if (count > 0) {
        ledgers[BYTES].received += (uint64_t)count;
    }
    return count;
}

static int stream_receive(node_t *node, int lane) {
    ssize_t count = stream_read(&node->incoming[lane], some_deadline());
    return count < 0 ? (int)count : 0;
}

const traffic_t traffic[KINDS_OF_TRAFFIC] = {
    {channel_send, 2},
    {channel_receive, 2},
    {queue_send, 2},
    {queue_receive, 2},
    {post, 1},
    {spawn, 1},
    {offload, 3},
    {wait_for_timer, 8},
    {stream_send, STREAMS},
    {stream_receive, STREAMS},
};
