/* Faults in which only the library's own code touches the memory. A sanitizer that instruments
 * only C sees none of them. */
#include <stdlib.h>

#include "test.h"
#include "xco.h"

#ifdef TEST_SCHED
#include "xco_sched.h"
#endif

/* This hides from the compiler where a pointer came from. */
static void *volatile laundered;

TEST(planted_freed_latch) {
    laundered = malloc(sizeof(xco_latch_t));
    xco_latch_init(laundered);
    /* Once it is set, setting it again only reads it. */
    xco_latch_set(laundered, 1);
    free(laundered);
    xco_latch_set(laundered, 2);
}

#ifdef TEST_SCHED
/* With debug assertions, Rust checks the pointer of which it makes a slice. */
TEST(planted_misaligned_array) {
    static _Alignas(int) char room[sizeof(int) + 1];
    laundered = room + 1;
    xco_io_catch_signals(laundered, 1);
}
#endif
