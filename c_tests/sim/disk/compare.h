/* Runs the same seeded random calls on the real file system and on the simulated one. */
#ifndef COMPARE_H
#define COMPARE_H

#include "support.h"

enum { SLOTS = 4, LINE = 160 };

/* The descriptors of a round. They start as -1, and are closed at its end. */
extern int fds[SLOTS];

unsigned below(unsigned limit);

#define PICK(...) ((const int[]){__VA_ARGS__}[below(COUNT_OF(((const int[]){__VA_ARGS__})))])

/* One case of a switch, which sets the variables `what` and `result`. */
#define CALL(number, call) case number: what = #call, result = (call); break

/* A count that is negative is returned as it is. */
long hash(const void *bytes, long count);

/* Replaces the descriptor in the slot, if the file can be opened. */
long reopen(int *slot, const char *path, int flags);

/* Each round starts in an empty directory. `call_one` makes a call and describes it in a line, with
 * "errno 0" for a success, and the lines must be the same. `end_round` may be NULL. DISK_ROUNDS in
 * the environment sets the number of rounds. */
void compare_with_the_real_disk(void (*call_one)(char *line), void (*end_round)(void));

#endif
