#include "support.h"

int listen_on_loopback(void) {
    return OK(xco_io_listen("127.0.0.1:0", 0, XCO_FOREVER));
}

int connect_to(int listener) {
    char address[XCO_IO_ADDRESS_MAX];
    strcpy(address, name_of(listener));
    return OK(xco_io_connect(address, 0, patiently()));
}

pair_t tcp_pair(void) {
    int listener = listen_on_loopback();
    pair_t pair = {.near = connect_to(listener)};
    pair.far = OK(xco_io_accept(listener, NULL, patiently()));
    OK(xco_io_close(listener));
    return pair;
}

pair_t unix_pair(void) {
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(xco_io_adopt(ends[0]));
    OK(xco_io_adopt(ends[1]));
    return (pair_t){.near = ends[0], .far = ends[1]};
}

pipe_t io_pipe(void) {
    int ends[2];
    OK(xco_io_pipe(ends));
    return (pipe_t){.in = ends[0], .out = ends[1]};
}

void close_pair(pair_t pair) {
    OK(xco_io_close(pair.near));
    OK(xco_io_close(pair.far));
}

int plain_bound_socket(void) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(bind(fd, (struct sockaddr *)&address, sizeof address));
    return fd;
}

int plain_connect(const xco_io_address_t *address) {
    int fd = OK(socket(address->storage.ss_family, SOCK_STREAM, 0));
    OK(connect(fd, (const struct sockaddr *)&address->storage, address->length));
    return fd;
}

void reset_on_close(int fd) {
    const struct linger at_once = {.l_onoff = 1};
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
}

xco_io_address_t local_address(int fd) {
    xco_io_address_t address;
    CHECK_EQ(xco_io_local_address(fd, &address), 0);
    return address;
}

int port_of(int fd) {
    return atoi(strrchr(name_of(fd), ':') + 1);
}

const char *text_of(const xco_io_address_t *address) {
    static _Thread_local char text[XCO_IO_ADDRESS_MAX];
    OK(xco_io_format_address(address, text, sizeof text));
    return text;
}

const char *name_of(int fd) {
    static _Thread_local char text[XCO_IO_ADDRESS_MAX];
    xco_io_address_t address = local_address(fd);
    OK(xco_io_format_address(&address, text, sizeof text));
    return text;
}
