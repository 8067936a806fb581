/*
 * Gives a program one job, cuts its power, gives it the job again, and prints the digest.
 *
 *     server-job FILES PORT EXPECTED PROGRAM ARGUMENT... <REQUEST
 *
 * The directory FILES is copied to /data, where the program starts. A server gets the request, and
 * its reply must contain EXPECTED. If PORT is "-", the program must exit with 0 instead.
 */
#define _GNU_SOURCE
#include "client.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static char request[4096];
static size_t request_length;

static int ask(const char *port, const char *expected) {
    char reply[4096];
    size_t length = 0;
    /* A server may listen before it is ready. */
    for (int attempt = 0; attempt < 10; attempt++) {
        client_t client;
        client_connect(&client, port);
        ssize_t count = send(client.fd, request, request_length, MSG_NOSIGNAL);
        for (length = 0; count > 0; length += count) {
            if (memmem(reply, length, expected, strlen(expected))) return 0;
            if ((count = read(client.fd, reply + length, sizeof reply - length)) <= 0) break;
        }
        client_close(&client);
    }
    return complain("wrong reply: %.*s", (int)length, reply);
}

static int do_job(const char *port, const char *expected) {
    int status;
    if (strcmp(port, "-") != 0) return ask(port, expected);
    int result = xco_sim_wait("server", &status, xco_fiber_deadline(60000 * MS));
    return result < 0 || status == 0 ? result : complain("status %#x", status);
}

static int test(void *argument) {
    const char *const *words = argument;
    xco_sim_program_options_t options = {.size = sizeof options, .directory = "/data"};
    int result = xco_sim_program("server", words + 3, &options);
    if (result == 0) result = xco_sim_copy_in("server", words[0], "/data");
    if (result == 0) result = do_job(words[1], words[2]);
    if (result == 0) result = xco_sim_crash("server");
    if (result == 0) result = xco_sim_restart("server");
    return result == 0 ? do_job(words[1], words[2]) : result;
}

int main(int count, char **words) {
    if (count < 5) return 2;
    if (strcmp(words[2], "-") != 0) request_length = fread(request, 1, sizeof request, stdin);
    xco_sim_options_t options = {.size = sizeof options, .time_limit = 60000 * MS};
    uint64_t digest;
    int result = xco_sim_run(test, words + 1, &options, &digest);
    printf("%016" PRIx64 "\n", digest);
    return result != 0;
}
