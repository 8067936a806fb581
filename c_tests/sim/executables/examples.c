/* The examples, as the binaries that run on real sockets. */
#include "support.h"

SIM_TEST(the_http_example_serves_and_stops_on_sigterm) {
    const char *request = "GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
    OK(xco_sim_program("web", LIST("./http_server", "80", "2", "0.0.0.0"), NULL));
    nap(SECOND);
    for (int client = 0; client < 3; client++) {
        int fd = OK(dial("web", 80));
        char response[256] = "";
        CHECK_EQ(write(fd, request, strlen(request)), strlen(request));
        OK(recv(fd, response, sizeof response - 1, MSG_WAITALL));
        CHECK_CONTAINS(response, "\r\n\r\nHello, world!\n");
        close(fd);
    }
    OK(xco_sim_signal("web", SIGTERM));
    CHECK_EQ(status_of("web"), 0);
}

#define KV(...) LIST("./kv", "a:7000", "b:7000", "c:7000", __VA_ARGS__)

SIM_TEST(the_kv_example_keeps_a_value_through_a_power_cut_of_all_servers) {
    const char *const servers[] = {"a", "b", "c"}, *const numbers[] = {"0", "1", "2"};
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        OK(xco_sim_program(servers[i], KV("serve", numbers[i]), NULL));
    }
    CHECK_EQ(status_of_command(KV("get", "colour")), W_EXITCODE(1, 0));
    CHECK_EQ(status_of_command(KV("put", "colour", "green")), 0);
    for (size_t i = 0; i < COUNT_OF(servers); i++) {
        OK(xco_sim_crash(servers[i]));
    }
    OK(xco_sim_restart("b"));
    OK(xco_sim_restart("c"));
    CHECK_EQ(status_of_command(KV("get", "colour")), 0);
}
