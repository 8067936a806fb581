/* A tree of small, uneven jobs, which idle threads take from each other. */
#include <stdlib.h>
#include <xco_sched.h>

#include "bench.h"

typedef struct {
    size_t first, leaves;
    uint64_t sum;
} node_t;

static size_t total_leaves;

/* From 16 to 2,048 rounds, and four times as many in the first quarter of the tree. */
static uint64_t leaf_work(size_t index) {
    uint64_t rounds = (index < total_leaves / 4 ? 64 : 16) << bench_scatter(index) % 8;
    uint64_t value = index;
    while (rounds-- > 0) {
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    }
    return value;
}

static int sum_tree(void *arg) {
    node_t *node = arg, children[TREE_FAN_OUT];
    if (node->leaves <= 1) {
        node->sum = leaf_work(node->first);
        return 0;
    }
    xco_fiber_scope_options_t options = {.size = sizeof options, .flags = XCO_FIBER_SPREAD};
    xco_fiber_scope_t *scope;
    REQUIRE(xco_fiber_scope_open(&scope, &options) == 0);
    size_t share = node->leaves / TREE_FAN_OUT;
    for (size_t i = 0; i < TREE_FAN_OUT; i++) {
        children[i] = (node_t){node->first + i * share, share, 0};
        REQUIRE(xco_fiber_scope_spawn(scope, sum_tree, &children[i], NULL) == 0);
    }
    REQUIRE(xco_fiber_scope_close(scope) == 0);
    for (size_t i = 0; i < TREE_FAN_OUT; i++) {
        node->sum += children[i].sum;
    }
    return 0;
}

static int sum_on_the_first_thread(void *root) {
    return xco_sched_index() == 0 ? sum_tree(root) : 0;
}

static void run_uneven(size_t size, size_t iterations) {
    (void)iterations;
    total_leaves = size;
    node_t root = {0, size, 0};
    size_t threads = getenv("BENCH_ONE_CORE") ? 1 : 2;
    uint64_t started = bench_now();
    REQUIRE(xco_sched_main(sum_on_the_first_thread, &root, threads, NULL) == 0);
    uint64_t elapsed = bench_now() - started;
    for (size_t i = 0; i < size; i++) {
        root.sum -= leaf_work(i);
    }
    REQUIRE(root.sum == 0);
    bench_report("time", elapsed, size);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"uneven", run_uneven}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
