#include "support.h"

#include "resolver.h"

#include <dlfcn.h>
#include <netdb.h>

typedef int getaddrinfo_fn(const char *, const char *, const struct addrinfo *, struct addrinfo **);
typedef void freeaddrinfo_fn(struct addrinfo *);

typedef struct {
    struct addrinfo info;
    struct sockaddr_storage address;
} answer_t;

atomic_int unfreed_answers;
atomic_int resolver_calls;

/* Appends copies of the system's answers, because its own lists cannot portably be joined. */
static int ask_system(const char *host, const char *service, struct addrinfo hints,
                      struct addrinfo **link) {
    getaddrinfo_fn *system_get = (getaddrinfo_fn *)dlsym(RTLD_NEXT, "getaddrinfo");
    freeaddrinfo_fn *system_free = (freeaddrinfo_fn *)dlsym(RTLD_NEXT, "freeaddrinfo");
    if (host == NULL || strcmp(host, "localhost") != 0) {
        hints.ai_flags |= AI_NUMERICHOST;
    }
    struct addrinfo *list;
    int error = system_get(host, service, &hints, &list);
    if (error != 0) {
        return error;
    }
    while (*link != NULL) {
        link = &(*link)->ai_next;
    }
    for (const struct addrinfo *entry = list; entry != NULL; entry = entry->ai_next) {
        answer_t *answer = calloc(1, sizeof *answer);
        CHECK(answer != NULL);
        answer->info = *entry;
        answer->info.ai_addr = memcpy(&answer->address, entry->ai_addr, entry->ai_addrlen);
        answer->info.ai_canonname = NULL;
        answer->info.ai_next = NULL;
        *link = &answer->info;
        link = &answer->info.ai_next;
        unfreed_answers++;
    }
    system_free(list);
    return 0;
}

/* The port of a service, or NULL. Not every machine has /etc/services. */
static const char *port_of_service(const char *service, int type) {
    if (strspn(service, "0123456789") == strlen(service)) {
        return service;
    }
    if (strcmp(service, type == SOCK_DGRAM ? "tftp" : "http") == 0) {
        return type == SOCK_DGRAM ? "69" : "80";
    }
    return NULL;
}

static int answer_many(const char *service, struct addrinfo hints, struct addrinfo **out) {
    for (int i = 1; i <= 12; i++) {
        const char *host = formatted("%s127.0.0.%d", i <= 10 ? "::ffff:" : "", i);
        CHECK_EQ(ask_system(host, service, hints, out), 0);
    }
    return 0;
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *given,
                struct addrinfo **out) {
    struct addrinfo hints = given ? *given : (struct addrinfo){0};
    *out = NULL;
    resolver_calls++;
    if (service != NULL && (service = port_of_service(service, hints.ai_socktype)) == NULL) {
        return EAI_SERVICE;
    }
    if (host == NULL || (hints.ai_flags & AI_NUMERICHOST)) {
        return ask_system(host, service, hints, out);
    }
    if (strcmp(host, "two.test") == 0) {
        hints.ai_flags &= ~AI_ADDRCONFIG;
        CHECK_EQ(ask_system("::1", service, hints, out), 0);
        return ask_system("127.0.0.1", service, hints, out);
    }
    if (strcmp(host, "many.test") == 0) {
        return answer_many(service, hints, out);
    }
    if (strcmp(host, "slow.test") == 0) {
        int error = ask_system("127.0.0.1", service, hints, out);
        wait_at_gate(0);
        return error;
    }
    if (strcmp(host, "flaky.test") == 0) {
        return EAI_AGAIN;
    }
    return ask_system(host, service, hints, out);
}

void freeaddrinfo(struct addrinfo *list) {
    while (list != NULL) {
        struct addrinfo *next = list->ai_next;
        free(list);
        unfreed_answers--;
        list = next;
    }
}
