#!/bin/sh
# examples/sim/redis_cuts.c does what docs/simulation-tutorial.md shows.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need_glibc
need redis-server gdb
if [ "$PLATFORM" != x86_64 ]; then
    skip sim-tutorial "programs run as hosts only on x86-64"
    exit 0
fi
page=docs/simulation-tutorial.md

# Numbers depend on the build of Redis and of its libraries.
plain() {
    sed -E 's/^ +//; s/0x[0-9a-f]+|[0-9][0-9.]*/N/g' "$@"
}

# quotes FILE FIRST_LINE: the file has the lines of the page from that one to the end of its block.
quotes() {
    sed -n "/$2/,/^\`\`\`\$/p" "$page" | grep -v '^```\|\.\.\.$' | plain >"$OUT/quoted"
    grep -q . "$OUT/quoted"
    plain "$1" >"$OUT/found"
    if grep -vxFf "$OUT/found" "$OUT/quoted"; then cat "$1" && return 1; fi
}

loses_a_write() {
    if (cd "$OUT" && ./redis_cuts no) 2>"$OUT/report"; then return 1; fi
    quotes "$OUT/report" '^xco-sim: seed'
}

replays() {
    seed=$(sed -n 's/.*XCO_SIM_SEED=\([0-9]*\).*/\1/p' "$OUT/report")
    with XCO_SIM_SEED="$seed" debug -ex 'set breakpoint pending on' -ex 'break incrCommand' \
        -ex run -ex bt -ex 'delete 1' -ex continue --args "$program" no >"$OUT/session"
    quotes "$OUT/session" '^#0 '
    grep -F "$(grep 'write is lost' "$OUT/report")" "$OUT/session"
}

programs redis_cuts
check "the page's code is the example's" quotes examples/sim/redis_cuts.c '^```c$'
check "with appendfsync no, a write is lost as the page shows" loses_a_write
check "the seed replays under gdb, which stops in Redis" replays
check "with appendfsync always, every seed passes" "$program" always
