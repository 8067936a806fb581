#include "common.h"

#include <openssl/err.h>

typedef enum { ECHO_ONCE, STAY_SILENT, FLOOD } behaviour_t;

static behaviour_t behaviour;

static SSL *session_on(SSL_CTX *context, int fd) {
    SSL *session = SSL_new(context);
    SSL_CTX_free(context);
    CHECK_EQ(SSL_set_fd(session, fd), 1);
    return session;
}

static void end_session(SSL *session) {
    CHECK_EQ(close(SSL_get_fd(session)), 0);
    SSL_free(session);
    ERR_clear_error();
}

FIBER(serve) {
    static char bytes[16 * KIB];
    SSL *session = session_on(tls_server_context(), arg);
    CHECK_EQ(SSL_accept(session), 1);
    while (behaviour == FLOOD && SSL_write(session, bytes, sizeof bytes) > 0) {
    }
    int count = behaviour == FLOOD ? 0 : SSL_read(session, bytes, sizeof bytes);
    if (behaviour == ECHO_ONCE) {
        CHECK_EQ(SSL_write(session, bytes, count), count);
    }
    end_session(session);
}

static SSL *connect_to_a_fiber(behaviour_t wanted) {
    behaviour = wanted;
    pair_t pair = tcp_pair();
    spawn(serve, pair.in);
    SSL *session = session_on(tls_client_context(), pair.out);
    CHECK_EQ(SSL_connect(session), 1);
    return session;
}

static void echo(void) {
    char text[16] = "";
    SSL *session = connect_to_a_fiber(ECHO_ONCE);
    CHECK_EQ(SSL_write(session, "hello", 5), 5);
    CHECK_EQ(SSL_read(session, text, sizeof text), 5);
    CHECK_STR(text, "hello");
    end_session(session);
}

TEST(openssl_accepts_and_connects_on_one_thread) {
    run_hooked(echo);
}

FIBER(fail_to_shake_hands) {
    pair_t pair = tcp_pair();
    const char request[] = "GET / HTTP/1.1\r\n\r\n";
    CHECK_EQ(write(pair.out, request, sizeof request), sizeof request);
    SSL *session = session_on(tls_server_context(), pair.in);
    CHECK_EQ(SSL_accept(session), -1);
    /* The other fiber fails, and clears its errors, in the meantime. */
    join((xco_fiber_t *)arg);
    CHECK_EQ(ERR_GET_REASON(ERR_peek_error()), SSL_R_HTTP_REQUEST);
    end_session(session);
    CHECK_EQ(close(pair.out), 0);
}

FIBER(fail_to_find_a_cipher) {
    SSL_CTX *context = tls_client_context();
    CHECK_EQ(SSL_CTX_set_cipher_list(context, "none"), 0);
    CHECK_EQ(xco_fiber_sleep(20 * MS), 0);
    CHECK_EQ(ERR_GET_REASON(ERR_get_error()), SSL_R_NO_CIPHER_MATCH);
    CHECK_EQ(ERR_peek_error(), 0);
    ERR_clear_error();
    SSL_CTX_free(context);
}

HOOKED(openssl_keeps_an_error_queue_for_each_fiber) {
    ERR_raise(ERR_LIB_USER, 1);
    join(spawn(fail_to_shake_hands, (uintptr_t)spawn(fail_to_find_a_cipher, 0)));
    CHECK_EQ(ERR_get_error(), ERR_PACK(ERR_LIB_USER, 0, 1));
    CHECK_EQ(ERR_get_error(), 0);
}

static void expect_interruption(SSL *session, int result, int error) {
    /* A download that never has to wait is ended by a reset. */
    if (behaviour != FLOOD || errno != ECONNRESET) {
        CHECK_EQ(errno, error);
    }
    CHECK_EQ(SSL_get_error(session, result), SSL_ERROR_SYSCALL);
    end_session(session);
}

static void read_until_interrupted(behaviour_t wanted) {
    char bytes[4 * KIB];
    SSL *session = connect_to_a_fiber(wanted);
    int error = interrupt_soon(), result;
    while ((result = SSL_read(session, bytes, sizeof bytes)) > 0) {
    }
    expect_interruption(session, result, error);
}

static void wait_for_ever(void) {
    read_until_interrupted(STAY_SILENT);
}

TEST(openssl_is_interrupted_while_it_waits) {
    interrupt_both_ways(wait_for_ever);
}

static void download(void) {
    read_until_interrupted(FLOOD);
}

TEST(openssl_is_interrupted_during_a_fast_download) {
    interrupt_both_ways(download);
}

static void shake_hands_with_nobody(void) {
    pair_t pair = tcp_pair();
    SSL *session = session_on(tls_client_context(), pair.out);
    int error = interrupt_soon();
    expect_interruption(session, SSL_connect(session), error);
    CHECK_EQ(close(pair.in), 0);
}

TEST(openssl_is_interrupted_during_a_handshake) {
    interrupt_both_ways(shake_hands_with_nobody);
}

TEST(openssl_fits_the_default_stack) {
    check_stack("OpenSSL", echo);
}
