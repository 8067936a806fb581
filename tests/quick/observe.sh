#!/bin/sh
# The counters, the use of stacks, stalls and crashes. tests/full/trace.sh has the timeline.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# link_cases NAME ARGUMENT...
link_cases() {
    program=$OUT/$1
    shift
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile -g -DXCO_MT -Iinclude c_tests/test.c c_tests/sched/support.c "$@" \
        "$LIBDIR/libxco-sched.a" $SCHED_LIBS -o "$program"
}

link_cases figures -O0 c_tests/observe/counters.c c_tests/observe/stacks.c
run_cases figures "$OUT/figures" &

# A blocked thread's stack is walked in one way with frame pointers, and in another without.
if [ "$(uname -s)" = Linux ]; then
    for level in -O0 -O2; do
        link_cases "stalls$level" "$level" c_tests/observe/stalls.c
        run_cases "stalls, $level" "$OUT/stalls$level" &
    done
    link_cases crashes -O0 c_tests/observe/crashes.c
    run_cases crashes "$OUT/crashes"
fi
wait
