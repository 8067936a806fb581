/* The same random calls on the kernel's loopback interface and in a simulation must give the same
 * results, leave each descriptor ready for the same events, and give epoll the same edges.
 * FIRST_SEED and SEEDS choose the rounds. */
#ifndef SIM_NET_DIFFERENTIAL_H
#define SIM_NET_DIFFERENTIAL_H

#include "support.h"

enum { SLOTS = 6, PORTS = 2 };

typedef struct {
    void (*step)(void);
    uint64_t state;
    /* The first of the ports that calls name, and whether a TCP socket has connected from one. */
    int first_port;
    bool has_connected_from_one;
    int fds[SLOTS];
    /* Kernels differ in whether a TCP socket may listen and connect in turn, so none does both. */
    enum role { NONE, LISTENER, CLIENT } roles[SLOTS];
    /* Each socket is in both, edge-triggered: in the first for input, in the second for output. */
    int edges[2];
    /* The line that is being written, and the slot that its call is about. */
    char *line;
    int slot;
} game_t;
extern game_t game;

/* Plays many rounds on both. `step` makes a call on the descriptor in `game.slot`, and logs it. */
void compare(void (*step)(void));

int below(int limit);
#define PICK(...) ((const int[]){__VA_ARGS__}[below(COUNT_OF(((const int[]){__VA_ARGS__})))])

/* These add to the line of the step. The last two return the number that they add. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
long log_result(const char *call, long result);
int shown(int number);
#define LOG(call) log_result(#call, call)

/* Puts a new descriptor in a slot, and closes the one that was there. */
int place(int slot, int fd);
int place_socket(int slot, int fd);
int state_of(int fd);

#endif
