#!/bin/sh
# The I/O tests and the hooks' differential test run on the simulator as they do on the kernel.
# c_tests/sim/programs/kernel-only.txt lists the cases that cannot. Arguments select cases.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/sim.sh
. tests/sim.sh
: "${DIFFERENTIAL_SEEDS:=25}"

grep '^[^#]' c_tests/sim/programs/kernel-only.txt >"$OUT/kernel-only"

list_names_only_cases() {
    "$OUT/io" --list >"$OUT/cases"
    while read -r name; do
        grep -qF "$name" "$OUT/cases" || { echo "no case has $name in its name" && return 1; }
    done <"$OUT/kernel-only"
}

# shellcheck disable=SC2086 # a list of words
link_sim io so -O0 $harness c_tests/io/*.c c_tests/sim/programs/inside.c
check "each entry in the list of kernel-only cases names one" list_names_only_cases
# shellcheck disable=SC2046 # a list of words
run_cases "I/O on the simulator" "$OUT/io" "$@" $(sed 's/^/-/' "$OUT/kernel-only")

# The corners use terminals, splicing and low-water marks, which the simulator does not model.
export NO_CORNERS=1
differential=c_tests/hook/programs/differential.c
compile -pthread $differential -o "$OUT/on-kernel"
"$OUT/on-kernel" 1 "$DIFFERENTIAL_SEEDS" "$OUT" >"$OUT/on-kernel.log"

# agrees ARGUMENT...: for the compiler.
agrees() {
    link_sim simulated so "$@" $differential c_tests/sim/programs/main_inside.c -Wl,--wrap=main
    "$OUT/simulated" 1 "$DIFFERENTIAL_SEEDS" /tmp >"$OUT/simulated.log"
    grep -qx "seed $DIFFERENTIAL_SEEDS" "$OUT/simulated.log"
    diff -U4 -F '^seed' "$OUT/on-kernel.log" "$OUT/simulated.log" >"$OUT/differences" ||
        { head -n 40 "$OUT/differences" && return 1; }
}

check "random calls on simulated fibers give the kernel's results" agrees -DON_FIBERS
check "random calls on simulated threads give the kernel's results" agrees
