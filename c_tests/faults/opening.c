/* Scenarios that take several steps to get a descriptor, or to use a blocking one safely. */
#include "faults.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char path[64];

static void choose_path(void) {
    snprintf(path, sizeof path, "/tmp/xco-faults-%d", (int)getpid());
    unlink(path);
}

SWEEP(replacing_a_socket_file) {
    char address[sizeof path + 8];
    choose_path();
    snprintf(address, sizeof address, "unix:%s", path);
    for (int i = 0; i < 2; i++) {
        close_fd((int)MUST(xco_io_listen(address, XCO_IO_REPLACE, 0)));
    }
    unlink(path);
}

/* The empty host has an address in each family. The second one answers. */
FIBER(race) {
    int listener = (int)MUST(xco_io_listen("[::1]:0", 0, XCO_FOREVER));
    xco_io_address_t local;
    char text[XCO_IO_ADDRESS_MAX];
    MUST(xco_io_local_address(listener, &local));
    MUST(xco_io_format_address(&local, text, sizeof text));
    /* With the IPv4 side of the port in our hands, no other program can be reached by it. */
    struct sockaddr_in deaf = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    deaf.sin_port = htons((uint16_t)atoi(strrchr(text, ':') + 1));
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    bool is_held = bind(holder, (struct sockaddr *)&deaf, sizeof deaf) == 0;
    close_fd((int)MUST(xco_io_connect(is_held ? strrchr(text, ':') : text, 0, XCO_FOREVER)));
    close(holder);
    close_fd(listener);
    return 0;
}

SWEEP(racing_connect) {
    run_fiber(race, 0);
}

FIBER(open_both_ends) {
    /* It stands for the peer of either. */
    int writer = open(path, O_RDWR);
    close_fd((int)MUST(xco_io_open(path, O_RDONLY, 0, XCO_FOREVER)));
    close_fd((int)MUST(xco_io_open(path, O_WRONLY, 0, XCO_FOREVER)));
    close(writer);
    return 0;
}

SWEEP(opening_a_fifo) {
    choose_path();
    CHECK_EQ(mkfifo(path, 0600), 0);
    run_fiber(open_both_ends, 0);
    unlink(path);
}

FIBER(type_a_line) {
    const int *fds = (const int *)arg;
    char line[4] = "";
    for (size_t done = 0; done < 3;) {
        done += (size_t)MUST(xco_io_write(fds[0], &"ab\n"[done], 3 - done, XCO_FOREVER));
    }
    CHECK_EQ(MUST(xco_io_read(fds[1], line, 3, XCO_FOREVER)), 3);
    CHECK_STR(line, "ab\n");
    return 0;
}

SWEEP(blocking_terminal) {
    int fds[2] = {posix_openpt(O_RDWR | O_NOCTTY)};
    CHECK_EQ(unlockpt(fds[0]), 0);
    fds[1] = open(ptsname(fds[0]), O_RDWR | O_NOCTTY);
    run_fiber(type_a_line, (uintptr_t)fds);
    close(fds[0]);
    close(fds[1]);
}
