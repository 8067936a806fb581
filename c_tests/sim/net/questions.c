/* What a program may ask about its host's network. */
#include "support.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

static const char *text_of(const struct sockaddr *address) {
    return inet_ntoa(((const struct sockaddr_in *)(const void *)address)->sin_addr);
}

SIM_TEST(getifaddrs_lists_the_loopback_and_the_hosts_own_address) {
    struct ifaddrs *list;
    char text[200] = "";
    OK(getifaddrs(&list));
    for (struct ifaddrs *it = list; it; it = it->ifa_next) {
        const int family = it->ifa_addr->sa_family;
        const char *other = family == AF_INET6 ? "v6" : "link";
        const char *shown = family == AF_INET ? text_of(it->ifa_addr) : other;
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s %s, ", it->ifa_name, shown);
        if (family == AF_INET && it->ifa_flags & IFF_BROADCAST) {
            CHECK_STR(text_of(it->ifa_netmask), "255.255.0.0");
            CHECK_STR(text_of(it->ifa_broadaddr), "127.1.255.255");
        }
    }
    freeifaddrs(list);
    CHECK_STR(text, "lo link, eth0 link, lo 127.0.0.1, lo v6, eth0 127.1.0.1, ");
}

ON_BOTH(loopback_interface_answers_by_name_and_by_index) {
    char name[IF_NAMESIZE];
    struct ifreq entries[4], request = {.ifr_name = "lo"};
    struct ifconf list = {.ifc_len = sizeof entries, .ifc_req = entries};
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    CHECK_EQ(if_nametoindex("lo"), 1);
    CHECK(if_nametoindex("none") == 0 && errno == ENODEV);
    CHECK_STR(if_indextoname(1, name), "lo");
    CHECK(!if_indextoname(999, name) && errno == ENXIO);
    struct if_nameindex *all = if_nameindex();
    CHECK(all[0].if_index == 1 && strcmp(all[0].if_name, "lo") == 0);
    if_freenameindex(all);
    OK(ioctl(fd, SIOCGIFCONF, &list));
    CHECK_STR(entries[0].ifr_name, "lo");
    CHECK_STR(text_of(&entries[0].ifr_addr), "127.0.0.1");
    CHECK(ioctl(fd, SIOCGIFMTU, &request) == 0 && request.ifr_mtu == 65536);
    CHECK(ioctl(fd, SIOCGIFFLAGS, &request) == 0 && request.ifr_flags & IFF_LOOPBACK);
    OK(ioctl(fd, SIOCGIFNETMASK, &request));
    CHECK_STR(text_of(&request.ifr_netmask), "255.0.0.0");
    CHECK_ERRNO(ioctl(fd, SIOCGIFINDEX, &(struct ifreq){.ifr_name = "none"}), ENODEV);
}

SIM_TEST(host_has_a_name_for_its_address_and_no_domain) {
    char name[64];
    volatile size_t room = sizeof name; /* so that a fortified build checks it at run time */
    struct hostent entry, *found;
    boot("a", idle);
    const struct in_addr address = address_of("a", 0).sin_addr, unknown = {inet_addr("10.0.0.1")};
    CHECK_STR(gethostbyaddr(&address, sizeof address, AF_INET)->h_name, "a");
    CHECK(!gethostbyaddr(&unknown, sizeof unknown, AF_INET) && h_errno == HOST_NOT_FOUND);
    const struct in6_addr own = in6addr_loopback;
    CHECK_EQ(gethostbyaddr_r(&own, sizeof own, AF_INET6, &entry, name, room, &found, &(int){0}), 0);
    CHECK_STR(found->h_name, "localhost");
    OK(gethostname(name, room));
    CHECK_STR(name, "test");
    OK(getdomainname(name, room));
    CHECK_STR(name, "(none)");
}

ON_BOTH(pipe_holds_as_much_as_its_size_says) {
    static char bytes[MIB];
    int ends[2];
    OK(pipe2(ends, O_NONBLOCK));
    CHECK_EQ(fcntl(ends[0], F_GETPIPE_SZ), 64 * KIB);
    CHECK_EQ(fcntl(ends[1], F_SETPIPE_SZ, 100000), 128 * KIB);
    CHECK_EQ(write(ends[1], bytes, sizeof bytes), 128 * KIB);
    CHECK_ERRNO(fcntl(ends[1], F_SETPIPE_SZ, 4096), EBUSY);
    CHECK_ERRNO(fcntl(bound(SOCK_DGRAM), F_GETPIPE_SZ), EBADF);
}

SIM_TEST(o_direct_can_be_set_and_cleared_on_a_file_but_not_on_a_socket) {
    int fd = OK(creat("/tmp/file", 0600));
    for (int flags = O_DIRECT; flags >= 0; flags -= O_DIRECT) {
        OK(fcntl(fd, F_SETFL, flags));
        CHECK_EQ(fcntl(fd, F_GETFL) & O_DIRECT, flags);
    }
    CHECK_ERRNO(fcntl(bound(SOCK_DGRAM), F_SETFL, O_DIRECT), EINVAL);
}
