#define _GNU_SOURCE
#include "resolver.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

atomic_bool resolver_gate_is_open;
atomic_int resolver_begun, resolver_ended;

/* The number for a name, or NULL. */
static const char *number_of(const char *name) {
    if (strcmp(name, "slow.test") == 0) {
        resolver_begun++;
        while (!resolver_gate_is_open) {
            usleep(1000);
        }
        resolver_ended++;
        return "127.0.0.1";
    }
    return strcmp(name, "server.test") == 0 ? "127.0.0.1" : NULL;
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *given,
                struct addrinfo **out) {
    struct addrinfo hints = given ? *given : (struct addrinfo){0};
    hints.ai_flags = (hints.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
    const char *number = host ? number_of(host) : NULL;
    return NEXT(getaddrinfo)(number ? number : host, service, &hints, out);
}

int getnameinfo(const struct sockaddr *address, socklen_t size, char *host, socklen_t host_room,
                char *service, socklen_t service_room, int flags) {
    flags |= NI_NUMERICHOST;
    return NEXT(getnameinfo)(address, size, host, host_room, service, service_room, flags);
}

int gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t room,
                    struct hostent **out, int *reason) {
    const char *number = number_of(name);
    if (number == NULL) {
        *out = NULL;
        *reason = HOST_NOT_FOUND;
        return 0;
    }
    return NEXT(gethostbyname_r)(number, entry, buffer, room, out, reason);
}
