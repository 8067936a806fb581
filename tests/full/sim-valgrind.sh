#!/bin/sh
# The simulator under Valgrind: its own cases, and VALGRIND_SEEDS seeds with every kind of fault.
# Cases: sim disk replay
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need_glibc
need valgrind

# Leaks are not looked for, because a killed host's heap is not freed.
RUNNER='valgrind --quiet --error-exitcode=99 --fair-sched=yes --read-inline-info=no'
export FIRST_SEED=0 SEEDS="${VALGRIND_SEEDS:-100}" TEST_TIME_LIMIT=600

# A trace changes nothing, so it is taken from a run without Valgrind.
seeds_meet_every_fault() {
    XCO_SIM_TRACE=1 "$program" 2>"$OUT/trace"
    shows_every_fault "$OUT/trace"
}

# These crash on purpose, need glibc's malloc or the seccomp filter, or shrink against the real
# clock. The suite `checked` runs them under ASan.
not_exploring=$(sed -n 's/^TEST(\(.*\)) {/-\1/p' c_tests/sim/exploring.c c_tests/sim/shrinking.c)

part() {
    if [ "$1" = seeds ]; then
        cases "$SEEDS seeds" replay
        export XCO_SIM_SHRINK=300
        cases shrinking sim+O1 lost_datagram_is_a_fault_like_any_other
    else
        # In the second, waiters are taken off a latch in a frame that has returned. The third
        # needs the seccomp filter, which would stop Valgrind's own calls.
        # shellcheck disable=SC2086 # It is a list of words.
        cases sim sim+O1 -counts_a_hang -wait_on_the_locals_of_the_test -real_system_call_fails \
            $not_exploring
        # Valgrind's own pwritev2 gives other errors than the kernel's, and it maps no terabyte.
        cases disk disk -results_of_the_real_disk -mappings_do_not_pile_up
    fi
}

programs sim+O1
together part seeds cases
(
    RUNNER="$RUNNER --leak-check=full --errors-for-leak-kinds=all --show-leak-kinds=all"
    cases "no leak" sim+O1 nothing_is_left
)
programs replay
check "those seeds meet every kind of fault" seeds_meet_every_fault
programs sim-planted
check "a use after free on a restarted host is reported" \
    reports "$program" planted_use_after_free "inside a block of size 16 free'd"
