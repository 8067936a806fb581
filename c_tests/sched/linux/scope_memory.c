/* A member that has ended costs no memory. */
#include "../members.h"

#include <malloc.h>

static size_t allocated_and_mapped(void) {
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL);
    CHECK_EQ(fscanf(file, "%zu", &pages), 1);
    fclose(file);
    return mallinfo2().uordblks + pages * (size_t)sysconf(_SC_PAGESIZE);
}

MEMBER(yield_once) {
    return xco_fiber_yield();
}

static void add_members(xco_fiber_scope_t *scope, size_t count) {
    for (size_t i = 0; i < count; i++) {
        add_member(scope, yield_once, 0);
    }
}

VIRTUAL_TEST(scope_of_ten_million_members_uses_no_more_memory_than_one_of_a_thousand) {
    xco_fiber_scope_t *scope = open_scope(16, 0);
    add_members(scope, 1000);
    allocated_and_mapped(); /* Its first call allocates. */
    size_t before = allocated_and_mapped();
    add_members(scope, 10 * 1000 * 1000);
    CHECK(allocated_and_mapped() <= before);
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
}
