/* A client makes ten deposits of 1 at a bank, and tries again when it gets no answer. A simulation
 * finds the bug in that. With -DFIXED there is none. docs/simulation.md goes through it.
 *
 *     cc -g deposits.c $(pkg-config --cflags --libs xco-sim) -o deposits
 */
#include <errno.h>
#include <xco_sim.h>

#define MS UINT64_C(1000000)

enum { DEPOSITS = 10 };

/* A request is the number of a deposit, from 1 on. The reply is the balance. Each is one byte. */
static int bank(void *arg) {
    (void)arg;
    unsigned char balance = 0, last = 0, number;
    int listener = xco_io_listen(":7000", 0, XCO_FOREVER), client;
    while ((client = xco_io_accept(listener, NULL, XCO_FOREVER)) >= 0) {
        if (xco_io_read(client, &number, 1, xco_fiber_deadline(100 * MS)) == 1) {
#ifdef FIXED
            balance += number > last;
#else
            balance += 1;
#endif
            last = number > last ? number : last;
            xco_io_write(client, &balance, 1, XCO_FOREVER);
        }
        xco_io_close(client);
    }
    return client;
}

/* Returns the balance. */
static int deposit(unsigned char number) {
    for (unsigned char balance;; xco_fiber_sleep(10 * MS)) {
        uint64_t deadline = xco_fiber_deadline(500 * MS);
        int fd = xco_io_connect("bank:7000", 0, deadline);
        if (fd < 0) {
            continue;
        }
        xco_io_write(fd, &number, 1, deadline);
        ssize_t count = xco_io_read(fd, &balance, 1, deadline);
        xco_io_close(fd);
        if (count == 1) {
            return balance;
        }
    }
}

static int test(void *arg) {
    (void)arg;
    xco_sim_host("bank", bank, NULL);
    xco_sim_chaos(XCO_SIM_PARTITIONS, 2000 * MS);
    for (int number = 1; number <= DEPOSITS; number++) {
        if (deposit(number) != number) {
            xco_sim_log("the balance is wrong");
            return -EPROTO;
        }
    }
    return 0;
}

int main(void) {
    return xco_sim_explore(test, NULL, NULL, 1000, NULL) != 0;
}
