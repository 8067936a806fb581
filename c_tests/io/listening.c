/* Which address a listener takes, and what its flags do. */
#include "support.h"

#include <sys/stat.h>

FIBER_TEST(listener_on_a_name_of_both_families_takes_ipv4) {
    CHECK_CONTAINS(name_of(OK(xco_io_listen("two.test:0", 0, patiently()))), "127.0.0.1:");
}

FIBER_TEST(datagram_sockets_on_a_name_of_both_families_meet_on_ipv4) {
    int server = OK(xco_io_listen("two.test:0", XCO_IO_DATAGRAM, patiently()));
    CHECK_CONTAINS(name_of(server), "127.0.0.1:");
    const char *name = formatted("two.test:%d", port_of(server));
    say(OK(xco_io_connect(name, XCO_IO_DATAGRAM, patiently())), "met");
    hear(server, "met");
}

FIBER_TEST(ipv6_only_takes_the_ipv6_address_of_a_name_and_leaves_a_number_alone) {
    const int flags = XCO_IO_IPV6_ONLY;
    CHECK_CONTAINS(name_of(OK(xco_io_listen("two.test:0", flags, patiently()))), "[::1]:");
    CHECK_CONTAINS(name_of(OK(xco_io_listen("127.0.0.1:0", flags, patiently()))), "127.0.0.1:");
}

FIBER_TEST(connect_and_resolve_refuse_the_flags_of_a_listener) {
    const int flags[] = {XCO_IO_IPV6_ONLY, XCO_IO_REPLACE};
    int listener = listen_on_loopback();
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        xco_io_address_t address;
        CHECK_EQ(xco_io_connect(name_of(listener), flags[i], patiently()), -EINVAL);
        CHECK_EQ(xco_io_resolve(name_of(listener), flags[i], &address, 1, patiently()), -EINVAL);
    }
}

static int listen_on_path(int flags) {
    return xco_io_listen(formatted("unix:%s", scratch_path()), flags, patiently());
}

FIBER_TEST(socket_file_of_a_dead_server_is_replaced_only_on_request) {
    OK(xco_io_close(OK(listen_on_path(XCO_IO_REPLACE))));
    CHECK_EQ(listen_on_path(0), -EADDRINUSE);
    int listener = OK(listen_on_path(XCO_IO_REPLACE));
    say(connect_to(listener), "new");
    hear(OK(xco_io_accept(listener, NULL, patiently())), "new");
    OK(xco_io_close(listener));
    OK(listen_on_path(XCO_IO_REPLACE | XCO_IO_DATAGRAM));
}

FIBER_TEST(live_server_is_neither_replaced_nor_disturbed) {
    int listener = OK(listen_on_path(0));
    int before = open_descriptors();
    CHECK_EQ(listen_on_path(XCO_IO_REPLACE), -EADDRINUSE);
    CHECK_EQ(listen_on_path(XCO_IO_REPLACE | XCO_IO_DATAGRAM), -EADDRINUSE);
    CHECK_EQ(open_descriptors(), before);
    CHECK_EQ(xco_io_accept(listener, NULL, 0), -ETIMEDOUT);
    connect_to(listener);
    OK(xco_io_accept(listener, NULL, patiently()));
}

FIBER_TEST(live_datagram_server_is_not_replaced) {
    OK(listen_on_path(XCO_IO_DATAGRAM));
    CHECK_EQ(listen_on_path(XCO_IO_REPLACE), -EADDRINUSE);
}

FIBER_TEST(server_that_has_bound_and_is_about_to_listen_is_not_replaced) {
    xco_io_address_t path;
    OK(xco_io_resolve(formatted("unix:%s", scratch_path()), 0, &path, 1, patiently()));
    OK(bind(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (struct sockaddr *)&path.storage, path.length));
    CHECK_EQ(listen_on_path(XCO_IO_REPLACE), -EADDRINUSE);
}

FIBER_TEST(file_that_is_no_socket_is_never_replaced) {
    struct stat status;
    OK(close(OK(creat(scratch_path(), 0600))));
    CHECK_EQ(listen_on_path(XCO_IO_REPLACE), -EADDRINUSE);
    OK(lstat(scratch_path(), &status));
    CHECK(S_ISREG(status.st_mode));
}
