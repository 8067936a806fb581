#!/bin/sh
# Unchanged executables as simulated hosts, with small programs of our own.
# Cases: executables process
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need_glibc
need rustc valgrind
if [ "$PLATFORM" != x86_64 ]; then
    skip sim-programs "programs run as hosts only on x86-64"
    exit 0
fi

processes='process process+no-pie process+standalone process+standalone-pie'

build() {
    # shellcheck disable=SC2086 # a list of words
    programs executables launch launch+shared launch+asan actor actor+no-pie actor+no-loader \
        actor+code-on-stack actor+standalone+no-resolver hosted-cxx http_server kv steered \
        $processes
    head -c 5000 "$OUT/actor" >"$OUT/truncated"
    chmod +x "$OUT/truncated"
}

prepare "the programs build" build
(cd "$OUT" && run_cases programs ./executables)
cases "on Linux" process

# Each case gets a boot of its own.
passes_as_a_host() {
    for name in $("$1" --list); do
        "$OUT/launch" 3 "$1" --no-fork "$name" >/dev/null
    done
}

for variant in $processes; do
    check "the cases of $variant pass in a simulated host" passes_as_a_host "$OUT/$variant"
done

# The second process differs in its library, its environment and its addresses.
replays_in_any_process() {
    "$OUT/launch" 5 "$@" >"$OUT/digests"
    PADDING=$(seq 1000) "$OUT/launch+shared" 5 "$@" | diff "$OUT/digests" -
    [ "$(sort -u "$OUT/digests" | wc -l)" -eq 5 ]
}

random_bytes_at_start_up_follow_the_seed() {
    XCO_SIM_TRACE=1 "$OUT/launch" 3 "$OUT/actor" reveal 2>&1 | grep -o 'AT_RANDOM.*' >"$OUT/random"
    [ "$(wc -l <"$OUT/random")" -eq 6 ]
    [ "$(uniq "$OUT/random" | wc -l)" -eq 3 ]
}

rust_replays() {
    rustc --edition 2024 -D warnings c_tests/sim/executables/programs/threads.rs -o "$OUT/rust"
    replays_in_any_process "$OUT/rust"
}

check "addresses, random bytes and rdtsc are the same in any process" \
    replays_in_any_process "$OUT/actor" reveal
check "the random bytes at start-up follow the seed" random_bytes_at_start_up_follow_the_seed
check "a C++ program with threads and exceptions replays" replays_in_any_process "$OUT/hosted-cxx"
check "a Rust program replays" rust_replays
check "a test that is built with AddressSanitizer runs a program" \
    "$OUT/launch+asan" 3 "$OUT/hosted-cxx"
check_fails "under Valgrind a program is refused" "programs cannot run under Valgrind" \
    valgrind --quiet "$OUT/launch" 1 "$OUT/actor" exit 0
