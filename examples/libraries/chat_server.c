/* A chat server with TLS. A client's first line is its name, and each later one goes to all.
 *     chat_server localhost:7000 key_and_cert.pem  &  openssl s_client -connect localhost:7000 */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <xco_sched.h>

static SSL_CTX *tls;
static xco_io_stream_t *room[1024]; /* the clients that have given a name, by descriptor */

static ssize_t transfer(SSL *ssl, void *in, const void *out, size_t length, uint64_t deadline) {
    for (size_t count;;) {
        ERR_clear_error(); /* the fibers of a thread share OpenSSL's queue of errors */
        int ok = in ? SSL_read_ex(ssl, in, length, &count) : SSL_write_ex(ssl, out, length, &count);
        int error = SSL_get_error(ssl, ok);
        if (error != SSL_ERROR_WANT_READ && error != SSL_ERROR_WANT_WRITE) {
            return ok ? (ssize_t)count : error == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
        }
        int events = error == SSL_ERROR_WANT_READ ? XCO_READABLE : XCO_WRITABLE;
        if ((error = xco_fiber_wait_fd(SSL_get_fd(ssl), events, deadline)) < 0) {
            return error;
        }
    }
}

static ssize_t tls_read(void *ssl, void *buffer, size_t length, uint64_t deadline) {
    return transfer(ssl, buffer, NULL, length, deadline);
}

static ssize_t tls_write(void *ssl, const void *buffer, size_t length, uint64_t deadline) {
    return transfer(ssl, NULL, buffer, length, deadline);
}

/* With a deadline of 0 nothing waits: a client that has fallen too far behind is dropped. */
static void broadcast(const char *name, const char *text) {
    char line[600];
    int length = snprintf(line, sizeof line, "%.*s: %s", (int)strcspn(name, "\r\n"), name, text);
    for (int fd = 0; fd < 1024; fd++) {
        if (room[fd] && (xco_io_stream_write(room[fd], line, length, 0) < 0 ||
                         xco_io_stream_flush(room[fd], 0) < 0)) {
            xco_io_shutdown(fd, SHUT_RDWR);
        }
    }
}

static int chat(void *arg) {
    int fd = (int)(intptr_t)arg;
    SSL *ssl = SSL_new(tls);
    xco_io_stream_options_t options = {sizeof options, 0, tls_read, tls_write, ssl};
    xco_io_stream_t *stream = NULL;
    char name[32], line[512] = "(joins)\n";
    if (fd < 1024 && ssl && SSL_set_fd(ssl, fd) && xco_io_stream_new(&stream, -1, &options) == 0) {
        SSL_set_accept_state(ssl); /* the first read does the handshake */
        if (xco_io_stream_read_line(stream, name, sizeof name, xco_fiber_deadline(30e9)) > 0) {
            room[fd] = stream;
            do {
                broadcast(name, line);
            } while (xco_io_stream_read_line(stream, line, sizeof line, XCO_FOREVER) > 0);
            room[fd] = NULL;
            broadcast(name, "(leaves)\n");
        }
    }
    xco_io_stream_free(stream);
    SSL_free(ssl);
    return xco_io_close(fd);
}

static int serve(void *listener) {
    xco_fiber_scope_options_t options = {.size = sizeof options, .flags = XCO_FIBER_KEEP_GOING};
    xco_fiber_scope_t *clients;
    for (int error = xco_fiber_scope_open(&clients, &options); error == 0;) {
        intptr_t fd = xco_io_accept(*(int *)listener, NULL, XCO_FOREVER);
        if (fd >= 0 && xco_fiber_scope_spawn(clients, chat, (void *)fd, NULL) < 0) {
            xco_io_close((int)fd);
        }
    }
    return -1;
}

int main(int argc, char **argv) {
    signal(SIGPIPE, SIG_IGN); /* OpenSSL writes to the sockets itself */
    tls = SSL_CTX_new(TLS_server_method());
    int listener = argc == 3 ? xco_io_listen(argv[1], 0, XCO_FOREVER) : -1;
    if (listener < 0 || !tls || SSL_CTX_use_certificate_chain_file(tls, argv[2]) != 1 ||
        SSL_CTX_use_PrivateKey_file(tls, argv[2], SSL_FILETYPE_PEM) != 1) {
        fputs("usage: chat_server FREE_ADDRESS KEY_AND_CERTIFICATE.pem\n", stderr);
        return 2;
    }
    return xco_sched_main(serve, &listener, 1, NULL) < 0;
}
