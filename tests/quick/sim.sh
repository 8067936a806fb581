#!/bin/sh
# The simulator's own tests. Arguments select cases, as c_tests/test.h says.
# Cases: sim
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need_glibc
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh

# shellcheck disable=SC2086 # CC is a list of words.
check "xco_sim.h matches its manifest" \
    probe tests/abi/xco-sim.manifest $CC -std=c11 -Iinclude -DXCO_MT -include xco_sim.h

# The hang takes real seconds, so tests/full/sim.sh has it.
cases sim sim+shared "$@" -counts_a_hang
