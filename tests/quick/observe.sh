#!/bin/sh
# The counters, the use of stacks, stalls and crashes. tests/full/trace.sh has the timeline.
# Cases: figures stalls crashes
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

programs figures
run_cases figures "$program" &

# A blocked thread's stack is walked in one way with frame pointers, and in another without.
if [ "$(uname -s)" = Linux ]; then
    programs stalls+O0 stalls+O2
    run_cases "stalls, -O0" "$OUT/stalls+O0" &
    run_cases "stalls, -O2" "$OUT/stalls+O2" &
    cases crashes crashes
fi
wait
