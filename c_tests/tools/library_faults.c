/* Faults in which only the library's own code touches the memory. A sanitizer that instruments
 * only C sees none of them. */
#include <stdlib.h>

#include "test.h"
#include "xco.h"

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

TEST(planted_misaligned_latch) {
    static _Alignas(xco_latch_t) char room[sizeof(xco_latch_t) + 1];
    laundered = room + 1;
    xco_latch_set(laundered, 1);
}
