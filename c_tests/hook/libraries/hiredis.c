#include "common.h"

#include <hiredis/hiredis.h>

static redisContext *connect_to_redis(void) {
    redisContext *redis = redisConnect("server.test", atoi(setting("REDIS_PORT")));
    CHECK_STR(redis->errstr, "");
    return redis;
}

static void expect_reply(redisContext *redis, const char *command, int type) {
    redisReply *reply = redisCommand(redis, command);
    CHECK_STR(redis->errstr, "");
    CHECK_EQ(reply->type, type);
    freeReplyObject(reply);
}

static void pop_from_an_empty_list(void) {
    redisContext *redis = connect_to_redis();
    begin_call();
    expect_reply(redis, "BLPOP empty 0.2", REDIS_REPLY_NIL);
    end_call();
    redisFree(redis);
}

TEST(hiredis_lets_a_thousand_fibers_block_at_once) {
    run_crowd("BLPOP of 0.2 s", 1000, pop_from_an_empty_list);
}

static void expect_interruption(redisContext *redis, const char *command) {
    interrupt_soon();
    CHECK(redisCommand(redis, command) == NULL);
    CHECK_EQ(redis->err, REDIS_ERR_IO);
    end_interruption();
    CHECK(redisCommand(redis, "PING") == NULL);
    redisFree(redis);
}

static void wait_for_ever(void) {
    expect_interruption(connect_to_redis(), "BLPOP empty 0");
}

TEST(hiredis_is_interrupted_while_it_waits_and_refuses_the_next_command) {
    interrupt_both_ways(wait_for_ever);
}

static void download(void) {
    redisContext *redis = connect_to_redis();
    expect_reply(redis, "SETRANGE large 200000000 x", REDIS_REPLY_INTEGER);
    CHECK_EQ(redisAppendCommand(redis, "GET large"), REDIS_OK);
    for (int is_sent = 0; !is_sent;) {
        CHECK_EQ(redisBufferWrite(redis, &is_sent), REDIS_OK);
    }
    CHECK_EQ(redisBufferRead(redis), REDIS_OK);
    expect_interruption(redis, "PING");
}

TEST(hiredis_is_interrupted_during_a_fast_download) {
    interrupt_both_ways(download);
}

static void ping(void) {
    redisContext *redis = connect_to_redis();
    expect_reply(redis, "PING", REDIS_REPLY_STATUS);
    redisFree(redis);
}

TEST(hiredis_fits_the_default_stack) {
    check_stack("hiredis", ping);
}
