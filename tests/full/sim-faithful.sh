#!/bin/sh
# The I/O tests and the hooks' differential test run on the simulator as they do on the kernel.
# c_tests/sim/programs/kernel-only.txt lists the cases that cannot. Arguments select cases.
# Cases: simulated-io
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need_glibc
: "${DIFFERENTIAL_SEEDS:=25}"

grep '^[^#]' c_tests/sim/programs/kernel-only.txt >"$OUT/kernel-only"

list_names_only_cases() {
    "$program" --list >"$OUT/cases"
    while read -r name; do
        grep -qF "$name" "$OUT/cases" || { echo "no case has $name in its name" && return 1; }
    done <"$OUT/kernel-only"
}

programs simulated-io
check "each entry in the list of kernel-only cases names one" list_names_only_cases
# shellcheck disable=SC2046 # a list of words
cases "I/O on the simulator" simulated-io "$@" $(sed 's/^/-/' "$OUT/kernel-only")

[ -z "$CASE" ] || exit 0

# The corners use terminals, splicing and low-water marks, which the simulator does not model.
export NO_CORNERS=1
programs differential
"$program" 1 "$DIFFERENTIAL_SEEDS" "$OUT" >"$OUT/on-kernel.log"

# agrees PROGRAM
agrees() {
    programs "$1+simulated-main"
    "$program" 1 "$DIFFERENTIAL_SEEDS" /tmp >"$OUT/simulated.log"
    grep -qx "seed $DIFFERENTIAL_SEEDS" "$OUT/simulated.log"
    diff -U4 -F '^seed' "$OUT/on-kernel.log" "$OUT/simulated.log" >"$OUT/differences" ||
        { head -n 40 "$OUT/differences" && return 1; }
}

check "random calls on simulated fibers give the kernel's results" agrees differential+on-fibers
check "random calls on simulated threads give the kernel's results" agrees differential
