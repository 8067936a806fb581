#include "fixtures.h"

#include <sys/un.h>
#include <sys/wait.h>

static struct sockaddr_in address;

static int connect_to_address(int fd) {
    return connect(fd, (struct sockaddr *)&address, sizeof address);
}

FIBER(connect_and_close) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect_to_address(fd), 0);
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    CHECK_FAILS(connect_to_address(fd), EISCONN);
    CHECK_EQ(close(fd), 0);
}

FIBER(check_is_blocking) {
    CHECK_EQ(fcntl(arg, F_GETFL) & O_NONBLOCK, 0);
}

HOOKED(accept_waits_for_another_fiber_and_changes_no_flag) {
    int listener = listen_on_loopback(4, &address);
    spawn(check_is_blocking, listener);
    spawn(connect_and_close, 0);
    struct sockaddr_in peer;
    socklen_t size = sizeof peer;
    int fd = accept(listener, (struct sockaddr *)&peer, &size);
    CHECK_EQ(peer.sin_addr.s_addr, address.sin_addr.s_addr);
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    CHECK_EQ(fcntl(fd, F_GETFD), 0);

    spawn(connect_and_close, 0);
    fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, O_NONBLOCK);
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
}

HOOKED(accept_fails_as_the_real_one_does) {
    CHECK_FAILS(accept(socket(AF_INET, SOCK_STREAM, 0), NULL, NULL), EINVAL);
    CHECK_FAILS(accept(socket(AF_INET, SOCK_DGRAM, 0), NULL, NULL), EOPNOTSUPP);
    CHECK_FAILS(accept(pipe_pair().in, NULL, NULL), ENOTSOCK);
    int listener = listen_on_loopback(4, &address);
    CHECK_FAILS(accept4(listener, NULL, NULL, 1), EINVAL);
    set_timeout(listener, SO_RCVTIMEO, 10);
    CHECK_SWITCHES(true, CHECK_FAILS(accept(listener, NULL, NULL), EAGAIN));
}

HOOKED(a_refused_connect_can_be_tried_again) {
    int bound = loopback_socket(SOCK_STREAM, &address), fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_FAILS(connect_to_address(fd), ECONNREFUSED);
    CHECK_EQ(listen(bound, 1), 0);
    CHECK_EQ(connect_to_address(fd), 0);
}

HOOKED(a_connect_that_times_out_is_still_in_progress) {
    listen_and_ignore(&address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    set_timeout(fd, SO_SNDTIMEO, 10);
    spawn(check_is_blocking, fd);
    CHECK_FAILS(connect_to_address(fd), EINPROGRESS);
    CHECK_SWITCHES(true, CHECK_FAILS(connect_to_address(fd), EALREADY));
}

FIBER(accept_three) {
    for (int i = 0; i < 3; i++) {
        CHECK(accept(arg, NULL, NULL) >= 0);
    }
}

HOOKED(a_connect_waits_for_room_in_a_unix_backlog) {
    struct sockaddr_un path = {.sun_family = AF_UNIX};
    strncpy(path.sun_path, scratch_path("listener"), sizeof path.sun_path - 1);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK_EQ(bind(listener, (struct sockaddr *)&path, sizeof path) | listen(listener, 0), 0);
    spawn(accept_three, listener);
    for (int i = 0; i < 3; i++) {
        int fd = socket(AF_UNIX, SOCK_STREAM, 0);
        CHECK_EQ(connect(fd, (struct sockaddr *)&path, sizeof path), 0);
    }
}

enum { RIVALS = 3, CONNECTIONS = 300 };
static int shared_listener;
static pair_t ping, pong;

FIBER(accept_until_cancelled) {
    for (int fd; (fd = accept(shared_listener, NULL, NULL)) >= 0;) {
        CHECK_EQ(close(fd), 0);
    }
    CHECK_EQ(errno, ECANCELED);
}

/* Answers once for each connection, which it cannot if its thread is stuck in accept. */
static void be_a_rival(void) {
    xco_fiber_t *acceptor = spawn(accept_until_cancelled, 0);
    for (char byte; read(ping.in, &byte, 1) == 1;) {
        CHECK_EQ(write(pong.out, &byte, 1), 1);
    }
    xco_fiber_cancel(acceptor);
}

TEST(processes_that_share_a_listener_never_block_in_accept) {
    shared_listener = listen_on_loopback(16, &address);
    pair_t pings[RIVALS];
    pong = pipe_pair();
    for (int i = 0; i < RIVALS; i++) {
        ping = pings[i] = pipe_pair();
        if (fork() == 0) {
            for (int j = 0; j <= i; j++) {
                close(pings[j].out);
            }
            run_hooked(be_a_rival);
            _exit(0);
        }
    }
    for (int round = 0; round < CONNECTIONS; round++) {
        char byte = 0;
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        CHECK_EQ(connect_to_address(fd), 0);
        CHECK_EQ(read(fd, &byte, 1) | close(fd), 0);
        for (int i = 0; i < RIVALS; i++) {
            CHECK_EQ(write(pings[i].out, &byte, 1), 1);
            CHECK_EQ(read(pong.in, &byte, 1), 1);
        }
    }
    for (int i = 0, status; i < RIVALS; i++) {
        CHECK_EQ(close(pings[i].out), 0);
        CHECK(wait(&status) > 0);
        CHECK_EQ(status, 0);
    }
}
