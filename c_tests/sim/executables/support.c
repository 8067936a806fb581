#include "support.h"

#include <sys/mman.h>
#include <sys/stat.h>

void start_fallible(const char *host, const char *const *command) {
    xco_sim_program_options_t options = {.size = sizeof options, .flags = XCO_SIM_MAY_FAIL};
    OK(xco_sim_program(host, command, &options));
}

int status_of(const char *host) {
    int status = -1;
    OK(xco_sim_wait(host, &status, in(60 * SECOND)));
    return status;
}

int status_of_command(const char *const *command) {
    char host[32];
    snprintf(host, sizeof host, "command-%ld", seen.other++);
    start_fallible(host, command);
    return status_of(host);
}

int dial_patiently(const char *host, int port) {
    int fd;
    while ((fd = dial(host, port)) < 0) {
        nap(10 * MS);
    }
    return fd;
}

const char *ask_counter(const char *host) {
    static char answer[64];
    int fd = dial_patiently(host, 7);
    answer[OK(recv(fd, answer, sizeof answer - 1, MSG_WAITALL))] = '\0';
    close(fd);
    return answer;
}

static int own_errors;

void capture_errors(void) {
    int file = OK(memfd_create("errors", 0));
    own_errors = OK(dup(STDERR_FILENO));
    OK(dup2(file, STDERR_FILENO));
    close(file);
}

const char *captured_errors(void) {
    static char text[256 * KIB];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);
    OK(dup2(own_errors, STDERR_FILENO));
    close(own_errors);
    text[OK(length)] = '\0';
    return text;
}

static int run_to_failure(void *command) {
    OK(xco_sim_program("p", command, NULL));
    return xco_sim_wait("p", NULL, XCO_FOREVER);
}

const char *report_of(const char *const *command) {
    capture_errors();
    int result = xco_sim_run(run_to_failure, (void *)command, NULL, NULL);
    const char *report = captured_errors();
    CHECK_EQ(result, -EIO);
    return report;
}

int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) {
        count++;
    }
    return count;
}

void write_file(const char *path, const char *text, mode_t mode) {
    int fd = OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600));
    CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
    OK(fchmod(fd, mode));
    close(fd);
}
