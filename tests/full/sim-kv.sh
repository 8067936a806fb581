#!/bin/sh
# examples/kv on real sockets and in the simulator, from the same object files. SEEDS sets how many
# seeds must pass with no bug switched on.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

: "${SEEDS:=300}"

# Loopback addresses that no other run of this suite has.
net=127.$((2 + $$ / 65536)).$(($$ / 256 % 256)).$(($$ % 256))
cluster="$net:7000 $net:7001 $net:7002"

# start NUMBER
start() {
    mkdir -p "$OUT/data/$1"
    # shellcheck disable=SC2086 # a list of words
    (cd "$OUT/data/$1" && exec timeout 100 "$OUT/kv" $cluster serve "$1") >&- 2>>"$OUT/log" &
    echo $! >"$OUT/data/$1.pid"
}

# stop NUMBER
stop() {
    kill "$(cat "$OUT/data/$1.pid")"
    wait "$(cat "$OUT/data/$1.pid")" || true
    rm "$OUT/data/$1.pid"
}

# ask ARGUMENT...: a loaded machine may need more than the client's own patience.
ask() {
    for _ in 1 2 3 4 5; do
        # shellcheck disable=SC2086 # a list of words
        if "$OUT/kv" $cluster "$@"; then return; fi
    done
    return 1
}

any_two_real_servers_have_the_value() {
    rm -rf "$OUT/data"
    trap 'cat "$OUT"/data/*.pid | xargs kill' EXIT
    start 0
    start 1
    ask put colour green
    stop 0
    stop 1
    start 1
    start 2
    [ "$(ask get colour)" = green ]
}

# found_and_replayed BUG CAUSE
found_and_replayed() {
    if "$OUT/simulated-kv" "$1" 10000 >"$OUT/$1.found" 2>&1; then return 1; fi
    cat "$OUT/$1.found"
    grep -q '^That is [1-3] of the' "$OUT/$1.found"
    grep -q "^> .*$2" "$OUT/$1.found"
    if sh -c "$(sed -n 's/^To replay it: //p' "$OUT/$1.found")" >"$OUT/$1.replayed" 2>&1; then
        return 1
    fi
    grep -v '^That is' "$OUT/$1.found" | diff - "$OUT/$1.replayed"
}

# The page quotes each report from its first line to the end of the block.
page_is_true() {
    sed -n '/^xco-sim: seed/,/^```/p' docs/simulation-failures.md |
        grep -v '^```\|\.\.\.$\|^To replay\|^$' >"$OUT/quoted"
    grep -q '^Around fault' "$OUT/quoted"
    cat "$OUT"/*.found >"$OUT/reports"
    if grep -vxFf "$OUT/reports" "$OUT/quoted"; then return 1; fi
}

check "kv builds" programs kv simulated-kv
check "kv: any two real servers have what was written" any_two_real_servers_have_the_value
# On a loaded machine, the usual time for shrinking might run out.
export XCO_SIM_SHRINK=60
while read -r bug cause; do
    check "kv: the bug $bug is found, shrinks to its cause, and replays" \
        found_and_replayed "$bug" "$cause"
done <<END
early-reply lost bytes 0 to 471 of /state.new, from write
stale-leader cut
no-directory-sync lost the move of /state.new to /state, from rename
END
check "docs/simulation-failures.md shows those reports" page_is_true
check "kv: $SEEDS seeds pass with no bug" "$OUT/simulated-kv" none "$SEEDS"
