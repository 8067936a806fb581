/* The small program that programs.c runs as a host. It reads the clock as often as its argument
 * says, and fails unless time has passed meanwhile. */
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
    struct timespec first, last;
    if (argc < 2) {
        return 0;
    }
    clock_gettime(CLOCK_MONOTONIC, &first);
    last = first;
    for (long left = atol(argv[1]); left > 1; left--) {
        clock_gettime(CLOCK_MONOTONIC, &last);
    }
    return last.tv_sec == first.tv_sec && last.tv_nsec == first.tv_nsec;
}
