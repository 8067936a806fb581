#!/bin/sh
# The system's SQLite, unchanged, through CUTS simulated power cuts in each journal mode.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

: "${CUTS:=400}"

need pkg-config
if ! sqlite=$(pkg-config --cflags --libs sqlite3); then
    skip sim-sqlite "libsqlite3-dev is not installed (try make deps)"
    exit 0
fi

# shellcheck disable=SC2086 # lists of words
check "sqlite: the test builds" compile -DXCO_MT -Iinclude c_tests/sim/sqlite/power_cuts.c \
    "$LIBDIR/libxco-sim.a" $sqlite $SCHED_LIBS -o "$OUT/power_cuts"
for mode in DELETE WAL; do
    check "sqlite: journal_mode=$mode, synchronous=EXTRA loses nothing in $CUTS power cuts" \
        "$OUT/power_cuts" "$mode" EXTRA "$CUTS"
    check_fails "sqlite: journal_mode=$mode, synchronous=OFF is caught losing data" "data lost" \
        "$OUT/power_cuts" "$mode" OFF "$CUTS"
done
