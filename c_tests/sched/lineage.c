/* What scopes know of those above them and beside them, however many there are. */
#include "members.h"

enum { DEPTH = 70 };

static xco_fiber_scope_t *chain[DEPTH];
static int runs;

MEMBER(count_run) {
    runs++;
    return 0;
}

MEMBER(sleep_a_second) {
    return xco_fiber_sleep(SECOND);
}

/* Each scope of the chain is at its limit, so a spawn that blocked would never return. */
MEMBER(spawn_into_every_ancestor) {
    uintptr_t depth = (uintptr_t)arg;
    for (uintptr_t above = 0; above < depth; above++) {
        add_member(chain[above], count_run, 0);
    }
    if (depth == DEPTH) {
        return 0;
    }
    chain[depth] = open_scope(1, 0);
    add_member(chain[depth], spawn_into_every_ancestor, depth + 1);
    return xco_fiber_scope_close(chain[depth]);
}

VIRTUAL_TEST(spawn_at_the_limit_is_queued_from_any_depth_below) {
    CHECK_EQ(spawn_into_every_ancestor(0), 0);
    CHECK_EQ(runs, DEPTH * (DEPTH + 1) / 2);
}

/* Each level has a full scope beside the one that leads further down. */
MEMBER(spawn_into_every_uncle) {
    uintptr_t depth = (uintptr_t)arg;
    if (depth == DEPTH) {
        for (size_t i = 0; i < DEPTH; i++) {
            uint64_t before = now();
            add_member(chain[i], sleep_a_second, 0);
            add_member(chain[i], count_run, 0);
            CHECK_EQ(now(), before + SECOND);
        }
        return 0;
    }
    chain[depth] = open_scope(1, 0);
    xco_fiber_scope_t *down = open_scope(depth % 3, 0);
    add_member(down, spawn_into_every_uncle, depth + 1);
    CHECK_EQ(xco_fiber_scope_close(down), 0);
    return xco_fiber_scope_close(chain[depth]);
}

VIRTUAL_TEST(spawn_at_the_limit_blocks_from_another_branch) {
    CHECK_EQ(spawn_into_every_uncle(0), 0);
    CHECK_EQ(runs, DEPTH);
}

VIRTUAL_TEST(each_scope_opened_behind_a_shield_is_cancelled_when_that_comes_down) {
    xco_fiber_cancel(xco_fiber_self());
    for (size_t i = 0; i < 6; i += 2) {
        xco_fiber_shield();
        for (size_t j = i; j < i + 2; j++) {
            chain[j] = open_scope(0, 0);
            add_member(chain[j], sleep_a_second, 0);
        }
        xco_fiber_unshield();
    }
    for (size_t i = 0; i < 6; i++) {
        CHECK_EQ(xco_fiber_scope_close(chain[i]), -ECANCELED);
    }
    CHECK_EQ(now(), 0);
}
