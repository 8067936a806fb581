#!/bin/sh
# The simulator's own tests. Arguments select cases, as c_tests/test.h says.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/sim.sh
. tests/sim.sh
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh

# shellcheck disable=SC2086 # CC is a list of words.
check "xco_sim.h matches its manifest" \
    probe tests/abi/xco-sim.manifest $CC -std=c11 -Iinclude -DXCO_MT -include xco_sim.h

# The hang takes real seconds, so tests/full/sim.sh has it.
# shellcheck disable=SC2086 # a list of words
link_sim cases so -O0 -g $harness c_tests/sim/*.c
run_cases sim "$OUT/cases" "$@" -counts_a_hang
