/* Prints the digests of $SEEDS seeds from $FIRST_SEED on, for a test that meets every kind of
 * fault.
 *
 * Three hosts journal what they hear on their disks. They talk over TCP, with xco's calls on one
 * side and libc's in a pthread on the other, and gossip over UDP. Nobody checks any result:
 * whatever happens, it must happen again. */
#include "sim/support.h"

#include <inttypes.h>

enum { HOSTS = 3 };
static const char *const names[HOSTS] = {"a", "b", "c"};
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *any_host(void) {
    return names[xco_sim_random() % HOSTS];
}

static void journal(const void *bytes, size_t length) {
    pthread_mutex_lock(&journal_lock);
    int fd = open("/journal", O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (write(fd, bytes, length) > 0 && xco_sim_random() % 2) {
        fsync(fd);
    }
    close(fd);
    pthread_mutex_unlock(&journal_lock);
}

static uintptr_t read_the_journal(uintptr_t buffer) {
    int fd = open("/journal", O_RDONLY);
    ssize_t count = pread(fd, (void *)buffer, KIB, (off_t)(xco_sim_random() % (4 * KIB)));
    close(fd);
    return count > 0 ? (uintptr_t)count : 1;
}

FIBER(serve) {
    char buffer[KIB] = "";
    uintptr_t length;
    for (ssize_t count; (count = xco_io_read((int)arg, buffer, KIB, in(SECOND))) > 0;) {
        journal(buffer, (size_t)count);
        if (xco_io_offload(read_the_journal, (uintptr_t)buffer, &length, in(SECOND)) == 0) {
            xco_io_write_all((int)arg, buffer, length, NULL, in(SECOND));
        }
    }
    xco_io_close((int)arg);
}

static void *ask(void *unused) {
    for (;; usleep((unsigned)(xco_sim_random() % 400000))) {
        struct pollfd entry = {dial(any_host(), 7), POLLIN, 0};
        struct timespec words[8] = {0};
        clock_gettime(CLOCK_REALTIME, words);
        while (send(entry.fd, words, sizeof words, MSG_NOSIGNAL) > 0 && poll(&entry, 1, 300) == 1 &&
               read(entry.fd, words, sizeof words) > 0 && xco_sim_random() % 4) {
        }
        close(entry.fd);
    }
    return unused;
}

FIBER(gossip) {
    int fd = OK(xco_io_listen(":9", XCO_IO_DATAGRAM, XCO_FOREVER));
    for (uint64_t rumour = xco_sim_random();; rumour++) {
        struct sockaddr_in to = address_of(any_host(), 9);
        sendto(fd, &rumour, sizeof rumour, 0, (struct sockaddr *)&to, sizeof to);
        nap(100 * MS);
        xco_io_read(fd, &rumour, sizeof rumour, in(100 * MS));
    }
}

PROGRAM(node) {
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, ask, NULL), 0);
    go(gossip, 0);
    for (;;) {
        xco_fiber_release(go(serve, (uintptr_t)OK(xco_io_accept(listener, NULL, XCO_FOREVER))));
    }
}

PROGRAM(cluster) {
    for (int i = 0; i < HOSTS; i++) {
        OK(xco_sim_host(names[i], node, NULL));
    }
    OK(xco_sim_set_disk_size("c", 8 * KIB));
    OK(xco_sim_chaos(XCO_SIM_ALL_FAULTS, 4 * SECOND));
    nap(5 * SECOND);
}

TEST(every_seed_prints_its_digest) {
    uint64_t first = strtoull(getenv("FIRST_SEED"), NULL, 10), digest;
    for (uint64_t i = 0; i < strtoull(getenv("SEEDS"), NULL, 10); i++) {
        const xco_sim_options_t options = {.seed = first + i, .loss_ppm = 20000};
        CHECK_EQ(run_seed(cluster, options, &digest), 0);
        printf("digest %016" PRIx64 " %" PRIu64 "\n", digest, first + i);
    }
}
