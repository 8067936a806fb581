#!/bin/sh
# The simulator replays, also under ASan and gdb, runs libraries as the system ships them, and lets
# no traffic out. SIM_SEEDS says how many seeds are replayed.
# Cases: sim sim-clients sim-threaded
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need_glibc
need strace gdb
: "${SIM_SEEDS:=200}"

# The sanitizer has its own report of a crash.
cases "sim, static, ASan" sim+O1+asan -counts_a_crash -dies_with_its_host
# A killed host's heap is not freed, and that includes what its xco_sched_main had allocated.
with ASAN_OPTIONS=detect_leaks=0 cases "sim, static, ASan" sim+O1+asan dies_with_its_host

programs replay replay+shared replay+asan

# digests FIRST_SEED COUNT COMMAND...
digests() {
    first=$1 count=$2
    shift 2
    FIRST_SEED=$first SEEDS=$count TEST_TIME_LIMIT=3600 "$@" >"$OUT/output" 2>"$OUT/errors" ||
        { tail -n 40 "$OUT/errors" >&2 && return 1; }
    grep '^digest ' "$OUT/output"
}

all_differ() {
    digests 0 "$SIM_SEEDS" "$OUT/replay" >"$OUT/digests"
    [ "$(cut -d' ' -f2 "$OUT/digests" | sort -u | wc -l)" -eq "$SIM_SEEDS" ]
}

# repeats FIRST_SEED COUNT COMMAND...
repeats() {
    digests "$@" >"$OUT/again"
    sed -n "$(($1 + 1)),$(($1 + $2))p" "$OUT/digests" | diff - "$OUT/again"
}

meets_every_fault() {
    repeats 0 20 env XCO_SIM_TRACE=1 "$OUT/replay"
    shows_every_fault "$OUT/errors"
}

# stays_inside COMMAND...
stays_inside() {
    strace -f -qq -e trace=%network -e signal=none -o "$OUT/calls" "$@" >/dev/null
    ! grep . "$OUT/calls"
}

check "$SIM_SEEDS seeds give as many digests" all_differ
check "they replay in another process" repeats 0 "$SIM_SEEDS" "$OUT/replay"
check "they replay on the shared library" repeats 0 "$SIM_SEEDS" "$OUT/replay+shared"
check "they replay under ASan" repeats 0 "$SIM_SEEDS" "$OUT/replay+asan"
check "a seed replays without those before it" repeats 13 1 "$OUT/replay"
check "a seed replays under gdb" repeats 7 1 gdb -q -batch -ex run --args "$OUT/replay" --no-fork
check "a trace changes nothing, and shows every kind of fault" meets_every_fault
check "the cluster opens no real socket" stays_inside env FIRST_SEED=0 SEEDS=10 "$OUT/replay"

# The tutorial quotes what its program prints.
tutorial_is_true() {
    programs deposits deposits+fixed
    if (cd "$OUT" && ./deposits) 2>"$OUT/report"; then return 1; fi
    sed -n '/^xco-sim: seed/,/^```/p' docs/simulation.md | grep -v '^```\|\.\.\.$' >"$OUT/quoted"
    grep -q XCO_SIM_SEED "$OUT/quoted"
    if grep -vxFf "$OUT/report" "$OUT/quoted"; then return 1; fi
    "$program"
}

check "the tutorial's program fails as it shows, and passes once fixed" tutorial_is_true

runs() {
    programs "$1"
    "$program"
}

for variant in sim-cxx sim-cxx+shared sim-cxx+shared+with-jemalloc sim-cxx+own-jemalloc; do
    check "the threads of C++ work: $variant" runs "$variant"
done
with ASAN_OPTIONS=detect_leaks=0 check "the threads of C++ work under ASan" runs sim-cxx+asan

need_packages hiredis libcurl libcrypto libuv libzmq
cases "sim, threaded libraries" sim-threaded
cases "sim, libraries" sim-clients
check "hiredis and libcurl open no real socket" stays_inside "$program" chaos
