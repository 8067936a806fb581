#include "common.h"

#include "hook/programs/resolver.h"

#include <curl/curl.h>
#include <openssl/err.h>

static bool uses_tls;

/* Answers one request. Its path says how: /hello, /silent or /endless. */
FIBER(serve) {
    static const char hello[] = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
    static const char endless[] = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n";
    static char bytes[64 * KIB];
    int fd = accept(arg, NULL, NULL);
    CHECK_EQ(close(arg), 0);
    if (fd < 0) {
        return;
    }
    SSL_CTX *context = tls_server_context();
    BIO *peer = BIO_new_socket(fd, BIO_CLOSE);
    if (uses_tls) {
        peer = BIO_push(BIO_new_ssl(context, 0), peer);
    }
    char request[1024] = "";
    BIO_read(peer, request, sizeof request - 1);
    if (strstr(request, "GET /hello") == request) {
        CHECK_EQ(BIO_puts(peer, hello), strlen(hello));
    } else if (strstr(request, "GET /endless") == request) {
        for (BIO_puts(peer, endless); BIO_write(peer, bytes, sizeof bytes) > 0;) {
        }
    }
    BIO_read(peer, request, 1);
    BIO_free_all(peer);
    SSL_CTX_free(context);
    ERR_clear_error();
}

static char body[16];
static size_t received;
static bool interrupts_at_first_byte;

static size_t receive(char *bytes, size_t one, size_t count, void *unused) {
    (void)one, (void)unused;
    if (received == 0 && interrupts_at_first_byte) {
        interrupt_soon();
    } else if (received == 0) {
        snprintf(body, sizeof body, "%.*s", (int)count, bytes);
    }
    received += count;
    return count;
}

static CURLcode fetch_with(CURL *curl, const char *scheme, const char *host, const char *path) {
    struct sockaddr_in address;
    uses_tls = strcmp(scheme, "https") == 0;
    xco_fiber_t *server = spawn(serve, listen_on_loopback(1, &address));
    char url[128];
    snprintf(url, sizeof url, "%s://%s:%d%s", scheme, host, ntohs(address.sin_port), path);
    received = body[0] = 0;

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CAINFO, setting("CERTIFICATE"));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    CURLcode code = curl_easy_perform(curl);

    CHECK(xco_fiber_yield() != -EPERM);
    xco_fiber_cancel(server);
    join(server);
    return code;
}

static CURLcode fetch(const char *scheme, const char *host, const char *path) {
    CURL *curl = curl_easy_init();
    CURLcode code = fetch_with(curl, scheme, host, path);
    curl_easy_cleanup(curl);
    return code;
}

static void fetch_in_every_way(void) {
    for (int way = 0; way < 4; way++) {
        const char *scheme = way & 1 ? "https" : "http";
        CHECK_EQ(fetch(scheme, way & 2 ? "server.test" : "127.0.0.1", "/hello"), CURLE_OK);
        CHECK_STR(body, "hello");
    }
}

TEST(libcurl_fetches_from_a_fiber_over_http_and_https_by_number_and_name) {
    run_hooked(fetch_in_every_way);
}

static const char *scheme;

static void wait_for_ever(void) {
    CURL *curl = curl_easy_init();
    interrupt_soon();
    CHECK(fetch_with(curl, scheme, "127.0.0.1", "/silent") != CURLE_OK);
    end_interruption();
    CHECK_EQ(fetch_with(curl, scheme, "127.0.0.1", "/hello"), CURLE_OK);
    CHECK_STR(body, "hello");
    curl_easy_cleanup(curl);
}

static void download(void) {
    interrupts_at_first_byte = true;
    CHECK(fetch(scheme, "127.0.0.1", "/endless") != CURLE_OK);
    CHECK(received > 0);
}

static void interrupt_with_each_scheme(void (*transfer)(void)) {
    scheme = "http";
    interrupt_both_ways(transfer);
    scheme = "https";
    interrupt_both_ways(transfer);
}

TEST(libcurl_is_interrupted_while_it_waits_and_its_handle_fetches_again) {
    interrupt_with_each_scheme(wait_for_ever);
}

TEST(libcurl_is_interrupted_during_a_fast_download) {
    interrupt_with_each_scheme(download);
}

FIBER(cancel_and_then_answer) {
    while (resolver_begun == 0) {
        CHECK_EQ(xco_fiber_sleep(MS), 0);
    }
    xco_fiber_cancel((xco_fiber_t *)arg);
    CHECK_EQ(xco_fiber_sleep(20 * MS), 0);
    resolver_gate_is_open = true;
}

HOOKED(libcurl_is_interrupted_during_a_look_up_without_blocking_the_thread) {
    spawn(cancel_and_then_answer, (uintptr_t)xco_fiber_self());
    CHECK(fetch("http", "slow.test", "/silent") != CURLE_OK);
}

TEST(libcurl_fits_the_default_stack) {
    check_stack("libcurl with HTTPS", fetch_in_every_way);
}
