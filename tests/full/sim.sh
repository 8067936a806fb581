#!/bin/sh
# The simulator replays, also under ASan and gdb, runs libraries as the system ships them, and lets
# no traffic out. SIM_SEEDS says how many seeds are replayed.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/sim.sh
. tests/sim.sh
need pkg-config strace gdb
: "${SIM_SEEDS:=200}"

# shellcheck disable=SC2086 # a list of words
link_case() {
    link_case_program=c_tests/sim/programs/$1.c
    shift
    link_sim "$@" -O1 -g $harness c_tests/sim/support.c "$link_case_program"
}

# shellcheck disable=SC2086 # a list of words
link_sim cases a -O1 -g -fsanitize=address $harness c_tests/sim/*.c
# The sanitizer has its own report of a crash.
run_cases "sim, static, ASan" "$OUT/cases" -counts_a_crash -dies_with_its_host
# A killed host's heap is not freed, and that includes what its xco_sched_main had allocated.
run_cases "sim, static, ASan" env ASAN_OPTIONS=detect_leaks=0 "$OUT/cases" dies_with_its_host

link_case replay static a
link_case replay shared so
link_case replay asan a -fsanitize=address

# digests FIRST_SEED COUNT COMMAND...
digests() {
    first=$1 count=$2
    shift 2
    FIRST_SEED=$first SEEDS=$count TEST_TIME_LIMIT=3600 "$@" >"$OUT/output" 2>"$OUT/errors" ||
        { tail -n 40 "$OUT/errors" >&2 && return 1; }
    grep '^digest ' "$OUT/output"
}

all_differ() {
    digests 0 "$SIM_SEEDS" "$OUT/static" >"$OUT/digests"
    [ "$(cut -d' ' -f2 "$OUT/digests" | sort -u | wc -l)" -eq "$SIM_SEEDS" ]
}

# repeats FIRST_SEED COUNT COMMAND...
repeats() {
    digests "$@" >"$OUT/again"
    sed -n "$(($1 + 1)),$(($1 + $2))p" "$OUT/digests" | diff - "$OUT/again"
}

meets_every_fault() {
    repeats 0 20 env XCO_SIM_TRACE=1 "$OUT/static"
    for fault in ' cut$' killed 'lost power' restarted paused 'clock off' delayed -EIO -ENOSPC; do
        grep -q -e "$fault" "$OUT/errors" || { echo "no event says '$fault'" && return 1; }
    done
}

# stays_inside COMMAND...
stays_inside() {
    strace -f -qq -e trace=%network -e signal=none -o "$OUT/calls" "$@" >/dev/null
    ! grep . "$OUT/calls"
}

check "$SIM_SEEDS seeds give as many digests" all_differ
check "they replay in another process" repeats 0 "$SIM_SEEDS" "$OUT/static"
check "they replay on the shared library" repeats 0 "$SIM_SEEDS" "$OUT/shared"
check "they replay under ASan" repeats 0 "$SIM_SEEDS" "$OUT/asan"
check "a seed replays without those before it" repeats 13 1 "$OUT/static"
check "a seed replays under gdb" repeats 7 1 gdb -q -batch -ex run --args "$OUT/static" --no-fork
check "a trace changes nothing, and shows every kind of fault" meets_every_fault
check "the cluster opens no real socket" stays_inside env FIRST_SEED=0 SEEDS=10 "$OUT/static"

# The tutorial quotes what its program prints.
tutorial_is_true() {
    link_sim deposits so -g examples/sim/deposits.c
    if (cd "$OUT" && ./deposits) 2>"$OUT/report"; then return 1; fi
    sed -n '/^xco-sim: seed/,/^```/p' docs/simulation.md | grep -v '^```\|\.\.\.$' >"$OUT/quoted"
    grep -q XCO_SIM_SEED "$OUT/quoted"
    if grep -vxFf "$OUT/report" "$OUT/quoted"; then return 1; fi
    link_sim fixed so -DFIXED examples/sim/deposits.c
    "$OUT/fixed"
}

check "the tutorial's program fails as it shows, and passes once fixed" tutorial_is_true

if other_libraries=$(pkg-config --libs hiredis libcurl libcrypto); then
    # shellcheck disable=SC2046 # a list of words
    link_case libraries libraries so $(pkg-config --cflags hiredis libcurl libcrypto)
    run_cases "sim, libraries" "$OUT/libraries"
    check "hiredis and libcurl open no real socket" stays_inside "$OUT/libraries" chaos
else
    skip "sim, libraries" "hiredis, libcurl or OpenSSL is not installed (try make deps)"
fi
