/* libmariadb tries each read without blocking, and then polls. */
#include "hook/fixtures.h"

#include "client.h"

#include <mysql.h>

enum { QUERY = 3 };

/* A packet is three bytes of length, its place in the exchange, and its bytes. */
static bool receive_packet(int fd, char packet[static 1024]) {
    unsigned char head[4];
    if (!receive_bytes(fd, head, sizeof head)) {
        return false;
    }
    size_t length = head[0] | head[1] << 8 | head[2] << 16;
    CHECK(length < 1024);
    packet[length] = '\0';
    return receive_bytes(fd, packet, length);
}

/* The number goes back as the count of affected rows. */
static void send_success(int fd, int place, int number) {
    unsigned char packet[] = {9, 0, 0, place, 0, 0xfc, number & 0xff, number >> 8, 0, 2, 0, 0, 0};
    send_bytes(fd, packet, sizeof packet);
}

static void serve(int fd) {
    static const char greeting[] = "\x49\0\0\0\n5.7.0\0\1\0\0\0saltsalt\0\xff\xf7\x21\2\0\x08\0\x15"
                                   "\0\0\0\0\0\0\0\0\0\0saltsaltsalt\0mysql_native_password";
    char packet[1024];
    send_bytes(fd, greeting, sizeof greeting);
    receive_packet(fd, packet);
    send_success(fd, 2, 0);
    while (receive_packet(fd, packet) && packet[0] == QUERY) {
        int question = atoi(packet + 1 + strlen("DO "));
        hold_answer(question);
        send_success(fd, 1, question);
    }
}

static void *open_handle(int port) {
    MYSQL *mysql = mysql_init(NULL);
    mysql_real_connect(mysql, "127.0.0.1", "test", "", NULL, port, NULL, 0);
    return mysql;
}

static int ask(void *mysql, int question) {
    char query[32];
    snprintf(query, sizeof query, "DO %d", question);
    return mysql_query(mysql, query) == 0 ? (int)mysql_affected_rows(mysql) : NO_ANSWER;
}

static void close_handle(void *mysql) {
    mysql_close(mysql);
}

const client_t libmariadb_client = {serve, open_handle, ask, close_handle};
